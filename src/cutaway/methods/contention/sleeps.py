"""A slice's sleeps, releases and owners, with what earlier slices could not settle."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Cut, Intake, Slice
from cutaway.ingest.moments import Moments
from cutaway.model.columnar import (
    NONE,
    Array,
    Table,
    flag,
    lookup,
    max_by,
    number,
    reference,
    small_number,
    sum_by,
)
from cutaway.model.profile import Outcome
from cutaway.spool import records

# A sleep that follows another so soon may belong to the same acquisition.
_LONGEST_BREAK = 1_000_000_000
_MOST_CARRIED_RELEASES = 50_000
# In a recording without end, an open wait that is younger at a cut is blamed once it is over.
_LONGEST_UNBLAMED = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Sleeps(Table):
    """One acquisition may take several. They are in order of sleeper and time."""

    context: Array = reference("contexts")
    thread: Array = reference("threads")
    is_of_task: Array = flag()
    sleeper: Array = number()
    """The thread, or a far larger number for a task."""
    began_at: Array = number()
    start: Array = number()
    """Later than `began_at` for the rest of a sleep that was cut at a slice's end."""
    end: Array = number()
    stack: Array = reference("stacks")
    channel: Array = number()
    key: Array = number()
    primitive: Array = small_number()
    outcome: Array = small_number()
    continues: Array = flag()
    is_rest: Array = flag()
    counted: Array = number()
    """How much of it earlier profiles have, if any has seen it."""
    earlier: Array = number()
    """For a rest, how long its acquisition had been blocked before."""
    is_sampled: Array = flag()
    """Its times are estimates, and nothing is known of its holder."""
    operation: Array = small_number()
    expected: Array = number()
    word_before: Array = number()
    word: Array = small_number()
    """These four are a futex's, as in the records."""
    seen_at: Array = number()
    """When a poll found a sampled one."""

    @property
    def uncounted(self) -> Array:
        result: Array = np.maximum(self.end - self.start - self.counted.clip(0), 0)
        return result

    @property
    def is_seen_first(self) -> Array:
        result: Array = ~self.is_rest & (self.counted == NONE)
        return result


@dataclass
class Evidence:
    sleeps: Sleeps
    """Those that can be settled now."""
    all_sleeps: Sleeps
    releases: Moments
    owners: Moments
    is_unblamed: Array | None = None
    """At a cut: the sleeps that count now, and that a later slice will find the holders of."""


def gather(intake: Intake, piece: Slice) -> Evidence:
    journal = intake.journal
    sleeps = journal.with_carried("sleeps", _new_sleeps(intake, piece))
    # The carried ones' threads may have new numbers.
    np.copyto(sleeps.sleeper, sleeps.thread, where=~sleeps.is_of_task)
    sleeps = _with_ends(intake, piece, sleeps)
    releases = journal.with_carried("releases", _new_releases(intake, piece)).in_order()
    owners = journal.with_carried("owners", _new_owners(intake, piece)).in_order()
    if piece.ending:
        return Evidence(sleeps, sleeps, releases, owners)

    acquisition = _last_acquisitions(sleeps, piece.horizon)
    if piece.cut:
        evidence = Evidence(sleeps, sleeps, releases, owners)
        evidence.is_unblamed = _carry_over_cut(intake, evidence, acquisition, piece.cut)
        return evidence
    is_held = acquisition != NONE
    held = sleeps.take(is_held)
    # One sleep can outlast any number of releases, which cannot all be carried along.
    release_count = releases.position(held.channel, held.end, True)
    release_count -= releases.position(held.channel, held.start, False)
    too_long = held.take((release_count > _MOST_CARRIED_RELEASES) & (held.outcome == Outcome.OPEN))
    is_cut = np.isin(held.sleeper, too_long.sleeper) & np.isin(held.key, too_long.key)
    rests = held.take(is_cut & (held.outcome == Outcome.OPEN))
    rests.start[:], rests.is_rest[:], rests.counted[:] = piece.horizon, True, NONE
    is_held[np.flatnonzero(is_held)[is_cut]] = False
    _carry(intake, Sleeps.concatenate([held.take(~is_cut), rests]), releases, owners)
    ready = sleeps.take(~is_held)
    ready.outcome[ready.outcome == Outcome.OPEN] = Outcome.INTERRUPTED
    return Evidence(ready, sleeps, releases, owners)


