"""The file of cProfile, for `pstats`, SnakeViz and the like."""

import marshal
from collections import Counter
from typing import IO, Any

import numpy as np

from cutaway.formats import reader
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, function_cells

IS_GZIPPED = False
Key = tuple[str, int, str]


def _keys(profile: ProfileData) -> list[Key]:
    cells = function_cells(profile, np.arange(len(profile.functions)))
    names = ("source_file", "module_name", "function_line_number", "function_name")
    keys, uses = [], Counter[Key]()
    for path, module, line, name in zip(*(cells[each].tolist() for each in names), strict=True):
        key = (path or module, max(line, 0), name)
        uses[key] += 1
        keys.append(key if uses[key] == 1 else (*key[:2], f"{name} #{uses[key]}"))
    return keys


def recognises(start: bytes, is_whole: bool) -> bool:
    has_no_function = start in (b"{0", b"\xfb0")
    return has_no_function or reader("pstats").recognises(start)


def write(selection: Selection, file: IO[bytes]) -> None:
    measure = selection.measures[0]
    scale = 1e9 if measure.unit == Unit.NANOSECONDS else 1
    if scale == 1:
        selection.warnings.append(f"What pstats calls seconds are {measure.name} in this file.")

    def numbers(cells: Cells) -> list[tuple[int, int, float, float]]:
        """All calls, outermost calls, own time and whole time. Samples count no calls."""
        own, whole = (
            np.maximum(cells[f"{scope}_{measure.name}"], 0) for scope in ("exclusive", "inclusive")
        )
        outermost = calls = np.maximum(cells.get("calls", own * 0), 0)
        if (average := cells.get(f"avg_inclusive_{measure.name}")) is not None:
            counted = np.clip(whole // np.maximum(average, 1), 1, None)
            outermost = np.where(average > 0, np.minimum(counted, calls), calls)
        columns = (calls, outermost, own / scale, whole / scale)
        return list(zip(*(column.tolist() for column in columns), strict=True))

    node, cells = call_graph(selection).sum_functions()
    pairs, keys = call_graph(selection).pairs(), _keys(selection.profile)
    # A file without stacks may name a caller or callee that has no row of its own.
    totals = {keys[each]: (0, 0, 0.0, 0.0) for each in (*pairs["caller"], *pairs["callee"])}
    # A function's entry has its two counts in the other order than its callers' have.
    for function, (calls, outermost, own, whole) in zip(
        selection.function[node], numbers(cells), strict=True
    ):
        totals[keys[function]] = (outermost, calls, own, whole)
    callers: dict[Key, dict[Key, Any]] = {key: {} for key in totals}
    for caller, callee, row in zip(pairs["caller"], pairs["callee"], numbers(pairs), strict=True):
        callers[keys[callee]][keys[caller]] = row
    entries = {key: (*amounts, callers[key]) for key, amounts in totals.items()}
    file.write(marshal.dumps(entries))
