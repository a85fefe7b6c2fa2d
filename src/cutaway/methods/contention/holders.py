"""What the owners of locks tell where releases do not."""

import numpy as np

from cutaway.ingest.moments import Moments
from cutaway.methods.contention.sleeps import Evidence, Sleeps
from cutaway.model.columnar import NONE, Array, distinct, lookup
from cutaway.model.profile import Outcome
from cutaway.spool.records import Primitive

_LATE_RELEASE = 1_000_000


def unreleased(evidence: Evidence) -> Moments:
    """A release at the end of each wait that none ended: it timed out, or is still open."""
    sleeps, releases, owners = evidence.sleeps, evidence.releases, evidence.owners
    released_at = lookup(releases.time, releases.last_until(sleeps.channel, sleeps.end))
    is_unreleased = (sleeps.outcome != Outcome.ACQUIRED) | (released_at < sleeps.start)
    waits, released_at = sleeps.take(is_unreleased), released_at[is_unreleased]
    owner = owners.last_until(waits.channel, waits.end)
    holder = np.where(
        lookup(owners.time, owner) >= np.maximum(released_at, waits.start),
        lookup(owners.thread, owner),
        NONE,
    )
    # A semaphore's last taker need not be the one who will post it.
    holder[
        (holder == waits.thread)
        & ~np.isin(waits.primitive, [Primitive.MUTEX, Primitive.RWLOCK, Primitive.PYTHON_LOCK])
    ] = NONE
    following = releases.first_after(waits.channel, waits.end)
    releaser = lookup(releases.thread, following)
    is_late = (waits.outcome == Outcome.ACQUIRED) & (releaser != waits.thread) & (holder == NONE)
    holder = np.where(
        is_late & (lookup(releases.time, following) < waits.end + _LATE_RELEASE), releaser, holder
    )

    # A task that gave up has no owner to ask, but its lock is next released by whoever had it.
    is_of_task = waits.is_of_task & (waits.outcome != Outcome.ACQUIRED)
    holder = np.where(is_of_task, releaser, holder)
    # So it is with a sleep that a signal or the end of a spin has only broken off.
    is_resumed = lookup(releases.time, following) <= _resumed_until(sleeps)[is_unreleased]
    holder = np.where(is_resumed & (holder == NONE), releaser, holder)

    sleeps = evidence.all_sleeps
    own_wait = Moments.of(channel=sleeps.sleeper, time=sleeps.start).last_until(holder, waits.end)
    is_waiting = lookup(sleeps.end, own_wait) >= waits.end
    stack = np.where(is_waiting, lookup(sleeps.stack, own_wait), NONE)
    stack = np.where(releaser == holder, lookup(releases.stack, following), stack)
    return Moments.of(channel=waits.channel, time=waits.end, thread=holder, stack=stack).take(
        holder != NONE
    )


def _resumed_until(sleeps: Sleeps) -> Array:
    """For each, the end of the first that was not interrupted, from it on, in its acquisition."""
    order = np.lexsort((sleeps.channel, sleeps.sleeper))  # It is stable, so times stay in order.
    is_last = sleeps.outcome[order] != Outcome.INTERRUPTED
    is_last |= ~np.append(sleeps.continues[order][1:], False)
    is_last[:-1] |= (np.diff(sleeps.sleeper[order]) != 0) | (np.diff(sleeps.channel[order]) != 0)
    until = np.empty(len(sleeps), np.int64)
    until[order] = sleeps.end[order[is_last]][np.cumsum(is_last) - is_last]
    return until


def parked_sleeps(evidence: Evidence) -> Array:
    """Sleeps on a lock that the sleeper had taken itself, from which another thread woke it."""
    sleeps, releases, owners = evidence.sleeps, evidence.releases, evidence.owners
    may_park = np.isin(sleeps.primitive, [Primitive.PYTHON_LOCK, Primitive.MUTEX])
    rows = np.flatnonzero(may_park & (sleeps.outcome == Outcome.ACQUIRED))
    owner = owners.last_until(sleeps.channel[rows], sleeps.start[rows])
    rows = rows[
        (lookup(owners.time, owner) == sleeps.start[rows])
        & (lookup(owners.thread, owner) == sleeps.thread[rows])
    ]
    is_parking = np.zeros(len(sleeps), bool)
    # A thread that hands the lock on to others uses it as a lock.
    releases = releases.take(np.isin(releases.channel, sleeps.channel[rows]))
    pair = distinct(
        np.append(sleeps.channel[rows], releases.channel),
        np.append(sleeps.thread[rows], releases.thread),
    )[1]
    is_parking[rows] = ~np.isin(pair[: len(rows)], pair[len(rows) :])
    return is_parking
