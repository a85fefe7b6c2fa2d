"""The types, lifetime and footprint views."""

import numpy as np

from cutaway.methods.memory.growth import steady_growth
from cutaway.model.columnar import NONE, Array, distinct, max_by, rows_by, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.sites import site_frames
from cutaway.query.filters import chosen_processes
from cutaway.query.query import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, percent, take
from cutaway.tables.event_cells import thread_cells
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import split_columns
from cutaway.tables.source_text import SourceText

_BALANCES = (
    "live_bytes_at_peak",
    "live_bytes_at_end",
    "live_allocations_at_end",
    "untouched_bytes_at_peak",
    "untouched_bytes_at_end",
)
_MOMENTS = 40


def _summed(selection: Selection, events: Cells, first: Array, row: Array) -> Cells:
    """`row` gives each event its row, and `first` each row an event."""
    profile, thread = selection.profile, events["thread"]
    cells = thread_cells(profile, row, thread, events["bytes"], len(first))
    for name in ("bytes", "allocations"):
        cells[name] = sum_by(row, events[name], len(first))
        cells[f"{name}_pct"] = percent(cells[name], events[name].sum())
    if selection.query.filters.has_window:
        return cells
    cells |= {name: sum_by(row, events[name], len(first)) for name in _BALANCES}
    processes = profile.processes
    middle = ((processes.begin_time + processes.end_time) // 2)[profile.threads.process[thread]]
    length = np.maximum(events["end_time"] - events["timestamp"], 1)
    late = events["live_bytes_at_end"] * np.clip((events["end_time"] - middle) / length, 0, 1)
    freed = cells["allocations"] - cells["live_allocations_at_end"]
    average = sum_by(row, events["lifetime_sum"], len(first)) / np.maximum(freed, 1)
    return cells | {
        "late_growth": np.maximum(sum_by(row, late, len(first)), 0).astype(np.int64),
        "freed_allocations": freed,
        "avg_lifetime": np.where(freed > 0, average, NONE).astype(np.int64),
        "max_lifetime": np.where(freed > 0, max_by(row, events["max_lifetime"], len(first)), NONE),
    }


def types(selection: Selection) -> Draft:
    events, names = selection.events(), selection.profile.types.name
    name_of_type = np.unique(names, return_inverse=True)[1]
    first, row = distinct(selection.groups_of(events["thread"]), name_of_type[events["type"]])
    cells = _summed(selection, events, first, row)
    cells["type_name"] = names[events["type"][first]]
    on_screen = ["bytes_pct", "bytes", "allocations", "live_bytes_at_peak", "live_bytes_at_end"]
    return Draft(
        take(cells, cells["allocations"] > 0),
        [*on_screen, *split_columns(selection), "type_name"],
        "bytes",
    )


def lifetime(selection: Selection) -> Draft:
    """A block belongs to the innermost line of the user's code that it was allocated under."""
    if selection.query.filters.has_window:
        raise CutawayError("lifetimes are known for the whole run only; drop --from and --to")
    events, profile = selection.events(), selection.profile
    frames, frame = profile.frames, selection.recorded.remembered(site_frames)[events["stack"]]
    group = selection.groups_of(events["thread"])
    first, row = distinct(group, frames.function[frame], frames.line[frame])
    cells = _summed(selection, events, first, row) | line_cells(profile, frame[first])
    cells["steady_growth"] = steady_growth(selection.recorded, events, row, len(first))
    cells["source_text"] = SourceText(profile).of_frames(frame[first])
    on_screen = ["steady_growth"] * bool(cells["steady_growth"].any())
    on_screen += ["live_bytes_at_peak", "live_bytes_at_end", "live_allocations_at_end"]
    on_screen += ["untouched_bytes_at_peak"] * bool(cells["untouched_bytes_at_peak"].any())
    on_screen += [
        "freed_allocations",
        "avg_lifetime",
        *split_columns(selection),
        "location",
        "source_text",
    ]
    # Rows that tie keep their order, so those that do not grow follow by what they hold.
    held = cells["live_bytes_at_peak"] - cells["untouched_bytes_at_peak"]
    return Draft(take(cells, np.argsort(-held, kind="stable")), on_screen, "steady_growth")


def footprint(selection: Selection) -> Draft:
    filters = selection.query.filters
    if filters != Filters(filters.process, start=filters.start, end=filters.end):
        raise CutawayError("footprints are of whole processes; use --process, --from and --to only")
    cells = footprint_cells(selection, selection.query.limit or _MOMENTS)
    return Draft(cells, list(cells), None)


def footprint_cells(selection: Selection, count: int) -> Cells:
    """The highest sum over the chosen processes, in each of so many stretches of time."""
    profile, filters = selection.profile, selection.query.filters
    table = profile.footprints
    table = table.take(chosen_processes(profile, selection.query)[table.process])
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
