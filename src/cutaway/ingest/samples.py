"""Turns the sampler's signals into samples, and the time that they miss into `[not sampled]`."""

from dataclasses import dataclass, replace

import numpy as np

from cutaway.ingest.clocks import Spans
from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.ingest.multiplexing import multiplexing_warnings, note_scaling, scaled, take_scales
from cutaway.ingest.stacks import marker_stack
from cutaway.model.columnar import (
    NONE,
    Array,
    Table,
    flag,
    number,
    order_of,
    reference,
    small_number,
    sum_by,
)
from cutaway.model.event_names import CLOCK_EVENTS
from cutaway.model.profile import Marker, ProfileData, Samples
from cutaway.spool import facts, records
from cutaway.spool.records import SampleFlag

# Threads with less CPU time have too few samples to be corrected one by one.
_SHORT_THREAD, _FEWEST_SAMPLES = 100_000_000, 10
_USUAL_TICK = 4_000_000
_MOST_DEVIATIONS = 2
_PERIODS_IN_A_PIECE = 10
_NOTICEABLE_SHARE, _NOTICEABLE_TIME = 0.02, 20_000_000
_STEPS = {SampleFlag.TWO_PERIODS: 2, SampleFlag.FOUR_PERIODS: 4, SampleFlag.SIXTEEN_PERIODS: 16}


@dataclass(frozen=True, eq=False)
class _Signals(Table):
    context: Array = reference("contexts")
    timestamp: Array = number()
    stack: Array = reference("stacks")
    cpu: Array = small_number()
    weight: Array = number()
    """Nanoseconds for a clock, and periods for any other event."""
    step: Array = small_number()
    """The periods from one signal to the next: more than one once the rate has stepped down."""
    event: Array = small_number()
    is_tick: Array = flag()
    is_held_up: Array = flag()
    """It came too late to tell where its time went."""


