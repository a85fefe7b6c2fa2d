"""Turns the sampler's signals into samples whose total is the kernel's own figure."""

import numpy as np

from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.model.profile import Marker, Samples
from cutaway.model.spool import CLOCK_EVENTS, Session
from cutaway.model.table import NONE, Array, order_of, sum_by

_SAMPLE_SYSTEM = 1
# Threads with less CPU time have too few samples to be corrected one by one.
_SHORT_THREAD = 100_000_000
_MOST_SYSTEM_STRETCH = 2.0
_MOST_SPREAD = 0.15


def read_samples(spool: Spool, session: Session, tasks: Tasks, stacks: NamedStacks) -> Samples:
    origin, parts = session.monotonic_start, [Samples.of()]
    records, thread = tasks.of_outside(spool.bulk[Record.EVENT], origin)
    for index, (name, period) in enumerate(
        session.events.items() or [(CLOCK_EVENTS[0], spool.header.period)]
    ):
        own, own_thread = records[records["flags"] == index], thread[records["flags"] == index]
        if name not in CLOCK_EVENTS:
            samples = Samples.of(
                timestamp=own["timestamp"] - origin,
                thread=own_thread,
                stack=stacks.find(own["stack"]),
                cpu=own["cpu"],
                samples=own["weight"],
                time=np.full(len(own), 0 if session.run.period else NONE),
            )
        elif len(own):
            own["weight"] *= period
            own["flags"] = 0
            samples = _of_clock(own, own_thread, tasks, stacks, origin, period)
        else:
            inside = spool.bulk[Record.SAMPLE]
            samples = _of_clock(
                inside, index_of(tasks.thread_ids, inside["thread"]), tasks, stacks, origin, period
            )
        if session.events:
            samples.event[:], samples.events[:] = index, samples.samples * period
        parts.append(samples)
    samples = Samples.concatenate(parts)
    return samples.take(np.argsort(samples.timestamp, kind="stable"))


def _of_clock(
    records: Array, thread: Array, tasks: Tasks, stacks: NamedStacks, origin: int, period: int
) -> Samples:
    if np.any(thread == NONE):
        records, thread = records[thread != NONE], thread[thread != NONE]
    timestamp = records["timestamp"] - origin
    weight, unsampled = reconcile(
        thread,
        records["weight"],
        is_system=records["flags"] & _SAMPLE_SYSTEM != 0,
        is_clocked=timestamp <= tasks.last_clock_at[thread],
        clock=tasks.last_clock - tasks.clock_at_start,
    )
    threads = tasks.threads
    processes, first_thread = np.unique(threads.process, return_index=True)
    unsampled[first_thread] += tasks.unfollowed_time[processes]
    everyone = np.arange(len(threads))
    parts = [
        Samples.of(
            timestamp=timestamp,
            thread=thread,
            stack=stacks.find(records["stack"]),
            cpu=records["cpu"],
            time=weight,
        ),
        *(
            Samples.of(
                timestamp=when,
                thread=everyone,
                stack=np.full(len(threads), stacks.of_marker[marker]),
                time=time,
            )
            for marker, when, time in (
                (Marker.START, threads.begin_time, tasks.start_cost),
                (Marker.NOT_SAMPLED, tasks.last_clock_at, unsampled),
            )
        ),
    ]
    samples = Samples.concatenate(parts)
    samples.samples[:] = whole_periods(samples.time, samples.stack, samples.thread, period)
    np.multiply(samples.samples, period, out=samples.time)
    return samples.take(np.flatnonzero(samples.samples))


def reconcile(
    thread: Array, weight: Array, *, is_system: Array, is_clocked: Array, clock: Array
) -> tuple[Array, Array]:
    """Scale samples to each thread's CPU clock. Also returns the time that no sample stands for.

    User samples are dense and exact, so what they leave of the clock is system time, and the
    sparse ticks say only where it went. Samples after the last clock reading keep their weight.
    """
    count = len(clock)
    group = np.where(clock < _SHORT_THREAD, count, np.arange(count))
    user_of, system_of = (
        sum_by(thread, np.where(is_clocked & chosen, weight, 0), count)
        for chosen in (~is_system, is_system)
    )
    user, system, total = (
        sum_by(group, time, count + 1).astype(float) for time in (user_of, system_of, clock)
    )

    system_scale = np.clip((total - user) / np.maximum(system, 1), 0, _MOST_SYSTEM_STRETCH)
    explained = user + system * system_scale
    # A small gap is noise. A large one is time in which the thread could not be sampled, and
    # spreading it would put it where it was not.
    is_spread = explained >= total * (1 - _MOST_SPREAD)
    scale = np.where(is_spread, total / np.maximum(explained, 1), 1)
    deficit = np.maximum(clock - user_of - system_of * system_scale[group], 0)
    gap = np.where(is_spread, 0, total - explained)
    unsampled = deficit * (gap / np.maximum(sum_by(group, deficit, count + 1), 1))[group]

    factor = scale[group][thread] * np.where(is_system, system_scale[group][thread], 1)
    return np.where(is_clocked, weight * factor, weight).astype(np.int64), unsampled.astype(
        np.int64
    )


def whole_periods(time: Array, stack: Array, thread: Array, period: int) -> Array:
    """Round times to whole samples, carrying each remainder on, so that no sum is off by more than
    one for a thread, nor for a stack on it."""
    order = order_of(thread, stack)
    periods = np.empty(len(time), np.int64)
    periods[order] = np.diff((np.cumsum(time[order]) + period // 2) // period, prepend=0)
    return periods
