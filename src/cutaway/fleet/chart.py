"""A store's totals over time, for each value of a label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutaway.fleet.events import SliceEvents
from cutaway.fleet.key_index import KeyIndex
from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.errors import CutawayError
from cutaway.model.labels import labels_by_set
from cutaway.model.methods import Measure
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.scan import total
from cutaway.query.filters import Filters
from cutaway.query.grouping import filtered
from cutaway.query.query import Query


class Chart(NamedTuple):
    edges: Array
    """In nanoseconds since 1970."""
    series: dict[str, Array]
    """For each value, heaviest first, an amount between each two edges. "" is for no value."""
    measure: Measure
    keys: dict[str, list[str]]
    """Every label, with its values."""
    methods: list[str]


def chart_of(
    profile: ProfileData, key: str, method_name: str | None, bins: int, labels: Sequence[str]
) -> Chart:
    """For a store's profile. No bin is shorter than a slice."""
    run, events = profile.run, profile.store
    assert isinstance(events, SliceEvents)
    if (method_name or run.methods[0]) not in run.methods:
        raise CutawayError(f"these slices have no {method_name}, but {', '.join(run.methods)}")
    method = METHODS[method_name or run.methods[0]]
    measure = next(each for each in profile.measures(method) if not each.is_balance)
    of_sets = [each.get(key, "") for each in labels_by_set(profile)]
    values, value_of_set = np.unique(np.array(of_sets, object), return_inverse=True)
    scan = filtered(profile, method, Query(filters=Filters(label=tuple(labels))), method.table)
    scan = scan.looking_up("context", value=value_of_set[profile.contexts.labels])
    found = events.group(scan, ["value", "timestamp"], amount=total(f'"{measure.name}"'))

    length = run.wall_time or 1
    count = min(bins, max(round(length / (run.slice_time or 1)), 1))
    edges = np.linspace(0, length, count + 1).astype(np.int64)
    begin = found["timestamp"].clip(0, length - 1)
    # A sum is spread over its slice. A single event has a moment of its own.
    in_slice = KeyIndex(events.slice_begins).find(begin)
    end = np.maximum(np.where(in_slice == NONE, 0, events.slice_ends[in_slice]), begin + 1)
    series = {
        values[value]: _spread(begin[rows], end[rows], found["amount"][rows], edges)
        for value, rows in rows_by(found["value"]).items()
    }
    keys: dict[str, set[str]] = {}
    for name, value in zip(profile.labels.key, profile.labels.value, strict=True):
        keys.setdefault(name, set()).add(value)
    return Chart(
        edges + events.origin,
        dict(sorted(series.items(), key=lambda each: -each[1].sum())),
        measure,
        {name: sorted(keys[name]) for name in sorted(keys)},
        run.methods,
    )


def _spread(begin: Array, end: Array, amount: Array, edges: Array) -> Array:
    """Evenly over each one's time. The result has the same sum."""
    first = np.searchsorted(edges, begin, "right") - 1
    last = np.searchsorted(edges, end, "left") - 1
    result = np.zeros(len(edges) - 1, np.int64)
    for step in range(int((last - first).max(initial=0)) + 1):
        rows = np.flatnonzero(first + step <= last)
        place = first[rows] + step
        before, after = (
            np.rint(amount[rows] * ((edge - begin[rows]) / (end - begin)[rows]).clip(0, 1))
            for edge in (edges[place], edges[place + 1])
        )
        np.add.at(result, place, (after - before).astype(np.int64))
    return result