def _carry(intake: Intake, held: Sleeps, releases: Moments, owners: Moments) -> None:
    intake.journal.carry("sleeps", held)
    starts = Moments.of(channel=held.channel, time=held.start).in_order()
    for name, moments in (("releases", releases), ("owners", owners)):
        moments = moments.take(np.isin(moments.channel, held.channel))
        is_during = starts.last_until(moments.channel, moments.time) != NONE
        intake.journal.carry(name, moments.take(is_during))


def _carry_over_cut(intake: Intake, evidence: Evidence, acquisition: Array, cut: Cut) -> Array:
    """Young acquisitions that are open are carried whole, and it gives their sleeps. Of others that
    may go on, it is the rest, which so far takes no time."""
    sleeps, releases, owners = evidence.sleeps, evidence.releases, evidence.owners
    is_held = (acquisition != NONE) & ~cut.is_over[sleeps.thread]
    held, acquisition = sleeps.take(is_held), acquisition[is_held]
    length, last = held.end - held.start, max_by(acquisition, np.arange(len(held)), len(sleeps))
    last = last[acquisition]
    is_young = held.outcome[last] == Outcome.OPEN
    is_young &= held.end[last] - sleeps.start[acquisition] < _LONGEST_UNBLAMED
    young, is_rest = held.take(is_young), ~is_young & (last == np.arange(len(held)))
    young.counted[:] = np.maximum(length, held.counted)[is_young]

    rests = held.take(is_rest)
    # The agent tells who has a lock only as that changes.
    owner = owners.last_until(rests.channel, rests.end)
    released_at = lookup(releases.time, releases.last_until(rests.channel, rests.end))
    is_still_owned = lookup(owners.time, owner) >= np.maximum(released_at, rests.start)
    still_owners = Moments.of(
        channel=rests.channel, time=rests.end, thread=lookup(owners.thread, owner)
    ).take(is_still_owned & (rests.outcome == Outcome.OPEN))
    so_far = sum_by(acquisition, length + held.earlier.clip(0), len(sleeps))
    rests.earlier[:], rests.counted[:] = so_far[acquisition[is_rest]], NONE
    rests.start[:], rests.is_rest[:] = rests.end, True
    owners = Moments.concatenate([owners, still_owners])
    _carry(intake, Sleeps.concatenate([young, rests]), releases, owners)
    is_held[is_held] = is_young
    result: Array = is_held
    return result


def _last_acquisitions(sleeps: Sleeps, horizon: int) -> Array:
    """For the sleeps of each sleeper's last one, the first's row; unless that is long over."""
    is_gil, found = sleeps.primitive == records.Primitive.GIL, np.full(len(sleeps), NONE)
    # A thread waits for the GIL between the sleeps of another acquisition, and the end of a
    # sampled wait is noticed late.
    for rows in map(np.flatnonzero, (is_gil, sleeps.is_sampled, ~is_gil & ~sleeps.is_sampled)):
        sleeper = sleeps.sleeper[rows]
        is_last = np.diff(sleeper, append=NONE) != 0
        begins = ~sleeps.continues[rows] | (np.diff(sleeper, prepend=NONE) != 0)
        acquisition = np.cumsum(begins) - 1
        is_held = np.zeros(len(rows), bool)
        is_held[acquisition[is_last & (sleeps.end[rows] > horizon - _LONGEST_BREAK)]] = True
        found[rows] = np.where(is_held[acquisition], rows[begins][acquisition], NONE)
    return found


def _new_sleeps(intake: Intake, piece: Slice) -> Sleeps:
    begun, objects = piece.records[records.Wait], piece.records[records.WaitObject]
    context, start = intake.identities.contexts_of_waits(begun), begun["timestamp"] - intake.origin
    is_ours = context != NONE
    thread = intake.identities.thread_of(context)
    return Sleeps.of(
        context=context[is_ours],
        thread=thread[is_ours],
        is_of_task=objects["task"][is_ours] != 0,
        sleeper=np.where(objects["task"], objects["task"], thread)[is_ours],
        began_at=start[is_ours],
        start=start[is_ours],
        stack=intake.stacks.rows(begun["stack"][is_ours]),
        channel=begun["channel"][is_ours],
        key=objects["resource"][is_ours],
        primitive=begun["primitive"][is_ours],
        outcome=np.full(is_ours.sum(), Outcome.OPEN),
        continues=objects["continues"][is_ours],
        is_sampled=begun["is_sampled"][is_ours],
        operation=objects["operation"][is_ours],
        expected=objects["expected"][is_ours],
        word_before=objects["word_before"][is_ours],
        seen_at=(start + objects["seen_after"].astype(np.int64) * 1000)[is_ours],
    )


