"""The types, lifetime, history and footprint views."""

import numpy as np

from cutaway.methods.memory.curves import bars, share_before
from cutaway.methods.memory.history import line_history
from cutaway.methods.memory.kept import kept_by_line
from cutaway.methods.memory.slices.levels import sliced_footprint_cells, window_of
from cutaway.methods.memory.slices.rises import steady_rises
from cutaway.methods.memory.sums import (
    GROWTH,
    KEYS,
    first_of_name,
    has_unexplained_growth,
    line_amounts,
    line_sums,
    rows_of,
    type_sums,
    unexplained_growth,
    with_sites,
)
from cutaway.model.columnar import NONE, Array, rows_by, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Marker
from cutaway.model.scan import Scan, most, total
from cutaway.query.filters import Filters
from cutaway.query.matching import Matching
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, stacked, take
from cutaway.tables.event_cells import thread_cells
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import split_columns

_MOMENTS = 40
_OF_FREED_BLOCKS = ("freed_allocations", "avg_lifetime")
_OF_LIFETIME = (
    "steady_growth",
    "live_bytes_at_peak",
    "live_bytes_at_end",
    "live_allocations_at_end",
    "untouched_bytes_at_peak",
    *_OF_FREED_BLOCKS,
)
_ONLY_IF_ANY = ("steady_growth", "untouched_bytes_at_peak")
_BARS_IN_HISTORY, _LINES_IN_HISTORY = 30, 100


def _with_details(selection: Selection, scan: Scan, key: str, cells: Cells) -> Cells:
    """Adds what only these views show to rows that each have a `group` and a value of `key`."""
    profile, store = selection.profile, selection.recorded.store
    found = store.group(scan, ["group", key, "thread"], bytes=total("bytes"))
    row = rows_of(cells, found, key)
    cells = thread_cells(profile, row, found["thread"], found["bytes"], len(cells[key])) | cells
    if selection.query.filters.has_window or profile.run.slice_time:
        return cells
    middle = (profile.processes.begin_time + profile.processes.end_time) // 2
    found = store.group(
        scan.looking_up("thread", middle=middle[profile.threads.process]),
        ["group", key],
        late=total(f"live_bytes_at_end * (1 - {share_before('middle')})", is_real=True),
        lifetimes=total("lifetime_sum", is_real=True),
        longest=most("max_lifetime"),
    )
    found = take(found, np.argsort(rows_of(cells, found, key)))
    freed = cells["allocations"] - cells["live_allocations_at_end"]
    average = found["lifetimes"] / np.maximum(freed, 1)
    return cells | {
        "late_growth": np.maximum(found["late"], 0).astype(np.int64),
        "freed_allocations": freed,
        "avg_lifetime": np.where(freed > 0, average, NONE).astype(np.int64),
        "max_lifetime": np.where(freed > 0, np.maximum(found["longest"], 0), NONE),
    }


def _without_keys(cells: Cells) -> Cells:
    return {name: values for name, values in cells.items() if name not in KEYS}


def types(selection: Selection) -> Draft:
    scan = selection.events().looking_up("type", name=first_of_name(selection.profile))
    cells = _without_keys(_with_details(selection, scan, "name", type_sums(selection)))
    on_screen = ["bytes_pct", "bytes", "allocations", "live_bytes_at_peak", "live_bytes_at_end"]
    has_any = cells["allocations"] > 0
    if selection.recorded.run.slice_time:
        has_any |= cells["live_bytes_at_end"] > 0
    return Draft(
        take(cells, has_any),
        [*on_screen, *split_columns(selection), "type_name"],
        "bytes",
    )


def lifetime(selection: Selection) -> Draft:
    """A block belongs to the innermost line of the user's code that it was allocated under."""
    if selection.recorded.run.slice_time:
        return _lifetime_in_store(selection)
    has_window = selection.query.filters.has_window
    lines = kept_by_line(selection) if has_window else line_sums(selection)
    cells = _without_keys(_with_details(selection, with_sites(selection), "site", lines))
    if has_window:
        held, sort = cells["live_bytes_at_end"], "live_bytes_at_end"
    else:
        held, sort = cells["live_bytes_at_peak"] - cells["untouched_bytes_at_peak"], "steady_growth"
    cells["location"] = _named_places(cells)
    on_screen = [
        name
        for name in _OF_LIFETIME
        if name in cells and (name not in _ONLY_IF_ANY or cells[name].any())
    ]
    unexplained = unexplained_growth(selection.recorded.run, cells)
    if has_unexplained_growth(selection):
        on_screen = [GROWTH, *(name for name in on_screen if name not in _OF_FREED_BLOCKS)]
        # The lines that grew stand for the arenas that they filled.
        held = np.maximum(held * (cells["function_name"] != Marker.ARENAS), unexplained)
    order = np.argsort(-held, kind="stable")
    if has_window:  # Some lines only had older blocks freed.
        order = order[((cells["bytes"] > 0) | (unexplained > 0))[order]]
    is_sorted = not (has_window and GROWTH in on_screen)
    on_screen += [*split_columns(selection), "location", "source_text"]
    return Draft(take(cells, order), on_screen, sort if is_sorted else None)


