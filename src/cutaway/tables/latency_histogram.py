"""How many spans took how long."""

import math

import numpy as np

from cutaway.model.columnar import Array

_BINS = 40
_DIGITS = 3


def latency_histogram(latency: Array, weight: Array | None = None) -> dict[str, list[int]]:
    """In steps of about one ratio. An edge has few digits, so that it is exact as it is shown."""
    if not len(latency):
        return {"edges": [], "counts": []}
    shortest, longest = int(latency.min()), int(latency.max())
    between = np.geomspace(max(shortest, 1), longest + 1, _BINS + 1)[1:-1]
    edges = sorted({_rounded_down(each) for each in (shortest, *map(math.floor, between))})
    edges.append(_rounded_down(longest) + _last_digit(longest))
    return {"edges": edges, "counts": np.histogram(latency, edges, weights=weight)[0].tolist()}


def _last_digit(value: int) -> int:
    return int(10 ** max(len(str(value)) - _DIGITS, 0))


def _rounded_down(value: int) -> int:
    return value - value % _last_digit(value)
