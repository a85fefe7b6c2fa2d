"""Turns the sampler's signals into samples, and the time that they miss into `[not sampled]`."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.clocks import Spans, spans_between
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import NONE, Array, order_of, sum_by
from cutaway.model.profile import Marker, Samples
from cutaway.model.spool import CLOCK_EVENTS, Session

_SAMPLE_SYSTEM, _SAMPLE_TICK, _SAMPLE_HELD_UP = 1, 2, 8
# Threads with less CPU time have too few samples to be corrected one by one.
_SHORT_THREAD = 100_000_000
_USUAL_TICK = 4_000_000
_MOST_DEVIATIONS = 2
_PERIODS_IN_A_PIECE = 10

Columns = dict[str, Array]


@dataclass
class Unobserved:
    """CPU time that no sample saw."""

    estimated: int = 0
    """Added to samples. The rest stands as `[not sampled]`."""
    signal_blocked: int = 0
    signal_held_up: int = 0
    unexplained: int = 0


def read_samples(
    spool: Spool, session: Session, tasks: Tasks, stacks: NamedStacks
) -> tuple[Samples, Unobserved]:
    """Takes the samples out of the spool. Columns are replaced one at a time, here and below,
    since ten million samples may exist only about twice over."""
    origin, parts, unobserved = session.monotonic_start, [], Unobserved()
    records, thread = tasks.of_outside(spool.take(Record.EVENT), origin)
    for index, (name, period) in enumerate(
        session.events.items() or [(CLOCK_EVENTS[0], spool.settings.period)]
    ):
        is_its = records["flags"] == index
        columns = _columns(records[is_its], thread[is_its], stacks, origin)
        if name not in CLOCK_EVENTS:
            columns["samples"] = columns.pop("weight")
            columns["time"] = np.full(is_its.sum(), 0 if session.run.period else NONE)
        elif is_its.any():
            columns["weight"] *= period
            is_tick = np.zeros(is_its.sum(), bool)
            unobserved = _settle(columns, is_tick, Spans.of(), tasks, stacks, period)
        else:
            columns, is_tick, held_up = _from_agent(
                spool.take(Record.SAMPLE), tasks, stacks, origin
            )
            unobserved = _settle(columns, is_tick, held_up, tasks, stacks, period)
        if session.events:
            columns["events"] = columns["samples"] * period
            columns["event"] = np.full(len(columns["events"]), index, np.int32)
        parts.append(columns)
    columns = {name: np.concatenate([each.pop(name) for each in parts]) for name in list(parts[0])}
    rows = np.argsort(columns["timestamp"], kind="stable")
    rows = rows[(columns["samples"] != 0)[rows]]
    return Samples.of(**{name: columns.pop(name)[rows] for name in list(columns)}), unobserved


def _columns(records: Array, thread: Array, stacks: NamedStacks, origin: int) -> Columns:
    return {
        "stack": stacks.find(records["stack"]),
        "timestamp": records["timestamp"] - origin,
        "thread": thread.astype(np.int32, copy=False),
        "cpu": records["cpu"].copy(),
        "weight": records["weight"].copy(),
    }


def _from_agent(
    records: Array, tasks: Tasks, stacks: NamedStacks, origin: int
) -> tuple[Columns, Array, Spans]:
    """Also tells which came from the kernel's tick, and sets aside those that came too late to
    tell where their time went."""
    thread = index_of(tasks.thread_ids, records["thread"]).astype(np.int32)
    is_held_up = (records["flags"] & _SAMPLE_HELD_UP != 0) & (thread != NONE)
    end, weight = records["timestamp"][is_held_up] - origin, records["weight"][is_held_up]
    held_up = Spans.of(
        thread=thread[is_held_up], timestamp=np.maximum(end - weight, 0), end_time=end, time=weight
    )
    if not (is_kept := (thread != NONE) & ~is_held_up).all():
        records, thread = records[is_kept], thread[is_kept]
    is_tick = records["flags"] & (_SAMPLE_SYSTEM | _SAMPLE_TICK) != 0
    return _columns(records, thread, stacks, origin), is_tick, held_up


def _settle(
    columns: Columns, is_tick: Array, held_up: Spans, tasks: Tasks, stacks: NamedStacks, period: int
) -> Unobserved:
    """Replaces the weights by samples and time, and adds rows for time that has no sample."""
    threads = tasks.threads
    spans, is_stopped = spans_between(tasks.readings)
    blocked, watched = spans.take(is_stopped), spans.take(~is_stopped)
    watched_time = sum_by(watched.thread, watched.time, len(threads))
    clocked = held_up.take(held_up.end_time <= tasks.last_clock_at[held_up.thread])
    weight = columns.pop("weight")
    columns["time"], unexplained = reconcile(
        columns["thread"],
        weight,
        is_tick=is_tick,
        is_clocked=columns["timestamp"] <= tasks.last_clock_at[columns["thread"]],
        clock=np.maximum(watched_time - sum_by(clocked.thread, clocked.time, len(threads)), 0),
    )
    # A sample that carries the periods of skipped ones has seen only its own.
    np.minimum(weight, period, out=weight, where=~is_tick)
    estimated = int(columns["time"].sum() - np.minimum(weight, columns["time"], out=weight).sum())
    del weight

    watched.time[:] = watched.time * (unexplained / np.maximum(watched_time, 1))[watched.thread]
    processes, first_thread = np.unique(threads.process, return_index=True)
    unfollowed = Spans.of(
        thread=first_thread,
        timestamp=tasks.processes.begin_time[processes],
        end_time=tasks.processes.end_time[processes],
        time=tasks.unfollowed_time[processes],
    )
    unsampled = Spans.concatenate([blocked, held_up, watched, unfollowed]).in_pieces(
        _PERIODS_IN_A_PIECE * period
    )
    markers = [stacks.of_marker[Marker.START], stacks.of_marker[Marker.NOT_SAMPLED]]
    for name, more in {
        "timestamp": np.append(threads.begin_time, (unsampled.timestamp + unsampled.end_time) // 2),
        "thread": np.append(np.arange(len(threads)), unsampled.thread),
        "stack": np.repeat(markers, [len(threads), len(unsampled)]),
        "cpu": np.full(len(threads) + len(unsampled), NONE),
        "time": np.append(tasks.start_cost, unsampled.time),
    }.items():
        columns[name] = np.append(columns[name], more.astype(columns[name].dtype))
    columns["samples"] = whole_periods(columns["time"], columns["stack"], columns["thread"], period)
    np.multiply(columns["samples"], period, out=columns["time"])
    return Unobserved(
        estimated, int(blocked.time.sum()), int(held_up.time.sum()), int(unexplained.sum())
    )


def reconcile(
    thread: Array, weight: Array, *, is_tick: Array, is_clocked: Array, clock: Array
) -> tuple[Array, Array]:
    """Fit samples to each thread's CPU clock. Also returns the time that no sample stands for.

    Perf samples are dense and exact, and never grow. The kernel's ticks are sparse, so they may
    grow into what is left of the clock, but only as far as chance explains. Samples after the last
    clock reading keep their weight.
    """
    count = len(clock)
    group = np.where(clock < _SHORT_THREAD, count, np.arange(count))
    dense_of, ticks_of = (
        sum_by(thread, np.where(is_clocked & chosen, weight, 0), count)
        for chosen in (~is_tick, is_tick)
    )
    tick_count_of = np.bincount(thread[is_tick & is_clocked], minlength=count)
    dense, ticks, tick_count, total = (
        sum_by(group, amount, count + 1).astype(float)
        for amount in (dense_of, ticks_of, tick_count_of, clock)
    )

    chance = np.minimum(_MOST_DEVIATIONS * np.sqrt(tick_count) * _USUAL_TICK, ticks)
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


def whole_periods(time: Array, stack: Array, thread: Array, period: int) -> Array:
    """Round times to whole samples, carrying each remainder on, so that no sum is off by more than
    one for a thread, nor for a stack on it."""
    order = order_of(thread, stack)
    running = (np.cumsum(time[order]) + period // 2) // period
    running[1:] -= running[:-1]
    periods = np.empty(len(time), np.int64)
    periods[order] = running
    return periods