def _lifetime_in_store(selection: Selection) -> Draft:
    lines = line_amounts(selection)
    lines["steady_growth"] = steady_rises(selection, lines)["steady_growth"]
    cells = _without_keys(_with_details(selection, with_sites(selection), "site", lines))
    cells["location"] = _named_places(cells)
    on_screen = ["steady_growth"] * bool(cells["steady_growth"].any())
    on_screen += ["live_bytes_at_end", "live_allocations_at_end", "bytes"]
    on_screen += [GROWTH] * has_unexplained_growth(selection)
    order = np.lexsort((-cells["bytes"], -cells["live_bytes_at_end"]))
    has_any = np.any([cells[name] for name in on_screen if name in cells], axis=0)
    on_screen += [*split_columns(selection), "location", "source_text"]
    return Draft(take(cells, order[has_any[order]]), on_screen, "steady_growth")


def _named_places(cells: Cells) -> Array:
    """A marker has no location, and the screen has no room for functions' names."""
    places = zip(cells["location"], cells["function_name"], strict=True)
    return np.array([location or name for location, name in places], object)


def history(selection: Selection) -> Draft:
    start, end = selection.query.filters.window
    end = max(min(end, int(selection.recorded.processes.end_time.max(initial=0))), start + 1)
    if selection.recorded.run.slice_time:
        start, end = window_of(selection)
    count = (selection.query.limit or _LINES_IN_HISTORY + 1) - 1
    found = line_history(selection, start, end, _BARS_IN_HISTORY, count)
    cells, levels = found.lines, found.levels
    if found.others.any():
        cells = stacked([cells, {"location": np.array(["[other lines]"], object)}])
        levels = np.vstack([levels, found.others])
    cells |= {
        "location": _named_places(cells),
        "live_bytes": levels.max(axis=1),
        "live_chart": np.array([bars(each) for each in levels], object),
    }
    facts = {
        "moments": np.linspace(start, end, _BARS_IN_HISTORY + 1).astype(np.int64)[1:].tolist(),
        "history": [
            {"location": location, "live_bytes": each.tolist()}
            for location, each in zip(cells["location"], levels, strict=True)
        ],
    }
    return Draft(cells, ["live_bytes", "live_chart", "location", "source_text"], None, facts=facts)


def footprint(selection: Selection) -> Draft:
    filters = selection.query.filters
    is_whole = filters == Filters(filters.process, start=filters.start, end=filters.end)
    if not is_whole and not selection.recorded.run.slice_time:
        raise CutawayError("footprints are of whole processes; use --process, --from and --to only")
    cells = footprint_cells(selection, selection.query.limit or _MOMENTS)
    return Draft(cells, list(cells), None)


def footprint_cells(selection: Selection, count: int) -> Cells:
    """The highest sum over the chosen processes, in each of so many stretches of time."""
    profile, filters = selection.profile, selection.query.filters
    if profile.run.slice_time:
        return sliced_footprint_cells(selection, count)
    table = profile.footprints
    table = table.take(Matching(profile, selection.query).processes()[table.process])
    start = int(max(filters.start or 0, 0) * 1e9)
    last = table.timestamp.max(initial=0) + 1
    end = max(int(min(last, np.inf if filters.end is None else filters.end * 1e9)), start)
    bounds = np.linspace(start, end, count + 1).astype(np.int64)
    cells = {"begin_time": bounds[:-1], "end_time": bounds[1:]}
    for name in ("live_bytes", "resident_bytes"):
        times, changes = [bounds[:0]], [bounds[:0]]
        for rows in rows_by(table.process).values():
            times.append(np.append(table.timestamp[rows], table.timestamp[rows[-1]] + 1))
            changes.append(np.diff(np.maximum(table.columns()[name][rows], 0), prepend=0, append=0))
        moments, position = np.unique(np.concatenate(times), return_inverse=True)
        level = np.append(0, np.cumsum(sum_by(position, np.concatenate(changes), len(moments))))
        cells[name] = level[np.searchsorted(moments, bounds[:-1], "right")]
        is_inside = (moments >= bounds[0]) & (moments < bounds[-1])
        stretch = np.searchsorted(bounds, moments[is_inside], "right") - 1
        np.maximum.at(cells[name], stretch, level[1:][is_inside])
    cells["resident_bytes"][cells["resident_bytes"] == 0] = NONE
    return cells
