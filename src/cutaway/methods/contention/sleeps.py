"""A slice's sleeps, releases and owners, with what earlier slices could not settle."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Intake, Slice
from cutaway.ingest.moments import Moments
from cutaway.model.columnar import NONE, Array, Table, flag, lookup, number, small_number
from cutaway.model.profile import Outcome
from cutaway.spool import records

# A sleep that follows another so soon may belong to the same acquisition.
_LONGEST_BREAK = 1_000_000_000
_MOST_CARRIED_RELEASES = 50_000


@dataclass(frozen=True, eq=False)
class Sleeps(Table):
    """One acquisition may take several. They are in order of sleeper and time."""

    context: Array = small_number()
    thread: Array = small_number()
    sleeper: Array = number()
    """The thread, or a far larger number for a task."""
    began_at: Array = number()
    start: Array = number()
    """Later than `began_at` for the rest of a sleep that was cut at a slice's end."""
    end: Array = number()
    stack: Array = small_number()
    channel: Array = number()
    key: Array = number()
    primitive: Array = small_number()
    outcome: Array = small_number()
    continues: Array = flag()
    is_rest: Array = flag()


@dataclass
class Evidence:
    sleeps: Sleeps
    """Those that can be settled now."""
    all_sleeps: Sleeps
    releases: Moments
    owners: Moments


def gather(intake: Intake, piece: Slice) -> Evidence:
    journal = intake.journal
    sleeps = _with_ends(intake, piece, journal.with_carried("sleeps", _new_sleeps(intake, piece)))
    releases = journal.with_carried("releases", _new_releases(intake, piece)).in_order()
    owners = journal.with_carried("owners", _new_owners(intake, piece)).in_order()
    if piece.ending:
        return Evidence(sleeps, sleeps, releases, owners)

    # A thread waits for the GIL between the sleeps of another acquisition.
    is_gil, is_held = sleeps.primitive == records.Primitive.GIL, np.zeros(len(sleeps), bool)
    for rows in (np.flatnonzero(is_gil), np.flatnonzero(~is_gil)):
        is_held[rows] = _may_go_on(sleeps, rows, piece.horizon)
    held = sleeps.take(is_held)
    # One sleep can outlast any number of releases, which cannot all be carried along.
    release_count = releases.position(held.channel, held.end, True)
    release_count -= releases.position(held.channel, held.start, False)
    too_long = held.take((release_count > _MOST_CARRIED_RELEASES) & (held.outcome == Outcome.OPEN))
    is_cut = np.isin(held.sleeper, too_long.sleeper) & np.isin(held.key, too_long.key)
    rests = held.take(is_cut & (held.outcome == Outcome.OPEN))
    rests.start[:], rests.is_rest[:] = piece.horizon, True
    is_held[np.flatnonzero(is_held)[is_cut]] = False
    held = Sleeps.concatenate([held.take(~is_cut), rests])
    journal.carry("sleeps", held)
    starts = Moments.of(channel=held.channel, time=held.start).in_order()
    for name, moments in (("releases", releases), ("owners", owners)):
        moments = moments.take(np.isin(moments.channel, held.channel))
        journal.carry(name, moments.take(starts.last_until(moments.channel, moments.time) != NONE))
    ready = sleeps.take(~is_held)
    ready.outcome[ready.outcome == Outcome.OPEN] = Outcome.INTERRUPTED
    return Evidence(ready, sleeps, releases, owners)


def _may_go_on(sleeps: Sleeps, rows: Array, horizon: int) -> Array:
    """Of these rows, those of each sleeper's last acquisition, unless that is long over."""
    sleeper = sleeps.sleeper[rows]
    is_last = np.diff(sleeper, append=NONE) != 0
    begins = ~sleeps.continues[rows] | (np.diff(sleeper, prepend=NONE) != 0)
    acquisition = np.cumsum(begins) - 1
    is_held = np.zeros(len(rows), bool)
    is_held[acquisition[is_last & (sleeps.end[rows] > horizon - _LONGEST_BREAK)]] = True
    result: Array = is_held[acquisition]
    return result


def _new_sleeps(intake: Intake, piece: Slice) -> Sleeps:
    begun, objects = piece.records[records.Wait], piece.records[records.WaitObject]
    context, start = (
        intake.identities.contexts(begun["context"]),
        begun["timestamp"] - intake.origin,
    )
    is_ours = context != NONE
    thread = intake.identities.thread_of(context)
    return Sleeps.of(
        context=context[is_ours],
        thread=thread[is_ours],
        sleeper=np.where(objects["task"], objects["task"], thread)[is_ours],
        began_at=start[is_ours],
        start=start[is_ours],
        stack=intake.stacks.rows(begun["stack"][is_ours]),
        channel=begun["channel"][is_ours],
        key=objects["resource"][is_ours],
        primitive=begun["primitive"][is_ours],
        outcome=np.full(is_ours.sum(), Outcome.OPEN),
        continues=objects["continues"][is_ours],
    )


def _with_ends(intake: Intake, piece: Slice, sleeps: Sleeps) -> Sleeps:
    """In order. One that is still open ends with its thread, or for now with the slice."""
    sleeps, ends = (
        sleeps.take(np.lexsort((sleeps.began_at, sleeps.sleeper))),
        piece.records[records.WaitEnd],
    )
    thread = intake.identities.thread_of(intake.identities.contexts(ends["context"]))
    began_at = ends["began_at"] - intake.origin
    sleeper = np.where(ends["task"], ends["task"], thread)
    row = Moments.of(channel=sleeps.sleeper, time=sleeps.began_at).last_until(sleeper, began_at)
    is_known = (row != NONE) & (lookup(sleeps.began_at, row) == began_at)
    row, outcome = row[is_known], ends["outcome"][is_known]
    is_open = sleeps.outcome == Outcome.OPEN
    sleeps.end[is_open] = (
        piece.ending.threads.end_time[sleeps.thread[is_open]] if piece.ending else piece.horizon
    )
    sleeps.end[row], sleeps.outcome[row] = ends["timestamp"][is_known] - intake.origin, outcome
    if len(refused := row[outcome == records.WaitOutcome.REFUSED]):
        sleeps = sleeps.take(np.delete(np.arange(len(sleeps)), refused))
    # A wait that was left by longjmp has no end, but is over when the next begins.
    left = np.flatnonzero((sleeps.outcome[:-1] == Outcome.OPEN) & (np.diff(sleeps.sleeper) == 0))
    sleeps.end[left], sleeps.outcome[left] = sleeps.start[left + 1], Outcome.INTERRUPTED
    # An end that was written late may lie before the cut.
    np.maximum(sleeps.end, sleeps.start, out=sleeps.end)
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
