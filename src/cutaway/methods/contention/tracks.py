"""Waits on the timeline: over each thread's track, and a track for each lock."""

from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.contention.single_waits import single_waits
from cutaway.methods.contention.views import wait_cells
from cutaway.model.units import Unit
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells
from cutaway.tables.tracks import Timeline, Track, heaviest

MOST_LOCKS = 12


def add_waits(timeline: Timeline) -> None:
    waits, columns = timeline.selection_of(CONTENTION), {"waits": "blocked_time"}
    timeline.add_to_threads(waits, heaviest(waits, "thread"), columns)
    locks, resources = heaviest(waits, "resource"), waits.recorded.resources
    for lock, layers in timeline.layers(waits, "resource", locks[:MOST_LOCKS], columns).items():
        name, kind = resources.name[lock], resources.kind[lock]
        timeline.tracks.append(Track("resource", lock + 1, name, kind, Unit.NANOSECONDS, layers))
    timeline.locks_left_out = len(locks[MOST_LOCKS:])


def wait_at(selection: Selection, column: str, row: int, start: int, end: int) -> Cells:
    """The longest wait of a thread or for a resource that touches a stretch, if there is one."""
    waits = single_waits(selection.recorded, selection.scan.where(f'"{column}" = {row}'))
    waits = waits.where(f"timestamp <= {end} AND end_time >= {start}")
    longest = selection.recorded.store.rows(waits, order="blocked_time DESC, timestamp", limit=1)
    return wait_cells(selection, longest)
