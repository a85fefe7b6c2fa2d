"""The spool's waits and releases, as the tables of contention."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cutaway.ingest.blame import share_out
from cutaway.ingest.handover import with_events
from cutaway.ingest.moments import Moments
from cutaway.ingest.resources import Primitive, ResourceNamer
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks, thread_by_tid
from cutaway.model.columnar import NONE, Array, Table, distinct, flag, lookup, number, sum_by
from cutaway.model.profile import (
    SHORTEST_DEADLOCK,
    Holds,
    Marker,
    Outcome,
    Profile,
    ResourceKind,
    Resources,
    Waits,
)

_REFUSED = 3
_LATE_RELEASE = 1_000_000


@dataclass(frozen=True, eq=False)
class _Sleeps(Table):
    """One acquisition may take several. They are in order of thread and time."""

    thread: Array = number()
    start: Array = number()
    end: Array = number()
    stack: Array = number()
    channel: Array = number()
    key: Array = number()
    primitive: Array = number()
    outcome: Array = number()
    continues: Array = flag()


def with_waits(
    profile: Profile,
    spool: Spool,
    tasks: Tasks,
    stacks: NamedStacks,
    namer: ResourceNamer,
    origin: int,
) -> Profile:
    sleeps = _read_sleeps(spool, tasks, stacks, origin)
    records = spool.bulk[Record.RELEASE]
    releases = Moments.of(
        channel=records["channel"].view("i8"),
        time=records["timestamp"] - origin,
        thread=index_of(tasks.thread_ids, records["thread"]),
        stack=stacks.find(records["value"]),
    )
    releases = releases.take(releases.thread != NONE).in_order()
    owners = _read_owners(spool, tasks, origin)
    is_parking = _is_parking(sleeps, releases, owners)
    unreleased = _unreleased(sleeps, releases, owners)
    unreleased.stack[unreleased.stack == NONE] = stacks.of_marker[Marker.STILL_HOLDING]
    releases = Moments.concatenate([releases, unreleased]).in_order()
    blame = share_out(
        releases, sleeps.channel, sleeps.start, sleeps.end, sleeps.outcome == Outcome.ACQUIRED
    )
    resources, resource = _resources(profile, sleeps, lookup(releases.thread, blame.culprit), namer)
    _mark_signals(resources, resource, sleeps, is_parking)

    order = np.lexsort((sleeps.start, resource, sleeps.thread))
    is_new = ~sleeps.continues[order]
    is_new |= (
        np.diff(sleeps.thread[order], prepend=NONE) | np.diff(resource[order], prepend=NONE)
    ) != 0
    wait = np.cumsum(is_new) - 1
    first, last = order[is_new], order[np.roll(is_new, -1)]
    # Whoever has the lock when the wait fails matters more than whoever had it longest.
    culprit = blame.culprit[order[np.lexsort((-blame.share[order], wait))][is_new]]
    has_failed = sleeps.outcome[last] != Outcome.ACQUIRED
    culprit[has_failed] = releases.last_until(sleeps.channel[last], sleeps.end[last])[has_failed]
    culprit[lookup(releases.time, culprit) < sleeps.start[first]] = NONE
    waits = Waits.of(
        timestamp=sleeps.start[first],
        end_time=sleeps.end[last],
        thread=sleeps.thread[first],
        stack=sleeps.stack[first],
        resource=resource[first],
        blocked_time=sum_by(wait, (sleeps.end - sleeps.start)[order], len(first)),
        contentions=np.ones(len(first)),
        outcome=sleeps.outcome[last],
        holder=lookup(releases.thread, culprit),
        holder_stack=lookup(releases.stack, culprit),
    )
    waits.is_owned[:] = _are_owned(waits, sleeps.primitive[first], namer)
    blamed = np.flatnonzero(blame.caused)
    sleep_order = np.lexsort((sleeps.start, sleeps.channel))
    starts = Moments.of(channel=sleeps.channel, time=sleeps.start).take(sleep_order)
    waiter = sleep_order[starts.last_until(releases.channel[blamed], releases.time[blamed])]
    since_previous = np.diff(releases.time, prepend=0)
    is_first = np.diff(releases.channel, prepend=0) != 0
    length = np.where(is_first, blame.caused, np.minimum(blame.caused, since_previous))
    holds = Holds.of(
        timestamp=np.maximum(releases.time - length, 0)[blamed],
        end_time=releases.time[blamed],
        thread=releases.thread[blamed],
        stack=releases.stack[blamed],
        resource=resource[waiter],
        blocked_time=blame.caused[blamed],
        contentions=np.bincount(culprit[culprit != NONE], minlength=len(releases))[blamed],
    )
    return with_events(
        replace(profile, resources=resources),
        waits=waits.take(np.argsort(waits.timestamp, kind="stable")),
        holds=holds.take(np.argsort(holds.timestamp, kind="stable")),
    )


def _read_sleeps(spool: Spool, tasks: Tasks, stacks: NamedStacks, origin: int) -> _Sleeps:
    begun, objects, ended = (
        spool.bulk[kind] for kind in (Record.WAIT, Record.WAIT_OBJECT, Record.WAIT_END)
    )
    ending = index_of(
        ended["value"].view("i8") ^ ended["thread"].astype("i8") << 36,
        begun["timestamp"] ^ begun["thread"].astype("i8") << 36,
    )
    thread = index_of(tasks.thread_ids, begun["thread"])
    outcome = lookup(ended["flags"].astype("i8"), ending)
    sleeps = _Sleeps.of(
        thread=thread,
        start=begun["timestamp"] - origin,
        end=np.where(
            ending == NONE,
            lookup(tasks.threads.end_time, thread),
            lookup(ended["timestamp"], ending) - origin,
        ),
        stack=stacks.find(begun["value"]),
        channel=begun["channel"].view("i8"),
        key=objects["value"].view("i8"),
        primitive=begun["flags"],
        outcome=np.where(ending == NONE, Outcome.OPEN, outcome),
        continues=objects["flags"],
    ).take((thread != NONE) & (outcome != _REFUSED))
    sleeps = sleeps.take(np.lexsort((sleeps.start, sleeps.thread)))
    # A wait that was left by longjmp has no end, but is over when the next begins.
    left = np.flatnonzero((sleeps.outcome[:-1] == Outcome.OPEN) & (np.diff(sleeps.thread) == 0))
    sleeps.end[left], sleeps.outcome[left] = sleeps.start[left + 1], Outcome.INTERRUPTED
    return sleeps


def _read_owners(spool: Spool, tasks: Tasks, origin: int) -> Moments:
    records = spool.bulk[Record.OWNER]
    time = records["timestamp"] - origin
    thread = thread_by_tid(
        tasks.threads.tid, tasks.threads.begin_time, records["value"].view("i8"), time
    )
    return Moments.of(channel=records["channel"].view("i8"), time=time, thread=thread).in_order()


def _is_parking(sleeps: _Sleeps, releases: Moments, owners: Moments) -> Array:
    """Sleeps on a lock that the sleeper had taken itself, from which another thread woke it."""
    owner = owners.last_until(sleeps.channel, sleeps.start)
    is_parking: Array = (
        np.isin(sleeps.primitive, [Primitive.PYTHON_LOCK, Primitive.MUTEX])
        & (sleeps.outcome == Outcome.ACQUIRED)
        & (lookup(owners.time, owner) == sleeps.start)
        & (lookup(owners.thread, owner) == sleeps.thread)
    )
    # A thread that hands the lock on to others uses it as a lock.
    rows = np.flatnonzero(is_parking)
    releases = releases.take(np.isin(releases.channel, sleeps.channel[rows]))
    pair = distinct(
        np.append(sleeps.channel[rows], releases.channel),
        np.append(sleeps.thread[rows], releases.thread),
    )[1]
    is_parking[rows] = ~np.isin(pair[: len(rows)], pair[len(rows) :])
    return is_parking


def _mark_signals(
    resources: Resources, resource: Array, sleeps: _Sleeps, is_parking: Array
) -> None:
    """A lock on which a thread parks again and again serves as an event."""
    parked, woken = (
        sum_by(resource, (sleeps.end - sleeps.start) * chosen, len(resources))
        for chosen in (is_parking, sleeps.outcome == Outcome.ACQUIRED)
    )
    is_repeated = np.bincount(resource[~sleeps.continues], minlength=len(resources)) > 1
    # An owner can be a moment out of date, so a few such waits prove nothing.
    is_signal = is_repeated & (parked > woken / 2) & (resources.kind == ResourceKind.LOCK)
    resources.kind[is_signal] = ResourceKind.EVENT.value


def _are_owned(waits: Waits, primitive: Array, namer: ResourceNamer) -> Array:
    """Source is read only for long waits, since a deadlock needs no others."""
    is_owned = np.isin(
        primitive, [Primitive.MUTEX, Primitive.RWLOCK, Primitive.GIL, Primitive.JOIN]
    )
    is_held_in_section = cache(namer.is_held_in_section)
    for row in np.flatnonzero(~is_owned & (waits.blocked_time > SHORTEST_DEADLOCK)).tolist():
        is_owned[row] = is_held_in_section(int(waits.stack[row]), int(waits.holder_stack[row]))
    return is_owned


def _unreleased(sleeps: _Sleeps, releases: Moments, owners: Moments) -> Moments:
    """A release at the end of each wait that none ended: it timed out, or is still open."""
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

    own_wait = Moments.of(channel=sleeps.thread, time=sleeps.start).last_until(holder, waits.end)
    is_waiting = lookup(sleeps.end, own_wait) >= waits.end
    stack = np.where(is_waiting, lookup(sleeps.stack, own_wait), NONE)
    stack = np.where(releaser == holder, lookup(releases.stack, following), stack)
    return Moments.of(channel=waits.channel, time=waits.end, thread=holder, stack=stack).take(
        holder != NONE
    )


def _resources(
    profile: Profile, sleeps: _Sleeps, holder: Array, namer: ResourceNamer
) -> tuple[Resources, Array]:
    """The table, and each sleep's row in it."""
    first, use = distinct(sleeps.primitive, sleeps.stack)
    uses = zip(sleeps.primitive[first].tolist(), sleeps.stack[first].tolist(), strict=True)
    is_join = np.array([namer.by_use(*each).kind == ResourceKind.JOIN for each in uses], bool)[use]
    # From 3.13, Python's join waits twice, on things whose addresses are reused.
    is_join &= holder != NONE
    sleeps.continues[is_join & (sleeps.primitive == Primitive.JOIN)] = True
    longest_first = np.argsort(sleeps.start - sleeps.end)
    first, resource = distinct(np.where(is_join, holder, sleeps.key)[longest_first])
    rows = []
    for row in longest_first[first].tolist():
        named = namer.name(
            int(sleeps.key[row]) % 2**64, int(sleeps.primitive[row]), int(sleeps.stack[row])
        )
        if is_join[row]:
            named = named._replace(name=f"thread {profile.threads.name[holder[row]]}")
        rows.append(named._asdict())
    return Resources.from_rows(rows), resource[np.argsort(longest_first)]