def _with_ends(intake: Intake, piece: Slice, sleeps: Sleeps) -> Sleeps:
    """In order. One that is still open ends with its thread, or for now with the slice."""
    sleeps, ends = (
        sleeps.take(np.lexsort((sleeps.began_at, sleeps.sleeper))),
        piece.records[records.WaitEnd],
    )
    thread = intake.identities.thread_of(intake.identities.contexts_of_waits(ends))
    began_at = ends["began_at"] - intake.origin
    sleeper = np.where(ends["task"], ends["task"], thread)
    row = Moments.of(channel=sleeps.sleeper, time=sleeps.began_at).last_until(sleeper, began_at)
    is_known = (row != NONE) & (lookup(sleeps.began_at, row) == began_at)
    row, outcome = row[is_known], ends["outcome"][is_known]
    is_open = sleeps.outcome == Outcome.OPEN
    sleeps.end[is_open] = (
        piece.lives.threads.end_time[sleeps.thread[is_open]] if piece.lives else piece.horizon
    )
    sleeps.end[row], sleeps.outcome[row] = ends["timestamp"][is_known] - intake.origin, outcome
    sleeps.word[row] = ends["word"][is_known]
    if len(refused := row[outcome == records.WaitOutcome.REFUSED]):
        sleeps = sleeps.take(np.delete(np.arange(len(sleeps)), refused))
    if sleeps.is_sampled.any():
        sleeps = _within_lives(intake, piece, _without_doubles(sleeps))
    sleeps = with_abandoned_ended(sleeps)
    # An end that was written late may lie before the cut.
    np.maximum(sleeps.end, sleeps.start, out=sleeps.end)
    return sleeps


def with_abandoned_ended(sleeps: Sleeps) -> Sleeps:
    """One that has no end is over when its sleeper's next begins. A timed one was left by longjmp.
    A sampled one was found just before an exec was noticed, and is then found anew."""
    is_found_anew = np.zeros(len(sleeps), bool)
    for rows in map(np.flatnonzero, (sleeps.is_sampled, ~sleeps.is_sampled)):
        is_left = (sleeps.outcome[rows[:-1]] == Outcome.OPEN) & (np.diff(sleeps.sleeper[rows]) == 0)
        left, following = rows[:-1][is_left], rows[1:][is_left]
        sleeps.end[left], sleeps.outcome[left] = sleeps.start[following], Outcome.INTERRUPTED
        is_found_anew[left] = sleeps.is_sampled[left] & (sleeps.end[left] <= sleeps.start[left])
    if is_found_anew.any():
        return sleeps.take(~(is_found_anew & sleeps.is_seen_first))
    return sleeps


def _without_doubles(sleeps: Sleeps) -> Sleeps:
    """The sampler passes over a thread that a hook is timing, but threads can share the mark."""
    timed = sleeps.take(~sleeps.is_sampled)
    around = Moments.of(channel=timed.sleeper, time=timed.began_at)
    hooked_end = lookup(timed.end, around.last_until(sleeps.sleeper, sleeps.seen_at))
    return sleeps.take(~sleeps.is_sampled | (hooked_end <= sleeps.seen_at))


def _within_lives(intake: Intake, piece: Slice, sleeps: Sleeps) -> Sleeps:
    """A sampled wait reaches half-way to the polls on either side, and its thread may not."""
    rows = np.flatnonzero(sleeps.is_sampled)
    thread = sleeps.thread[rows]
    sleeps.start[rows] = np.maximum(sleeps.start[rows], intake.identities.births.timestamp[thread])
    if piece.lives:
        sleeps.end[rows] = np.minimum(sleeps.end[rows], piece.lives.threads.end_time[thread])
    return sleeps


def _new_releases(intake: Intake, piece: Slice) -> Moments:
    raw = piece.records[records.Release]
    context = intake.identities.contexts(raw["context"])
    raw, context = raw[context != NONE], context[context != NONE]
    return Moments.of(
        channel=raw["channel"],
        time=raw["timestamp"] - intake.origin,
        thread=intake.identities.thread_of(context),
        context=context,
        stack=intake.stacks.rows(raw["stack"]),
    )


def _new_owners(intake: Intake, piece: Slice) -> Moments:
    raw = piece.records[records.Owner]
    time = raw["timestamp"] - intake.origin
    thread = intake.identities.threads_by_tid(raw["tid"], time)
    return Moments.of(channel=raw["channel"], time=time, thread=thread)
