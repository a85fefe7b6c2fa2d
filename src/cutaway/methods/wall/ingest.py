"""CPU samples and polls of blocked threads, as states that add up to each thread's life."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Slice
from cutaway.ingest.moments import Moments
from cutaway.ingest.samples import SamplingIngest, rounding_phase, whole_periods
from cutaway.ingest.stacks import marker_stack
from cutaway.methods.wall.awaits import awaits_of
from cutaway.model.columnar import (
    NONE,
    Array,
    Table,
    distinct,
    max_by,
    number,
    reference,
    sum_by,
)
from cutaway.model.methods import State
from cutaway.model.profile import Marker, Samples, Stalls, States
from cutaway.spool import records

_MOST_STRETCH = 1.25
_SHORTEST_STALL = 10_000_000
_FRESH_SAMPLE = 20_000_000


@dataclass(frozen=True, eq=False)
class _Polls(Table):
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    end_time: Array = number()
    length: Array = number()
    state: Array = number()
    stack: Array = reference("stacks", optional=True)
    """NONE for wherever the thread was last sampled."""


@dataclass(frozen=True, eq=False)
class _LastSamples(Table):
    time: Array = number()
    context: Array = reference("contexts")
    stack: Array = reference("stacks")


@dataclass(frozen=True, eq=False)
class _Turns(Table):
    thread: Array = reference("threads")
    turn: Array = number()
    timestamp: Array = number()
    end_time: Array = number()


class Ingest(SamplingIngest):
    def take(self, piece: Slice) -> dict[str, Table]:
        running = self.samples_of(piece)
        on_cpu = States.of(
            timestamp=running.timestamp,
            end_time=running.timestamp,
            context=running.context,
            stack=running.stack,
            cpu=running.cpu,
            samples=running.samples,
            time=running.time,
            state=np.full(len(running), State.RUNNING),
        )
        states = States.concatenate(
            [self._off_cpu(piece, running), on_cpu, awaits_of(self.intake, piece)]
        )
        return {"states": states, "stalls": self._stalls(piece)}

    def _off_cpu(self, piece: Slice, running: Samples) -> States:
        """The kernel knows exactly how long each thread ran and was runnable. Polls say only where
        the rest went, and are scaled to fill it: up to each thread's last clock reading, until its
        end is known."""
        intake, identities = self.intake, self.intake.identities
        count, polls = identities.thread_count, self._polls(piece, running)
        accounted = intake.for_each_thread("wall.accounted")
        accounted += sum_by(identities.thread_of(running.context), running.time, count)
        if piece.lives:
            begin, end = piece.lives.threads.begin_time, piece.lives.threads.end_time
        else:
            begin, end = identities.births.timestamp, intake.clocks.latest.timestamp
        rest, period = np.maximum(end - begin - accounted, 0), intake.spool.header.settings.period
        time, is_runnable = polls.length.copy(), polls.state == State.RUNNABLE
        for kind, most in ((is_runnable, 1), (~is_runnable, _MOST_STRETCH)):
            thread, length = polls.thread[kind], polls.length[kind]
            scale = np.minimum(rest / np.maximum(sum_by(thread, length, count), 1), most)
            # Polls miss only the edges of a wait, and by more when they have many threads to visit.
            time[kind] = np.minimum(length * scale[thread], length + period * count)
            rest -= sum_by(thread, time[kind], count)
        states = States.of(
            timestamp=np.maximum(polls.end_time - polls.length, 0),
            end_time=polls.end_time,
            context=polls.context,
            stack=polls.stack,
            time=time,
            state=polls.state,
        )
        if piece.cut:
            rest = np.where(piece.cut.is_over, rest, np.maximum(rest - intake.longest_lag, 0))
        if piece.lives:
            # Taken by a hypervisor, or in a thread that was gone before it was polled.
            unpolled = States.of(
                timestamp=begin,
                end_time=end,
                context=identities.own_context(np.arange(count)),
                stack=np.full(count, marker_stack(Marker.NOT_SAMPLED)),
                time=rest,
                state=np.full(count, State.RUNNABLE),
            )
            states = States.concatenate([states, unpolled])
        kind_of_row = states.stack.astype(np.int64) * len(State) + states.state
        phase = rounding_phase(intake, "states", states.time, period)
        states.samples[:] = whole_periods(states.time, kind_of_row, states.context, period, phase)
        np.multiply(states.samples, period, out=states.time)
        accounted += sum_by(identities.thread_of(states.context), states.time, count)
        return states.take(states.samples > 0)

    def _polls(self, piece: Slice, running: Samples) -> _Polls:
        intake, raw = self.intake, piece.records[records.OffCpu]
        context = intake.identities.contexts_of_polls(raw)
        # A program that records itself is polled from just before the start.
        is_kept = (context != NONE) & (raw["timestamp"] > intake.origin)
        raw, context = raw[is_kept], context[is_kept]
        was_preempted = (raw["state"] == State.RUNNABLE) & (raw["stack"] == 0)
        new = _Polls.of(
            thread=intake.identities.thread_of(context),
            context=context,
            end_time=raw["timestamp"] - intake.origin,
            length=np.minimum(raw["length"].astype(np.int64), raw["timestamp"] - intake.origin),
            state=raw["state"],
            stack=np.where(was_preempted, NONE, intake.stacks.rows(raw["stack"])),
        )
        polls = intake.journal.with_carried("wall.polls", new)
        if not piece.lives:
            is_later = polls.end_time > intake.clocks.latest.timestamp[polls.thread]
            intake.journal.carry("wall.polls", polls.take(is_later))
            polls = polls.take(~is_later)

        sampled = self._with_last_samples(piece, running)
        preempted = np.flatnonzero(polls.stack == NONE)
        latest = sampled.last_until(polls.thread[preempted], polls.end_time[preempted])
        polls.stack[preempted] = marker_stack(Marker.NOT_SAMPLED)
        preempted, latest = preempted[latest != NONE], latest[latest != NONE]
        # At a low rate the last sample is often of an earlier span. Its stack is as good a guess
        # as any if that had the same name, but the time is the later span's.
        own, earlier = (
            self._span_of(each) for each in (polls.context[preempted], sampled.context[latest])
        )
        names = np.append(intake.spans.values["name"].astype(np.int64), NONE)
        is_fresh = polls.end_time[preempted] - sampled.time[latest] < _FRESH_SAMPLE
        is_same, is_alike = is_fresh | (own == earlier), is_fresh | (names[own] == names[earlier])
        polls.stack[preempted[is_alike]] = sampled.stack[latest[is_alike]]
        polls.context[preempted[is_same]] = sampled.context[latest[is_same]]
        return polls

    def _span_of(self, context: Array) -> Array:
        told = self.intake.identities.context_rows.values[context]
        return np.where(told["has_single_span"], self.intake.spans.find(told["span"]), NONE)

    def _with_last_samples(self, piece: Slice, running: Samples) -> Moments:
        """By thread, with each one's last from earlier slices."""
        journal, thread_of = self.intake.journal, self.intake.identities.thread_of
        new = _LastSamples.of(time=running.timestamp, context=running.context, stack=running.stack)
        known = journal.with_carried("wall.sampled", new)
        sampled = Moments.of(channel=thread_of(known.context), **known.columns()).in_order()
        last = sampled.take(np.diff(sampled.channel, append=NONE) != 0)
        last = last.take(~piece.cut.is_over[last.channel]) if piece.cut else last
        journal.carry(
            "wall.sampled", _LastSamples.of(time=last.time, context=last.context, stack=last.stack)
        )
        return sampled

    def _stalls(self, piece: Slice) -> Stalls:
        intake, raw = self.intake, piece.records[records.LoopTurn]
        time = raw["timestamp"] - intake.origin
        thread = intake.identities.threads_by_tid(raw["tid"], time)
        new = _Turns.of(thread=thread, turn=raw["turn"], timestamp=time, end_time=time)
        seen = intake.journal.with_carried("wall.turns", new.take(thread != NONE))
        first, turn = distinct(seen.thread, seen.turn)
        turns = seen.take(first)
        np.minimum.at(turns.timestamp, turn, seen.timestamp)
        np.maximum.at(turns.end_time, turn, seen.end_time)
        if not piece.ending:
            last_seen = max_by(turns.thread, turns.end_time, intake.identities.thread_count)
            may_go_on = turns.end_time == last_seen[turns.thread]
            if piece.cut:
                may_go_on &= ~piece.cut.is_over[turns.thread]
                may_go_on &= turns.end_time > piece.horizon - intake.longest_lag
            intake.journal.carry("wall.turns", turns.take(may_go_on))
            # Each slice tells of a stall that goes on. A store knows it again by its beginning.
            turns = turns.take(turns.end_time > piece.cut.begin if piece.cut else ~may_go_on)
        turns = turns.take(turns.end_time - turns.timestamp >= _SHORTEST_STALL)
        return Stalls.of(timestamp=turns.timestamp, end_time=turns.end_time, thread=turns.thread)
