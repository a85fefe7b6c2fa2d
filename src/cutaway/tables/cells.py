"""The groups of columns that views are put together from."""

import os

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup, max_by, sum_by
from cutaway.model.profile import Marker, ProfileData
from cutaway.query.grouping import CEILING
from cutaway.query.selection import Selection
from cutaway.tables.columns import CATALOGUE
from cutaway.tables.cpi import cpi_of, has_cpi

Cells = dict[str, Array]


def measured(selection: Selection, inclusive: Array, exclusive: Array) -> Cells:
    """Process, thread and measure columns, from sums of rows of `selection.own`."""
    cells = selection.owners.columns(inclusive[:, len(selection.measures) :])
    for index, measure in enumerate(selection.measures):
        columns = {
            "both": {
                f"inclusive_{measure.name}": inclusive,
                f"exclusive_{measure.name}": exclusive,
            },
            "inclusive": {measure.name: inclusive},
            "own": {measure.name: exclusive},
        }[measure.scope]
        if measure.is_state:
            columns[f"exclusive_{measure.name}"] = exclusive
        for name, sums in columns.items():
            cells[name] = sums[:, index]
            if measure.scope == "both" or f"{name}_pct" in CATALOGUE:
                cells[f"{name}_pct"] = percent(sums[:, index], selection.totals[index])
    if has_cpi(cells, "exclusive_"):
        cells["cpi"] = cpi_of(cells, "exclusive_")
        cells["inclusive_cpi"] = cpi_of(cells, "inclusive_")
    return cells


def per_call(
    selection: Selection,
    cells: Cells,
    row: Array,
    is_outermost: Array,
    nodes: Array | slice = slice(None),
) -> Cells:
    """Min, avg and max for measured rows, given each node's row. Inclusive ones are over outermost
    calls only."""
    result: Cells = {}
    call_count = selection.method.count
    for index, name in enumerate(selection.method.extremes):
        if f"{name}_sum" in cells:
            result |= _of_ended_calls(
                name, cells, selection.extremes[nodes, 2 * index : 2 * index + 2], row
            )
        if name not in cells or call_count not in selection.measures:
            continue
        counted = is_outermost if name.startswith("inclusive") else slice(None)
        count = len(cells[name])
        calls = sum_by(
            row[counted], selection.own[nodes, selection.measures.index(call_count)][counted], count
        )
        average = cells[name] // np.maximum(calls, 1)
        if not selection.extremes.shape[1]:
            result[f"avg_{name}"] = np.where(calls > 0, average, NONE)
            continue
        inverted, longest = max_by(
            row[counted], selection.extremes[nodes, 2 * index : 2 * index + 2][counted], count
        ).T
        # A call that is still open is in the sum, but has no length of its own.
        shortest = np.minimum(CEILING - inverted, average)
        longest = np.where(calls == 1, average, np.maximum(longest, average))
        # Some other tools' files have sums only.
        has_extremes = (calls == 1) | (inverted > 0) | (not selection.recorded.run.is_imported)
        for form, values, is_known in (
            ("min", np.where(calls == 1, average, shortest), has_extremes),
            ("avg", average, True),
            ("max", longest, has_extremes),
        ):
            result[f"{form}_{name}"] = np.where((calls > 0) & is_known, values, NONE)
    return result


def _of_ended_calls(name: str, cells: Cells, extremes: Array, row: Array) -> Cells:
    """For an amount that is known only once a call has ended."""
    count = cells["ended_calls"]
    inverted, longest = max_by(row, extremes, len(count)).T
    shortest = CEILING - inverted
    average = np.clip(cells[f"{name}_sum"] // np.maximum(count, 1), shortest, longest)
    forms = {"min": shortest, "avg": average, "max": longest}
    return {f"{form}_{name}": np.where(count > 0, each, NONE) for form, each in forms.items()}


def module_cells(profile: ProfileData, module: Array) -> Cells:
    modules = profile.modules
    return {
        "module_name": lookup(modules.name, module),
        "module_path": lookup(modules.path, module),
        "package_name": lookup(modules.package, module),
    }


def _of_every_function(profile: ProfileData) -> Cells:
    """With a blank last row, for NONE."""
    functions, every = profile.functions, np.append(np.arange(len(profile.functions)), NONE)
    cells = {
        **module_cells(profile, functions.module),
        "function_id": every[:-1] + 1,
        "function_name": functions.name,
        "function_kind": functions.kind,
        "function_role": functions.role,
        "function_address": functions.address,
        "function_line_number": functions.first_line,
        **place_cells(profile, functions.module, functions.source, functions.first_line),
    }
    return {name: lookup(values, every) for name, values in cells.items()}


def function_cells(profile: ProfileData, function: Array) -> Cells:
    return take(profile.remembered(_of_every_function), function)


def _of_frames(profile: ProfileData, frame: Array) -> Cells:
    frames = profile.frames
    module = lookup(profile.functions.module[frames.function], frame)
    source, line = lookup(frames.source, frame), lookup(frames.line, frame)
    return place_cells(profile, module, source, line) | {"line_number": line}


def _of_every_frame(profile: ProfileData) -> Cells:
    """With a blank last row, for NONE."""
    return _of_frames(profile, np.append(np.arange(len(profile.frames)), NONE))


def line_cells(profile: ProfileData, frame: Array) -> Cells:
    cells = function_cells(profile, lookup(profile.frames.function, frame))
    if len(frame) < len(profile.frames) // 10:  # The text of all the others is not worth making.
        return cells | _of_frames(profile, frame)
    return cells | take(profile.remembered(_of_every_frame), frame)


def place_cells(profile: ProfileData, module: Array, source: Array, line: Array) -> Cells:
    file_names = np.array([os.path.basename(path) for path in profile.sources.path], object)
    short_paths = np.array([_short_path(path) for path in profile.sources.path], object)
    fallbacks = profile.modules.name.copy()
    fallbacks[np.isin(fallbacks, list(Marker))] = None
    location = [
        fallback if file is None else file if number == NONE else f"{file}:{number}"
        for file, number, fallback in zip(
            lookup(short_paths, source), line.tolist(), lookup(fallbacks, module), strict=True
        )
    ]
    return {
        "source_file": lookup(profile.sources.path, source),
        "source_file_name": lookup(file_names, source),
        "location": np.array(location, object),
    }


def _short_path(path: str) -> str:
    parts = path.split("/")
    return "/".join(parts[-2 if parts[-1] in ("__init__.py", "__main__.py", "mod.rs") else -1 :])


def take(cells: Cells, rows: Array) -> Cells:
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: values[rows] for name, values in cells.items()}


def percent(values: Array, total: int) -> Array:
    return values * 100.0 / max(total, 1)


def constant(value: str | int | None, count: int) -> Array:
    return np.full(count, value, np.int64 if isinstance(value, int) else object)


def stacked(parts: list[Cells]) -> Cells:
    """One part under the other; a column that a part lacks is empty there."""
    examples = {name: values for part in parts for name, values in part.items()}
    lengths = [len(next(iter(part.values()))) for part in parts]
    return {
        name: np.concatenate(
            [
                part[name] if name in part else lookup(example, np.full(length, NONE))
                for part, length in zip(parts, lengths, strict=True)
            ]
        )
        for name, example in examples.items()
    }
