"""A slice's waits and holds in few rows, with the same totals.

A summed row has no outcome. Summing what is summed already changes nothing.
"""

from typing import TypeVar

import numpy as np

from cutaway.model.columnar import NONE, Array, Table, distinct, max_by, sum_by
from cutaway.model.profile import (
    CONTENDED_KINDS,
    SHORTEST_DEADLOCK,
    Holds,
    Outcome,
    ProfileData,
    Waits,
)

T = TypeVar("T", bound=Holds)
_MOST_FOR_LOCKS, _MOST_FOR_WORK, _MOST_RESOURCES = 32, 8, 24


def whole_length(waits: Waits) -> Array:
    """With the parts that earlier slices have; or of the longest, for a summed row."""
    return np.where(waits.longest_wait == NONE, waits.blocked_time, waits.longest_wait)


def may_be_deadlocked(waits: Waits) -> Array:
    is_long = whole_length(waits) > SHORTEST_DEADLOCK
    result: Array = is_long & ~waits.is_of_task & (waits.outcome != NONE)
    return result


def summed_events(profile: ProfileData, waits: Waits, holds: Holds, begin: int) -> dict[str, Table]:
    """A sum lasts from the slice's `begin` for as long as its thread does."""
    # Views find a long wait's last part by these.
    is_cut = (waits.outcome == Outcome.OPEN) | (waits.contentions == 0)
    is_needed = (is_cut & may_be_deadlocked(waits)) | (waits.deadlocked_time != NONE)
    is_contended = np.isin(profile.resources.kind, CONTENDED_KINDS)
    sums = {"waits": summed_waits(waits, is_contended, is_needed), "holds": summed_holds(holds)}
    for each in sums.values():
        is_sum = each.end_time == NONE
        each.timestamp[is_sum] = begin
        each.end_time[is_sum] = profile.threads.end_time[each.thread[is_sum]].clip(begin)
    return dict(sums)


def summed_holds(holds: Holds) -> Holds:
    return _summed(holds, *distinct(holds.resource, holds.stack, holds.context))


def summed_waits(waits: Waits, is_contended: Array, is_needed: Array) -> Waits:
    """Those that are needed stay single, and the longest. `is_contended` is for each resource."""
    is_single = is_needed.copy()
    is_single[_longest(waits, is_contended)] = True
    rest = waits.take(~is_single)
    first, row = distinct(rest.resource, rest.stack, rest.context, rest.is_of_task)
    sums = _summed(rest, first, row)
    longest = max_by(row, whole_length(rest), len(first))
    sums.longest_wait[:] = np.where(longest == sums.blocked_time, NONE, longest)
    sums.is_of_task[:] = rest.is_of_task[first]
    return Waits.concatenate([sums, waits.take(is_single)])


def _longest(waits: Waits, is_contended: Array) -> Array:
    """Of locks, of what brings work, and the very longest of each resource."""
    rows = np.flatnonzero(waits.outcome != NONE)
    length, resource = whole_length(waits)[rows], waits.resource[rows]
    of_locks = np.flatnonzero(is_contended[resource])
    of_work = np.flatnonzero(~is_contended[resource])
    records = np.flatnonzero(length == max_by(resource, length, len(is_contended))[resource])
    records = records[distinct(resource[records])[0]]
    chosen = [
        among[np.argpartition(-length[among], most)[:most]] if len(among) > most else among
        for among, most in (
            (of_locks, _MOST_FOR_LOCKS),
            (of_work, _MOST_FOR_WORK),
            (records, _MOST_RESOURCES),
        )
    ]
    return rows[np.concatenate(chosen)]


def _summed(events: T, first: Array, row: Array) -> T:
    return events.of(
        thread=events.thread[first],
        context=events.context[first],
        stack=events.stack[first],
        resource=events.resource[first],
        blocked_time=sum_by(row, events.blocked_time, len(first)),
        contentions=sum_by(row, events.contentions, len(first)),
    )
