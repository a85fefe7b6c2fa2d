"""Shares out each wait among those who held the lock meanwhile.

A release answers for the time since the one before it, once for each thread that was waiting. The
time that a woken thread takes to run goes to the release that woke it.
"""

from typing import NamedTuple

import numpy as np

from cutaway.ingest.moments import Moments
from cutaway.model.columnar import NONE, Array, sum_by


class Blame(NamedTuple):
    caused: Array
    """For each release, the blocked time that it answers for."""
    culprit: Array
    share: Array
    """For each wait, the release that answers for most of it (or NONE), and for how much."""


def share_out(
    releases: Moments, channel: Array, start: Array, end: Array, was_woken: Array
) -> Blame:
    first = releases.position(channel, start, False)
    last = releases.position(channel, end, True) - 1
    culprit, share = np.full(len(start), NONE), np.zeros(len(start), np.int64)
    blamed = np.flatnonzero(first <= last)
    first, last = first[blamed], last[blamed]
    head = releases.time[first] - start[blamed]
    tail = np.where(was_woken[blamed], end[blamed] - releases.time[last], 0)
    count = len(releases)
    gap = np.diff(releases.time, prepend=0)
    waiting = np.cumsum(
        np.bincount(first + 1, minlength=count + 1) - np.bincount(last + 1, minlength=count + 1)
    )
    caused = gap * waiting[:count] + sum_by(first, head, count) + sum_by(last, tail, count)

    culprit[blamed], share[blamed] = first, head
    several = np.flatnonzero(first < last)
    several = several[np.argsort(first[several])]
    if len(several):
        by_length = np.argsort(gap)
        rank = np.append(np.argsort(by_length), 0)
        bounds = np.column_stack([first[several], last[several]]).ravel() + 1
        longest = by_length[np.maximum.reduceat(rank, bounds)[::2]]
        is_longer = gap[longest] > head[several]
        culprit[blamed[several[is_longer]]] = longest[is_longer]
        share[blamed[several[is_longer]]] = gap[longest[is_longer]]
    return Blame(caused, culprit, share)