class SamplingIngest(MethodIngest):
    """What the methods that sample have in common."""

    reads_clocks = True

    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        period = intake.spool.header.settings.period
        self._periods = intake.session.events or {CLOCK_EVENTS[0]: period}
        self._is_clock = np.array([name in CLOCK_EVENTS for name in self._periods])

    def samples_of(self, piece: Slice) -> Samples:
        intake = self.intake
        new = _Signals.concatenate([self._from_outside(piece), self._from_agent(piece)])
        signals = intake.journal.with_carried("samples", new)
        if not piece.ending:
            waits = self._awaits_reading(signals)
            if cut := piece.cut:
                is_over = cut.is_over[intake.identities.thread_of(signals.context)]
                waits &= ~is_over & (signals.timestamp >= cut.begin)
            intake.journal.carry("samples", signals.take(waits))
            signals = signals.take(~waits)
        parts, scales = [], take_scales(intake, piece)
        for event, period in enumerate(self._periods.values()):
            own = signals.take(signals.event == event)
            if self._is_clock[event]:
                is_first = not self._is_clock[:event].any()
                samples = self._settle(own, period, piece.lives, is_counted=is_first)
                intake.journal.add("sampled_time", samples.time.sum())
            else:
                no_time = np.full(len(own), 0 if intake.session.run.period else NONE)
                samples = replace(_as_samples(own, no_time), samples=own.weight)
            if intake.session.events:
                counts, own_scales = samples.samples * period, scales.take(scales.event == event)
                samples.events[:] = scaled(counts, samples.cpu, samples.timestamp, own_scales)
                samples.event[:] = event
                note_scaling(intake, event, counts, samples.events)
            parts.append(samples.take(samples.samples != 0))
        return Samples.concatenate(parts)

    def _from_outside(self, piece: Slice) -> _Signals:
        intake, raw = self.intake, piece.records[records.OutsideSample]
        thread = intake.identities.threads_by_tid(raw["tid"], raw["timestamp"] - intake.origin)
        raw, thread = raw[thread != NONE], thread[thread != NONE]
        unit = np.where(self._is_clock, list(self._periods.values()), 1)
        return _Signals.of(
            context=intake.identities.own_context(thread),
            timestamp=raw["timestamp"] - intake.origin,
            stack=intake.stacks.rows(raw["stack"]),
            cpu=raw["cpu"],
            weight=raw["periods"] * unit[raw["event"]],
            step=np.ones(len(raw), np.int16),
            event=raw["event"],
        )

    def _from_agent(self, piece: Slice) -> _Signals:
        intake, raw = self.intake, piece.records[records.Sample]
        context = intake.identities.contexts(raw["context"])
        raw, context = raw[context != NONE], context[context != NONE]
        stack = intake.stacks.rows(raw["stack"])
        intake.stacks.count_samples(stack, raw["flags"] & SampleFlag.COLLECTING != 0)
        intake.journal.add("agent_samples", len(raw))
        intake.journal.add("tick_samples", np.count_nonzero(raw["flags"] & SampleFlag.TICK))
        step = np.select([raw["flags"] & flag != 0 for flag in _STEPS], list(_STEPS.values()), 1)
        longest = intake.journal.totals("longest_step", 1)
        longest[0] = step.max(initial=longest[0])
        return _Signals.of(
            context=context,
            timestamp=raw["timestamp"] - intake.origin,
            stack=stack,
            cpu=raw["cpu"],
            weight=raw["weight"],
            step=step,
            event=np.full(len(raw), self._is_clock.argmax()),
            is_tick=raw["flags"] & (SampleFlag.SYSTEM | SampleFlag.TICK) != 0,
            is_held_up=raw["flags"] & SampleFlag.HELD_UP != 0,
        )

    def _awaits_reading(self, signals: _Signals) -> Array:
        """A clock's samples are fitted to the readings around them, if another is to come."""
        intake, latest = self.intake, self.intake.clocks.latest
        gone = np.array([fact.thread for fact in intake.facts.of(facts.ThreadEnd)], np.int64)
        has_ended = latest.is_last | np.isin(intake.identities.births.id, gone)
        thread = intake.identities.thread_of(signals.context)
        result: Array = self._is_clock[signals.event] & ~has_ended[thread]
        result &= signals.timestamp > latest.timestamp[thread]
        return result

    def _settle(
        self, signals: _Signals, period: int, ending: Lives | None, is_counted: bool
    ) -> Samples:
        """Fits the weights to the clocks, and adds rows for time that has no sample."""
        intake, thread_of = self.intake, self.intake.identities.thread_of
        count, last_reading = intake.identities.thread_count, intake.clocks.latest.timestamp
        late, signals = signals.take(signals.is_held_up), signals.take(~signals.is_held_up)
        held_up = Spans.of(
            thread=thread_of(late.context),
            timestamp=np.maximum(late.timestamp - late.weight, 0),
            end_time=late.timestamp,
            time=late.weight,
        )
        spans, is_stopped = intake.clocks.spans()
        blocked, watched = spans.take(is_stopped), spans.take(~is_stopped)
        watched_time = sum_by(watched.thread, watched.time, count)
        is_clocked = signals.timestamp <= last_reading[thread_of(signals.context)]
        was_clocked = held_up.end_time <= last_reading[held_up.thread]
        held_up.time[was_clocked] = within_clock(
            held_up.thread[was_clocked],
            held_up.time[was_clocked],
            others=sum_by(thread_of(signals.context), signals.weight * is_clocked, count),
            clock=watched_time,
        )
        clocked = held_up.take(was_clocked)
        own_period = signals.step.astype(np.int64) * period
        time, unexplained = reconcile(
            thread_of(signals.context),
            signals.weight,
            is_tick=signals.is_tick,
            is_clocked=is_clocked,
            clock=np.maximum(watched_time - sum_by(clocked.thread, clocked.time, count), 0),
            period=int(own_period.max(initial=period)),
        )
        # A sample that carries the periods of skipped ones has seen only its own.
        observed = np.where(signals.is_tick, signals.weight, np.minimum(signals.weight, own_period))
        for name, amounts in {
            "estimated": time - np.minimum(observed, time),
            "signal_blocked": blocked.time,
            "signal_held_up": held_up.time,
            "unexplained": unexplained,
        }.items():
            intake.journal.add(f"unobserved.{name}", amounts.sum() * is_counted)

        watched.time[:] = watched.time * (unexplained / np.maximum(watched_time, 1))[watched.thread]
        unsampled = [blocked, held_up, watched, *([_unfollowed(ending)] if ending else [])]
        pieces = Spans.concatenate(unsampled).in_pieces(_PERIODS_IN_A_PIECE * period)
        parts = [_as_samples(signals, time), self._marked(pieces, Marker.NOT_SAMPLED)]
        parts += [self._marked(_starts(ending), Marker.START)] if ending else []
        samples = Samples.concatenate(parts)
        phase = rounding_phase(intake, "samples", samples.time, period)
        samples.samples[:] = whole_periods(
            samples.time, samples.stack, samples.context, period, phase
        )
        np.multiply(samples.samples, period, out=samples.time)
        return samples

    def _marked(self, spans: Spans, marker: Marker) -> Samples:
        return Samples.of(
            timestamp=(spans.timestamp + spans.end_time) // 2,
            context=self.intake.identities.own_context(spans.thread),
            stack=np.full(len(spans), marker_stack(marker)),
            time=spans.time,
        )

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        """Names the causes that the recording proves. The self-check gives the amount."""
        count, session = self.intake.journal.count, self.intake.session
        causes = {
            "A thread blocked SIGURG, which the program handles and the sampler needs, so what it "
            f"did meanwhile is {Marker.NOT_SAMPLED}.": count("unobserved.signal_blocked"),
            "A signal handler or a signal mask held the sampler's signal back, so what ran "
            f"meanwhile is {Marker.NOT_SAMPLED}.": count("unobserved.signal_held_up"),
            "This user may not sample the kernel from outside, so system time is "
            f"{Marker.NOT_SAMPLED}; that takes CAP_PERFMON, or kernel.perf_event_paranoid=1.": (
                count("unobserved.unexplained") if session.lacks_system_time else 0
            ),
        }
        noticeable = max(ending.cpu_time * _NOTICEABLE_SHARE, _NOTICEABLE_TIME)
        warnings = [cause for cause, time in causes.items() if time > noticeable]
        warnings += multiplexing_warnings(self.intake)
        period, step = self.intake.spool.header.settings.period, count("longest_step")
        if period < _USUAL_TICK and count("tick_samples") > count("agent_samples") / 10:
            warnings.append(
                "Perf events were denied or used up, so samples were taken at the kernel's tick "
                "and each counts for several periods; `cutaway doctor` tells how to get the full "
                "rate."
            )
        run = replace(
            profile.run,
            longest_period=period * step if step > 1 else None,
            estimated_cpu_time=count("unobserved.estimated"),
            warnings=profile.run.warnings + warnings,
        )
        return replace(profile, run=run)


