"""The timeline's track of memory: live bytes stacked by line, under the resident bytes."""

from dataclasses import replace

from cutaway.methods.memory.declaration import MEMORY
from cutaway.methods.memory.history import line_history
from cutaway.methods.memory.slices.levels import is_of_whole_processes
from cutaway.methods.memory.views import footprint_cells
from cutaway.model.columnar import NONE
from cutaway.model.units import Unit
from cutaway.query.filters import Filters
from cutaway.query.query import Query
from cutaway.tables.tracks import Line, Timeline, Track

_MOST_LINES = 6
"""The page has a colour for each."""
_LEAST_SHARE = 0.01
"""A lower band could not be seen."""


def memory_track(timeline: Timeline) -> Track:
    selection, stretches = timeline.selection_of(MEMORY), len(timeline.bounds) - 1
    start, end = int(timeline.bounds[0]), int(timeline.bounds[-1])
    cells, levels, others = line_history(selection, start, end, stretches, _MOST_LINES)
    is_seen = levels.max(axis=1) >= (levels.sum(axis=0) + others).max() * _LEAST_SHARE
    layers, lines = {}, dict[str, Line]()
    # What lasts goes at the bottom, so that a brief rise does not lift it.
    for row in sorted(range(is_seen.sum()), key=lambda row: -levels[row].sum()):
        name, number = f"line_{len(lines) + 1}", int(cells["line_number"][row])
        layers[name] = levels[row].tolist()
        lines[name] = Line(
            location=cells["location"][row] if number != NONE else cells["function_name"][row],
            source_text=cells["source_text"][row],
            function_id=int(cells["function_id"][row]),
            line_number=None if number == NONE else number,
        )
    layers["other_lines"] = (others + levels[~is_seen].sum(axis=0)).tolist()
    filters = selection.query.filters
    # Beside a part of a process's blocks, all its resident bytes would mislead.
    is_whole = replace(filters, process=(), own_stacks=None) == Filters()
    if is_of_whole_processes(filters) if selection.recorded.run.slice_time else is_whole:
        window = Query(filters=replace(filters, start=start / 1e9, end=end / 1e9))
        resident = footprint_cells(replace(selection, query=window), stretches)["resident_bytes"]
        layers["resident_bytes"] = resident.clip(0).tolist()
    return Track("memory", 0, "Memory", "live, by line", Unit.BYTES, layers, lines)
