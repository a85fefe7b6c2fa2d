"""A recording along its time: a track for each thread and lock, memory, and marks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.contention.views import wait_cells
from cutaway.methods.memory.declaration import MEMORY
from cutaway.methods.memory.views import footprint_cells
from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.units import Unit
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.stretches import amounts_between
from cutaway.views.engine import Views

STRETCHES = 500
MOST_THREADS, MOST_LOCKS = 60, 12


class Track(NamedTuple):
    kind: str
    """thread, resource or memory."""
    number: int
    name: str
    detail: str
    unit: Unit
    layers: dict[str, list[int]]
    """For each thing that is drawn, its amount in each stretch."""


def _whole_run(views: Views, query: Query, method: str | None) -> Selection:
    filters = replace(query.filters, start=None, end=None)
    if method == CONTENTION.name:
        filters = replace(filters, type=(), cpu=(), event=())
    return views.selection(Query(method=method, filters=filters, frames=query.frames))


def _spread(events: Cells, rows: Array, amount: Array, bounds: Array) -> list[int]:
    return list(amounts_between(events, rows, amount, bounds).tolist())


def _heaviest(key: Array, amount: Array, count: int) -> dict[int, Array]:
    groups = rows_by(key)
    return {
        each: groups[each]
        for each in sorted(groups, key=lambda k: -amount[groups[k]].sum())[:count]
    }


def timeline(views: Views, query: Query, span: tuple[int, int] | None) -> dict[str, Any]:
    profile, selection = views.profile, _whole_run(views, query, query.method)
    events, measure = selection.events(), selection.measures[0]
    events = take(events, events["timestamp"] != NONE)
    last = max(
        events.get("end_time", events["timestamp"]).max(initial=0),
        profile.threads.end_time.max(initial=0),
    )
    start, end = span or (0, int(last))
    if end <= start:
        return {
            "start": 0,
            "end": 0,
            "tracks": [],
            "marks": [],
            "threads_left_out": 0,
            "locks_left_out": 0,
        }
    bounds = np.linspace(start, end, STRETCHES + 1)
    layers: dict[int, dict[str, list[int]]] = {}
    if selection.method is not CONTENTION:
        parts = [each for each in selection.measures if each.is_state] or [measure]
        for thread, rows in _heaviest(events["thread"], events[measure.name], MOST_THREADS).items():
            layers[thread] = {
                each.name: _spread(events, rows, events[each.name], bounds) for each in parts
            }

    others, lock_count = [], 0
    if CONTENTION in profile.methods:
        waits = _whole_run(views, query, CONTENTION.name).events()
        blocked, lock_count = waits["blocked_time"], len(np.unique(waits["resource"]))
        for thread, rows in _heaviest(waits["thread"], blocked, MOST_THREADS).items():
            layers.setdefault(thread, {})["waits"] = _spread(waits, rows, blocked, bounds)
        for lock, rows in _heaviest(waits["resource"], blocked, MOST_LOCKS).items():
            name, kind = profile.resources.name[lock], profile.resources.kind[lock]
            waited = {"waits": _spread(waits, rows, blocked, bounds)}
            others.append(Track("resource", lock + 1, name, kind, Unit.NANOSECONDS, waited))
    if MEMORY in profile.methods:
        window = replace(query.filters, start=start / 1e9, end=end / 1e9)
        cells = footprint_cells(replace(selection, query=Query(filters=window)), STRETCHES)
        sizes = {
            name: np.maximum(cells[name], 0).tolist() for name in ("live_bytes", "resident_bytes")
        }
        others.insert(0, Track("memory", 0, "Memory", "live and resident", Unit.BYTES, sizes))

    threads = profile.threads
    tracks = [
        Track(
            "thread", row + 1, threads.name[row], f"{threads.tid[row]}", measure.unit, layers[row]
        )
        for row in sorted(layers)
    ]
    return {
        "start": start,
        "end": end,
        "tracks": [track._asdict() for track in others + tracks],
        "marks": list(zip(profile.marks.timestamp.tolist(), profile.marks.name, strict=True)),
        "locks_left_out": max(lock_count - MOST_LOCKS, 0),
        "threads_left_out": len(
            set(np.flatnonzero(np.bincount(events["thread"])).tolist()) - set(layers)
        ),
    }


def wait_at(views: Views, query: Query, column: str, row: int, start: int, end: int) -> Cells:
    """The longest wait of a thread or for a resource that touches a stretch, if there is one."""
    selection = _whole_run(views, query, CONTENTION.name)
    waits = selection.events()
    rows = np.flatnonzero(
        (waits[column] == row) & (waits["timestamp"] <= end) & (waits["end_time"] >= start)
    )
    return wait_cells(selection, take(waits, rows[np.argsort(waits["blocked_time"][rows])[-1:]]))
