"""The chart that stands above the views of a store."""

import re

import numpy as np

from cutaway.fleet.chart import Chart
from cutaway.fleet.stretch import Stretch
from cutaway.model.columnar import Array
from cutaway.model.profile import ProfileData
from cutaway.web.payloads import Json

_MOST_BARS, _MOST_SERIES, _MOST_VALUES = 300, 200, 2000
_BAR_SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
_BAR_SECONDS += [60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)]


def edges_for(stretch: Stretch) -> Array:
    """They are round times, and so is what a drag chooses."""
    begin, end = stretch.edges
    least, steps = (end - begin) / _MOST_BARS, [round(each * 1e9) for each in _BAR_SECONDS]
    step = next((each for each in steps if each >= least), -(-int(least) // steps[-1]) * steps[-1])
    return np.arange(begin // step, -(-end // step) + 1, dtype=np.int64) * step


def _in_natural_order(value: str) -> str:
    """Version 9 comes before 10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), value)


def label_values(profiles: list[ProfileData]) -> dict[str, list[str]]:
    """By key. Of too many, the last stay, as those are the newest versions."""
    values: dict[str, set[str]] = {}
    for labels in (profile.labels for profile in profiles):
        for key, value in zip(labels.key, labels.value, strict=True):
            values.setdefault(key, set()).add(value)
    return {
        key: sorted(values[key], key=_in_natural_order)[-_MOST_VALUES:] for key in sorted(values)
    }


def chart_payload(chart: Chart, wanted: set[str]) -> Json:
    """The `wanted` values have series of their own, however light they are."""

    def rates(rows: Array) -> list[float | None]:
        per_second = chart.amounts[rows].sum(axis=0) * 1e9 / chart.covered.clip(1)
        is_recorded = chart.is_recorded[rows].sum(axis=0) > 0
        return [
            float(f"{rate:.5g}") if is_known else None
            for rate, is_known in zip(per_second, is_recorded, strict=True)
        ]

    order = np.argsort(-chart.amounts.sum(axis=1), kind="stable")
    order = order[chart.is_recorded[order].sum(axis=1) > 0]
    is_sent = np.array([chart.values[row] in wanted for row in order], bool)
    is_sent[:_MOST_SERIES] = True
    return {
        "series": [
            {"value": chart.values[row], "rates": rates(np.array([row]))} for row in order[is_sent]
        ],
        "rest": {"count": int((~is_sent).sum()), "rates": rates(order[~is_sent])},
    }
