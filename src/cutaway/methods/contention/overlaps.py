"""Where waits and holds meet in time. Both are read a stretch at a time."""

from collections.abc import Iterator

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, rows_by, sum_by
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan
from cutaway.query.batches import stretches
from cutaway.tables.cells import Cells, stacked

_SPAN = ["resource", "timestamp", "end_time"]


def time_caused(profile: ProfileData, waits: Scan, holds: Scan, window: tuple[int, int]) -> Cells:
    """By the holder's thread and stack: the `blocked_time` of these waits within these holds."""
    store, found = profile.store, []
    holds = holds.where(f"timestamp < {window[1]} AND end_time > {window[0]}")
    for start, end in stretches(store, waits, holds):
        start, end = np.clip([start, end], *window).tolist()
        touches = f"timestamp < {end} AND end_time > {start}"
        held = store.rows(holds.where(touches), [*_SPAN, "thread", "stack"])
        waited = store.rows(waits.where(touches), _SPAN)
        caused = np.zeros(len(held["thread"]), np.int64)
        for of_waits, of_holds in _for_each_resource(waited, held):
            begins, ends = (np.clip(waited[edge][of_waits], start, end) for edge in _SPAN[1:])
            caused[of_holds] = _waited_until(begins, ends, held["end_time"][of_holds])
            caused[of_holds] -= _waited_until(begins, ends, held["timestamp"][of_holds])
        first, row = distinct(held["thread"], held["stack"])
        found.append(
            {
                "thread": held["thread"][first],
                "stack": held["stack"][first],
                "blocked_time": sum_by(row, caused, len(first)),
            }
        )
    return stacked(found)


def _for_each_resource(waits: Cells, holds: Cells) -> Iterator[tuple[Array, Array]]:
    of_holds = rows_by(holds["resource"])
    for resource, rows in rows_by(waits["resource"]).items():
        if resource in of_holds:
            yield rows, of_holds[resource]


def _waited_until(begin: Array, end: Array, moments: Array) -> Array:
    """For each moment, the time that all the waits together had lasted by then."""

    def elapsed_since(edges: Array) -> Array:
        edges = np.sort(edges)
        passed = np.searchsorted(edges, moments)
        result: Array = passed * moments - np.append(0, np.cumsum(edges))[passed]
        return result

    result: Array = elapsed_since(begin) - elapsed_since(end)
    return result


def time_after_signal(
    profile: ProfileData, waits: Scan, signals: Scan, window: tuple[int, int], shortest: int
) -> int:
    """How long these waits went on after the last signal in them, where that is over `shortest`.

    The C library takes a condition's mutex back where no hook sees it."""
    store, time = profile.store, 0
    waits = waits.where(f"end_time - timestamp > {shortest}")
    last_before = np.full(len(profile.resources), NONE)
    for start, end in stretches(store, waits, signals):
        ends_here = f"end_time >= {start} AND end_time < {end}"
        waited, sent = (store.rows(each.where(ends_here), _SPAN) for each in (waits, signals))
        signal = last_before[waited["resource"]]
        for of_waits, of_signals in _for_each_resource(waited, sent):
            times = np.sort(sent["end_time"][of_signals])
            passed = np.searchsorted(times, waited["end_time"][of_waits], "right")
            signal[of_waits] = np.where(passed > 0, times[passed - 1], signal[of_waits])
        np.maximum.at(last_before, sent["resource"], sent["end_time"])
        after = np.clip(waited["end_time"], *window) - np.clip(signal, *window)
        time += int(after[(signal >= waited["timestamp"]) & (after > shortest)].sum())
    return time
