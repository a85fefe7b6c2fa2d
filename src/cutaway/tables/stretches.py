"""Sums of events over stretches of time."""

from collections.abc import Sequence

import numpy as np

from cutaway.model.columnar import Array, rows_by
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Scan, total
from cutaway.model.store import Store
from cutaway.query.batches import batches
from cutaway.tables.cells import Cells

_SHORTEST_EVENT = 1000


def lasts(scan: Scan) -> bool:
    """Whether its events have an end."""
    return any(column.name == "end_time" for column in EVENT_TABLES[scan.table].schema())


def amounts_between(
    store: Store, scan: Scan, by: str, keys: Sequence[int], amounts: Sequence[str], bounds: Array
) -> dict[int, dict[str, Array]]:
    """For each of these values of the column `by`: the sums of some columns, in each stretch."""
    times = ["timestamp", "end_time"] if lasts(scan) else ["timestamp"]
    scan = scan.where(
        f'"{by}" IN {(-1, *keys)} AND timestamp <= {int(bounds[-1])} '
        f"AND {times[-1]} >= {int(bounds[0]) - _SHORTEST_EVENT}"
    )
    sums = {key: {name: np.zeros(len(bounds) - 1) for name in amounts} for key in keys}
    rest: Scan | None = scan
    if np.ptp(np.diff(bounds)) < 1e-3 and bounds[-1] > bounds[0]:
        rest = _sum_short_events(store, scan, by, amounts, bounds, sums)
    for events in batches(store, rest, [by, *times, *amounts]) if rest else []:
        for key, rows in rows_by(events[by]).items():
            for name, summed in sums[key].items():
                summed += _spread(events, rows, events[name][rows], bounds)
    return {
        key: {name: np.rint(each).clip(0).astype(np.int64) for name, each in of_key.items()}
        for key, of_key in sums.items()
    }


def _sum_short_events(
    store: Store,
    scan: Scan,
    by: str,
    amounts: Sequence[str],
    bounds: Array,
    sums: dict[int, dict[str, Array]],
) -> Scan | None:
    """With stretches of one length, the store can sum what lies within one. Gives any others."""
    count = len(bounds) - 1
    first, length = float(bounds[0]), float(bounds[-1] - bounds[0]) / count
    number = f"floor(({{}} - {first!r}::DOUBLE) / {length!r}::DOUBLE)::BIGINT".format
    scan = scan.adding(stretch=number("timestamp"))
    is_short = "true"
    if lasts(scan):
        is_short = f"stretch = {number(f'greatest(end_time, timestamp + {_SHORTEST_EVENT})')}"
    found = store.group(
        scan.where(f"{is_short} AND stretch >= 0 AND stretch < {count}"),
        [by, "stretch"],
        **{name: total(f'"{name}"') for name in amounts},
    )
    for key, rows in rows_by(found[by]).items():
        for name, summed in sums[key].items():
            summed[found["stretch"][rows]] += found[name][rows]
    return scan.where(f"NOT {is_short}") if lasts(scan) else None


def _spread(events: Cells, rows: Array, amount: Array, bounds: Array) -> Array:
    """An event that lasts is shared evenly over its length."""
    begin = events["timestamp"][rows]
    if "end_time" not in events:
        return np.bincount(np.searchsorted(bounds, begin, "right"), amount, len(bounds) + 1)[1:-1]
    end = np.maximum(events["end_time"][rows], begin + _SHORTEST_EVENT)
    times = np.append(begin, end)
    order = np.argsort(times)
    slope = np.cumsum(np.append(amount / (end - begin), -amount / (end - begin))[order])
    running = np.append(0, np.cumsum(slope[:-1] * np.diff(times[order])))
    amounts: Array = np.diff(np.interp(bounds, times[order], running))
    return amounts
