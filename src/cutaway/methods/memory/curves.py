"""Live bytes at evenly spaced points in time, from rows that each change them over a while."""

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.scan import Scan, total
from cutaway.tables.cells import Cells

_BARS = "▁▂▃▄▅▆▇█"
CURVE_KEYS = ("reached", "whole")
"""The first point that has some of a row's change, and the first that has all of it."""
CURVE_SUMS = {
    "change": total("change"),
    "slope": total("slope", is_real=True),
    "when_reached": total("slope * (reached - begins)", is_real=True),
}


def share_before(moment: int | str) -> str:
    """SQL for the share of a row's amounts that came before then."""
    return f"least(greatest(({moment} - timestamp) / greatest(end_time - timestamp, 1), 0), 1)"


def in_points(scan: Scan, last_point: int) -> Scan:
    """Its rows have a `change`, which is spread evenly over their time. The points run from their
    `start` to their `last`."""
    scale = f"{last_point} / (last - start)"
    return scan.adding(
        begins=f"(least(timestamp, end_time - 1) - start) * {scale}",
        ends=f"(end_time - start) * {scale}",
    ).adding(
        reached=f"least(greatest(floor(begins) + 1, 0), {last_point + 1})::INTEGER",
        whole=f"least(greatest(ceil(ends), 0), {last_point + 1})::INTEGER",
        slope="change / (ends - begins)",
    )


def levels(curve: Cells, last_point: int) -> Array:
    """At each point, from the CURVE_SUMS by CURVE_KEYS."""
    reached, whole = curve["reached"], curve["whole"]

    def between(first: Array, after: Array, amount: Array) -> Array:
        steps = np.bincount(first, amount, last_point + 3)
        return np.cumsum(steps - np.bincount(after, amount, last_point + 3))[: last_point + 1]

    # The slope of a brief row is so steep that its rounding would drown the rest.
    slope = np.where(whole > reached + 1, curve["slope"], 0)
    at_zero = np.where(whole > reached, curve["when_reached"], 0) - slope * reached
    partly = between(reached, whole, at_zero)
    partly += between(reached, whole, slope) * np.arange(last_point + 1)
    result: Array = partly + between(whole, np.full_like(whole, last_point + 1), curve["change"])
    return result


def bars(amounts: Array) -> str:
    """A chart in one line of text, as high as the largest."""
    return "".join(_BARS[level] for level in amounts.clip(0) * len(_BARS) // (amounts.max() + 1))
