"""A store's totals over time, for each value of a label."""

import json
from typing import NamedTuple

import numpy as np

from cutaway.fleet.events import SliceEvents
from cutaway.fleet.survey import FoundRows
from cutaway.methods.memory.slices.levels import is_of_whole_processes
from cutaway.methods.memory.sums import without_arenas
from cutaway.model.columnar import Array, distinct, rows_by
from cutaway.model.labels import labels_by_set
from cutaway.model.methods import Method
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.units import Unit
from cutaway.query.filters import Filters
from cutaway.query.grouping import filtered
from cutaway.query.handovers import with_own_stacks
from cutaway.query.no_match import NoMatchError
from cutaway.query.query import Query


class Amount(NamedTuple):
    """What a chart can show."""

    column: str
    title: str
    unit: Unit = Unit.NANOSECONDS
    is_level: bool = False
    """It holds throughout a slice, and is summed as that level for each second."""


_LIVE = Amount("live_bytes", "Live", Unit.BYTES, is_level=True)
_RESIDENT = Amount("resident_bytes", "Resident", Unit.BYTES, is_level=True)
_AMOUNTS = {
    "cpu": [Amount("time", "CPU time")],
    "wall": [Amount("time", "Wall time")],
    "contention": [Amount("blocked_time", "Blocked time")],
    "memory": [_LIVE, _RESIDENT, Amount("bytes", "Allocated", Unit.BYTES)],
}


def amounts_for(method: Method, filters: Filters) -> list[Amount]:
    """The first is the usual one."""
    amounts = _AMOUNTS[method.name]
    return [each for each in amounts if each != _RESIDENT or is_of_whole_processes(filters)]


class Chart(NamedTuple):
    """A bar lies between two edges. Each slice's amount is spread evenly over its time."""

    values: list[str | None]
    """Those of the label. None stands for what lacks it."""
    amounts: Array
    """By value and bar."""
    is_recorded: Array
    """By value and bar: whether a recorder that has the value has a slice there."""
    covered: Array
    """For each bar, how much of its time lies in any slice."""


def chart_of(
    profile: ProfileData, method: Method, filters: Filters, amount: Amount, key: str, edges: Array
) -> Chart:
    """For a store's profile. `edges` are in nanoseconds since 1970."""
    events = profile.store
    assert isinstance(events, SliceEvents)
    slices, edges = _slices_with(events.slices, method), edges - events.origin
    begins, ends = slices.timestamp - events.origin, slices.end_time - events.origin
    of_sets = [each.get(key) for each in labels_by_set(profile)]
    numbers = {value: number for number, value in enumerate(dict.fromkeys(of_sets))}
    value = np.array([numbers[each] for each in of_sets], np.int32)[profile.contexts.labels]
    names, recorder = np.unique(
        np.append(slices.recorder, events.recorder_of_context), return_inverse=True
    )
    of_slice, of_context = recorder[: len(begins)], recorder[len(begins) :]

    profile = profile.remembered(with_own_stacks) if filters.own_stacks else profile
    scan = _scan_for(profile, method, filters)
    if amount.is_level:
        scan = without_arenas(profile, scan.looking_up("stack", site=profile.stacks.frame))
    store = events.by_slice() if profile.store is events else profile.store
    found = store.group(
        scan.looking_up("context", value=value, recorder=of_context),
        ["value", "recorder", "timestamp"],
        amount=total(f'"{amount.column}"'),
    )
    within = _slices_of(found["recorder"], found["timestamp"], of_slice, begins)
    begin, end = begins[within], ends[within]
    sums = found["amount"] * ((end - begin) / 1e9) if amount.is_level else found["amount"]
    amounts = _spread(found["value"], len(numbers), begin, end, sums, edges)

    has_slices = _spread(of_slice, len(names), begins, ends, ends - begins, edges) > 0
    is_recorded = np.zeros(amounts.shape, bool)
    pairs, _ = distinct(value, of_context)
    np.logical_or.at(is_recorded, value[pairs], has_slices[of_context[pairs]])
    return Chart(list(numbers), amounts, is_recorded, _covered(begins, ends, edges))


def _slices_with(slices: FoundRows, method: Method) -> FoundRows:
    """Where the method was off, its amounts are unknown, and not zero."""
    has_it = {text: method.name in json.loads(text)["methods"] for text in set(slices.details)}
    return slices.take(np.flatnonzero([has_it[text] for text in slices.details]))


def _scan_for(profile: ProfileData, method: Method, filters: Filters) -> Scan:
    try:
        return filtered(profile, method, Query(filters=filters), method.table)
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
