"""Bytes and balances by line and by type. One pass over the allocations gives both."""

from dataclasses import replace

import numpy as np

from cutaway.methods.memory.growth import GAINED, steady_growth
from cutaway.model.columnar import Array, distinct, sum_by
from cutaway.model.profile import Marker, ProfileData
from cutaway.model.run import Run
from cutaway.model.scan import Aggregate, Scan, total
from cutaway.model.sites import site_lines
from cutaway.query.grouping import filtered
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, percent, take
from cutaway.tables.source_text import SourceText

KEYS = ("group", "site", "name", "gained", "rise")
"""The cells that are no column of a view."""
GROWTH = "resident_growth"
_NOTABLE_SHARE, _NOTABLE_BYTES = 0.05, 4_000_000
_DOUBTFUL_SHARE = 0.1
_AMOUNTS = ("bytes", "allocations")
_BALANCES = (
    "live_bytes_at_peak",
    "live_bytes_at_end",
    "live_allocations_at_end",
    "untouched_bytes_at_peak",
    "untouched_bytes_at_end",
)


def with_sites(selection: Selection) -> Scan:
    """A block belongs to the innermost line of the user's code that it was allocated under."""
    return selection.events().looking_up("stack", site=selection.recorded.remembered(site_lines))


def whole_run_by_site(selection: Selection) -> Scan:
    """Like `with_sites`, whatever --from and --to say."""
    query = replace(selection.query, filters=replace(selection.query.filters, start=None, end=None))
    scan = filtered(selection.recorded, selection.method, query, selection.method.table)
    scan = scan.keeping("thread", selection.is_kept_thread)
    return with_sites(replace(selection, scan=scan))


def without_arenas(profile: ProfileData, scan: Scan) -> Scan:
    """They are no line's, and are mostly untouched."""
    is_arena = profile.functions.name[profile.frames.function] == Marker.ARENAS
    return scan.keeping("site", ~is_arena)


def site_cells(profile: ProfileData, site: Array) -> Cells:
    return line_cells(profile, site) | {"source_text": SourceText(profile).of_frames(site)}


def rows_of(cells: Cells, found: Cells, key: str) -> Array:
    """For each row of `found`, the row of `cells` that has its `group` and its value of `key`."""
    width = cells[key].max(initial=0) + 1
    known, wanted = (each["group"].astype(np.int64) * width + each[key] for each in (cells, found))
    order = np.argsort(known)
    result: Array = order[np.searchsorted(known[order], wanted)]
    return result


def first_of_name(profile: ProfileData) -> Array:
    """For each type, the first that has its name."""
    _, first, name = np.unique(profile.types.name, return_index=True, return_inverse=True)
    result: Array = first[name]
    return result


def _of_slices(selection: Selection) -> dict[str, Aggregate]:
    end = selection.query.filters.window[1]
    sums = {"rise": total("early_rise + late_rise")}
    if end >= selection.recorded.processes.end_time.max(initial=0):
        return sums | {
            name: total(name) for name in ("live_bytes_at_end", "live_allocations_at_end")
        }
    is_last = f"timestamp < {end} AND end_time >= {end}"
    return sums | {"live_bytes_at_end": total(f"if({is_last}, live_bytes, 0)")}


def _by_site_and_type(selection: Selection) -> Cells:
    sums = {name: total(name) for name in _AMOUNTS}
    if selection.recorded.run.slice_time:
        sums |= _of_slices(selection)
    elif not selection.query.filters.has_window:
        sums |= {name: total(name) for name in _BALANCES} | {"gained": GAINED}
    if GROWTH in selection.totals_by_name:
        sums[GROWTH] = total(GROWTH)
    return selection.remembered_of_events(
        "by_site_and_type",
        lambda: selection.recorded.store.group(
            with_sites(selection), ["group", "site", "type"], **sums
        ),
    )


def _summed(found: Cells, *keys: Array) -> tuple[Array, Cells]:
    """A row for each key in each group: a row of `found` for it, and its cells."""
    first, row = distinct(found["group"], *keys)
    cells = {"group": found["group"][first]}
    for name in (
        name for name in (*_AMOUNTS, *_BALANCES, GROWTH, "gained", "rise") if name in found
    ):
        cells[name] = sum_by(row, found[name], len(first))
        if name in _AMOUNTS:
            cells[f"{name}_pct"] = percent(cells[name], cells[name].sum())
    return first, cells


def type_sums(selection: Selection) -> Cells:
    found, names = _by_site_and_type(selection), selection.profile.types.name
    first, cells = _summed(found, np.unique(names, return_inverse=True)[1][found["type"]])
    cells.pop(GROWTH, None)  # Pages have no type.
    name = first_of_name(selection.profile)[found["type"][first]]
    return cells | {"name": name, "type_name": names[name]}


def line_amounts(selection: Selection) -> Cells:
    found, profile = _by_site_and_type(selection), selection.profile
    site = found["site"]
    first, cells = _summed(found, site)
    return cells | {"site": site[first]} | site_cells(profile, site[first])


def unexplained_growth(run: Run, lines: Cells) -> Array:
    """A line's own blocks explain its resident growth, unless its allocator has no hook. Where
    slices were thinned, a line may have been drawn for the one and not for the other."""
    growth = lines.get(GROWTH, np.zeros_like(lines["bytes"]))
    doubt = run.thinned_bytes + int(growth.sum() * _DOUBTFUL_SHARE) if run.thinned_bytes else 0
    if run.slice_time:  # Readings are so few that small blocks' pages can go to any line.
        doubt += int(lines["rise"].clip(0).sum())
    result: Array = np.maximum(growth - lines["bytes"] - doubt, 0)
    return result


def has_unexplained_growth(selection: Selection) -> bool:
    if (growth := selection.totals_by_name.get(GROWTH, 0)) < _NOTABLE_BYTES:
        return False
    found = _by_site_and_type(selection)
    _, lines = _summed(found, found["site"])
    return bool(
        unexplained_growth(selection.recorded.run, lines).sum()
        > max(growth * _NOTABLE_SHARE, _NOTABLE_BYTES)
    )


def has_untouched_bytes(selection: Selection) -> bool:
    """At the end. Only for the whole run."""
    return bool(_by_site_and_type(selection)["untouched_bytes_at_end"].any())


def line_sums(selection: Selection) -> Cells:
    """By what they hold at the peak, largest first. Only for the whole run."""
    cells = line_amounts(selection)
    cells["steady_growth"] = steady_growth(selection, cells)
    held = cells["live_bytes_at_peak"] - cells["untouched_bytes_at_peak"]
    return take(cells, np.argsort(-held, kind="stable"))
