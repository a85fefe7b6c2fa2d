"""Under `calls` too, a thread waits for the plan to patch a library, and keeps its locks meanwhile.

The GIL is usually among them. That time is Cutaway's, and so is no part of anybody's wait.
"""

from typing import NamedTuple

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.ingest.moments import Moments
from cutaway.methods.contention.sleeps import Sleeps
from cutaway.model.columnar import NONE, Array, lookup, sum_by
from cutaway.spool.facts import Patching

_SHORTEST = 5_000_000
"""A cached plan comes sooner, and a build may ask for thousands."""


class _Plannings(NamedTuple):
    thread: Array
    start: Array
    end: Array


class Delays(NamedTuple):
    of_sleeps: Array
    of_releases: Array
    """How much of what each answers for."""


def _plannings(intake: Intake) -> _Plannings:
    facts = [each for each in intake.facts.of(Patching) if each.waited > _SHORTEST]
    start = np.array([each.asked_at - intake.origin for each in facts], np.int64)
    tids = np.array([each.tid for each in facts], np.int64)
    end = start + np.array([each.waited for each in facts], np.int64)
    thread = intake.identities.threads_by_tid(tids, start)
    return _Plannings(*(each[thread != NONE] for each in (thread, start, end)))


def delays_by_planning(intake: Intake, sleeps: Sleeps, releases: Moments) -> Delays:
    """A lock was the planning thread's if that is the next to release it."""
    delays = Delays(np.zeros(len(sleeps), np.int64), np.zeros(len(releases), np.int64))
    for thread, start, end in zip(*_plannings(intake), strict=True):
        rows = np.flatnonzero((sleeps.start < end) & (sleeps.end > start))
        since, until = np.maximum(sleeps.start[rows], start), np.minimum(sleeps.end[rows], end)
        release = releases.first_after(sleeps.channel[rows], since)
        delay = (until - since) * (lookup(releases.thread, release) == thread)
        delays.of_sleeps[rows] += delay
        is_answered = (delay > 0) & (lookup(releases.time, release) <= sleeps.end[rows])
        delays.of_releases[:] += sum_by(release[is_answered], delay[is_answered], len(releases))
    return delays


def planning_time(intake: Intake, thread_count: int) -> Array:
    """For each thread."""
    thread, start, end = _plannings(intake)
    return sum_by(thread, end - start, thread_count)
