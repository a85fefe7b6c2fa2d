"""Sums of events over stretches of time."""

import numpy as np

from cutaway.model.columnar import Array
from cutaway.tables.cells import Cells


def amounts_between(events: Cells, rows: Array | slice, amount: Array, bounds: Array) -> Array:
    """An event that lasts is shared evenly over its length."""
    begin, amount = events["timestamp"][rows], amount[rows]
    if "end_time" not in events or not len(begin):
        return np.bincount(np.searchsorted(bounds, begin, "right"), amount, len(bounds) + 1)[
            1:-1
        ].astype(np.int64)
    end = np.maximum(events["end_time"][rows], begin + 1000)
    times = np.append(begin, end)
    order = np.argsort(times)
    slope = np.cumsum(np.append(amount / (end - begin), -amount / (end - begin))[order])
    running = np.append(0, np.cumsum(slope[:-1] * np.diff(times[order])))
    amounts: Array = np.rint(np.diff(np.interp(bounds, times[order], running)))
    return amounts.clip(0).astype(np.int64)