def _as_samples(signals: _Signals, time: Array) -> Samples:
    return Samples.of(
        timestamp=signals.timestamp,
        context=signals.context,
        stack=signals.stack,
        cpu=signals.cpu,
        time=time,
    )


def _unfollowed(ending: Lives) -> Spans:
    processes, first_thread = np.unique(ending.threads.process, return_index=True)
    return Spans.of(
        thread=first_thread,
        timestamp=ending.processes.begin_time[processes],
        end_time=ending.processes.end_time[processes],
        time=ending.unfollowed_time[processes],
    )


def _starts(ending: Lives) -> Spans:
    begin = ending.threads.begin_time
    return Spans.of(
        thread=np.arange(len(begin)), timestamp=begin, end_time=begin, time=ending.start_cost
    )


def within_clock(thread: Array, weight: Array, *, others: Array, clock: Array) -> Array:
    """On a busy machine, ticks can add up to more than a thread's clock. These then give up the
    same share as its other samples, whose sum is `others`."""
    claimed = sum_by(thread, weight, len(clock)) + others
    result: Array = (weight * np.minimum(clock / np.maximum(claimed, 1), 1)[thread]).astype(
        np.int64
    )
    return result


def reconcile(
    thread: Array,
    weight: Array,
    *,
    is_tick: Array,
    is_clocked: Array,
    clock: Array,
    period: int = 0,
) -> tuple[Array, Array]:
    """Fit samples to each thread's CPU clock. Also returns the time that no sample stands for.

    Perf samples are dense and exact, and never grow. The kernel's ticks are sparse, so they may
    grow into what is left of the clock, but only as far as chance explains. Samples after the last
    clock reading keep their weight.
    """
    count = len(clock)
    group = np.where(clock < max(_SHORT_THREAD, _FEWEST_SAMPLES * period), count, np.arange(count))
    dense_of, ticks_of = (
        sum_by(thread, np.where(is_clocked & chosen, weight, 0), count)
        for chosen in (~is_tick, is_tick)
    )
    tick_count_of = np.bincount(thread[is_tick & is_clocked], minlength=count)
    dense, ticks, tick_count, total = (
        sum_by(group, amount, count + 1).astype(float)
        for amount in (dense_of, ticks_of, tick_count_of, clock)
    )

    chance = np.minimum(_MOST_DEVIATIONS * np.sqrt(tick_count) * max(_USUAL_TICK, period), ticks)
    fitted_ticks = np.clip(total - dense, 0, ticks + chance)
    tick_scale = fitted_ticks / np.maximum(ticks, 1)
    # Perf events also count what a hypervisor takes, which the clock leaves out.
    dense_scale = np.minimum(total / np.maximum(dense, 1), 1)
    gap = np.maximum(total - dense - fitted_ticks, 0)
    deficit = np.maximum(clock - dense_of - ticks_of * tick_scale[group], 0)
    unsampled = deficit * (gap / np.maximum(sum_by(group, deficit, count + 1), 1))[group]

    factor = dense_scale[group][thread]
    factor[is_tick] = tick_scale[group][thread[is_tick]]
    factor[~is_clocked] = 1
    return (weight * factor).astype(np.int64), unsampled.astype(np.int64)


def rounding_phase(intake: Intake, name: str, time: Array, period: int) -> int:
    """What earlier slices have rounded away. A slice may hold less than half a period."""
    earlier = intake.journal.totals(f"rounding.{name}", 1)
    phase = int(earlier[0])
    earlier[0] = (phase + int(time.sum()) + period // 2) % period - period // 2
    return phase


def whole_periods(time: Array, stack: Array, thread: Array, period: int, phase: int = 0) -> Array:
    """Round times to whole samples, carrying each remainder on, so that no sum is off by more than
    one for a thread, nor for a stack on it."""
    order = order_of(thread, stack)
    running = (np.cumsum(time[order]) + phase + period // 2) // period
    running[1:] -= running[:-1]
    periods = np.empty(len(time), np.int64)
    periods[order] = running
    return periods
