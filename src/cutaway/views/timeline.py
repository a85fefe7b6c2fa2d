"""A recording along its time: a track for each thread and lock, memory, and marks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.contention.views import wait_cells
from cutaway.methods.memory.declaration import MEMORY
from cutaway.methods.memory.views import footprint_cells
from cutaway.model.columnar import Array
from cutaway.model.scan import most, total
from cutaway.model.units import Unit
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells
from cutaway.tables.stretches import amounts_between, lasts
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


def _heaviest(selection: Selection, by: str) -> list[int]:
    """The values of a column that have events with a time, heaviest first."""
    scan = selection.scan.where("timestamp IS NOT NULL")
    found = selection.recorded.store.group(
        scan, [by], cost=total(f'"{selection.measures[0].name}"')
    )
    return list(found[by][np.lexsort((found[by], -found["cost"]))].tolist())


def _layers(
    selection: Selection, by: str, keys: list[int], columns: dict[str, str], bounds: Array
) -> dict[int, dict[str, list[int]]]:
    """`columns` gives each layer's."""
    store, amounts = selection.recorded.store, list(columns.values())
    return {
        key: {layer: sums[column].tolist() for layer, column in columns.items()}
        for key, sums in amounts_between(store, selection.scan, by, keys, amounts, bounds).items()
    }


def timeline(views: Views, query: Query, span: tuple[int, int] | None) -> dict[str, Any]:
    profile, selection = views.profile, _whole_run(views, query, query.method)
    measure, edge = selection.measures[0], "end_time" if lasts(selection.scan) else "timestamp"
    last = max(
        profile.store.totals(selection.scan, last=most(edge))["last"],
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
    busy_threads = _heaviest(selection, "thread")
    if selection.method is not CONTENTION:
        parts = [each for each in selection.measures if each.is_state] or [measure]
        columns = {each.name: each.name for each in parts}
        layers = _layers(selection, "thread", busy_threads[:MOST_THREADS], columns, bounds)

    others, locks = [], []
    if CONTENTION in profile.methods:
        waits, columns = _whole_run(views, query, CONTENTION.name), {"waits": "blocked_time"}
        waiters, locks = _heaviest(waits, "thread")[:MOST_THREADS], _heaviest(waits, "resource")
        for thread, waited in _layers(waits, "thread", waiters, columns, bounds).items():
            layers.setdefault(thread, {}).update(waited)
        for lock, waited in _layers(waits, "resource", locks[:MOST_LOCKS], columns, bounds).items():
            name, kind = profile.resources.name[lock], profile.resources.kind[lock]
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
        "locks_left_out": max(len(locks) - MOST_LOCKS, 0),
        "threads_left_out": len(set(busy_threads) - set(layers)),
    }


def wait_at(views: Views, query: Query, column: str, row: int, start: int, end: int) -> Cells:
    """The longest wait of a thread or for a resource that touches a stretch, if there is one."""
    selection = _whole_run(views, query, CONTENTION.name)
    waits = selection.scan.where(
        f'"{column}" = {row} AND timestamp <= {end} AND end_time >= {start}'
    )
    longest = views.profile.store.rows(waits, order="blocked_time DESC, timestamp", limit=1)
    return wait_cells(selection, longest)
