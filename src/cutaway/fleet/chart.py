"""A store's totals over time, for each value of a label."""

from typing import NamedTuple

import numpy as np

from cutaway.fleet.events import SliceEvents
from cutaway.model.columnar import Array, distinct, rows_by
from cutaway.model.labels import labels_by_set
from cutaway.model.methods import Measure, Method
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, total
from cutaway.query.grouping import filtered
from cutaway.query.handovers import with_own_stacks
from cutaway.query.no_match import NoMatchError
from cutaway.query.query import Query


class Chart(NamedTuple):
    """A bar lies between two edges. Each slice's amount is spread evenly over its time."""

    measure: Measure
    values: list[str | None]
    """Those of the label. None stands for what lacks it."""
    amounts: Array
    """By value and bar."""
    is_recorded: Array
    """By value and bar: whether a recorder that has the value has a slice there."""
    covered: Array
    """For each bar, how much of its time lies in any slice."""


def chart_of(profile: ProfileData, method: Method, query: Query, key: str, edges: Array) -> Chart:
    """For a store's profile. `edges` are in nanoseconds since 1970."""
    events = profile.store
    assert isinstance(events, SliceEvents)
    edges, begins, ends = edges - events.origin, events.slice_begins, events.slice_ends
    measure = next(each for each in profile.measures(method) if not each.is_balance)
    of_sets = [each.get(key) for each in labels_by_set(profile)]
    numbers = {value: number for number, value in enumerate(dict.fromkeys(of_sets))}
    value = np.array([numbers[each] for each in of_sets], np.int32)[profile.contexts.labels]
    names, recorder = np.unique(
        np.append(events.slice_recorders, events.recorder_of_context), return_inverse=True
    )
    of_slice, of_context = recorder[: len(begins)], recorder[len(begins) :]

    profile = profile.remembered(with_own_stacks) if query.filters.own_stacks else profile
    scan = _scan_for(profile, method, query).looking_up("context", value=value, recorder=of_context)
    found = profile.store.group(
        scan, ["value", "recorder", "timestamp"], amount=total(f'"{measure.name}"')
    )
    within = _slices_of(found["recorder"], found["timestamp"], of_slice, begins)
    amounts = _spread(
        found["value"], len(numbers), begins[within], ends[within], found["amount"], edges
    )

    has_slices = _spread(of_slice, len(names), begins, ends, ends - begins, edges) > 0
    is_recorded = np.zeros(amounts.shape, bool)
    pairs, _ = distinct(value, of_context)
    np.logical_or.at(is_recorded, value[pairs], has_slices[of_context[pairs]])
    return Chart(measure, list(numbers), amounts, is_recorded, _covered(begins, ends, edges))


def _scan_for(profile: ProfileData, method: Method, query: Query) -> Scan:
    try:
        return filtered(profile, method, query, method.table)
    except NoMatchError:  # A function or a span may belong to another time.
        return filtered(profile, method, Query(), method.table).where("false")


def _slices_of(recorder: Array, moment: Array, recorder_of_slice: Array, begins: Array) -> Array:
    """For each event, its recorder's last slice to begin by then, or else the first."""
    result, slices = np.zeros(len(moment), np.int64), rows_by(recorder_of_slice)
    for each, rows in rows_by(recorder).items():
        own = slices[each][np.argsort(begins[slices[each]])]
        result[rows] = own[(np.searchsorted(begins[own], moment[rows], "right") - 1).clip(0)]
    return result


def _spread(
    series: Array, count: int, begin: Array, end: Array, amount: Array, edges: Array
) -> Array:
    """By series and bar. Nothing is lost to rounding, but only what lies outside the edges."""
    bars, length = len(edges) - 1, np.maximum(end - begin, 1)
    result = np.zeros(count * bars, np.int64)
    rows = np.flatnonzero((begin + length > edges[0]) & (begin < edges[-1]))
    bar = (np.searchsorted(edges, begin[rows], "right") - 1).clip(0)
    while len(rows):
        before, after = (
            np.rint(amount[rows] * ((edge - begin[rows]) / length[rows]).clip(0, 1))
            for edge in (edges[bar], edges[bar + 1])
        )
        np.add.at(result, series[rows].astype(np.int64) * bars + bar, (after - before).astype(int))
        goes_on = (bar + 1 < bars) & (edges[bar + 1] < end[rows])
        rows, bar = rows[goes_on], bar[goes_on] + 1
    return result.reshape(count, bars)


def _covered(begins: Array, ends: Array, edges: Array) -> Array:
    order = np.argsort(begins)
    begins, reached = begins[order], np.maximum.accumulate(ends[order])
    begins[1:] = np.maximum(begins[1:], reached[:-1])
    covered: Array = _spread(np.zeros_like(order), 1, begins, reached, reached - begins, edges)[0]
    return covered
