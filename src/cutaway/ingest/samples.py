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

Columns = dict[str, Array]


def read_samples(spool: Spool, session: Session, tasks: Tasks, stacks: NamedStacks) -> Samples:
    """Takes the samples out of the spool. Columns are replaced one at a time, here and below,
    since ten million samples may exist only about twice over."""
    origin, parts = session.monotonic_start, []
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
            _settle(columns, np.zeros(is_its.sum(), bool), tasks, stacks, period)
        else:
            columns, is_system = _from_agent(spool.take(Record.SAMPLE), tasks, stacks, origin)
            _settle(columns, is_system, tasks, stacks, period)
        if session.events:
            columns["events"] = columns["samples"] * period
            columns["event"] = np.full(len(columns["events"]), index, np.int32)
        parts.append(columns)
    columns = {name: np.concatenate([each.pop(name) for each in parts]) for name in list(parts[0])}
    rows = np.argsort(columns["timestamp"], kind="stable")
    rows = rows[(columns["samples"] != 0)[rows]]
    return Samples.of(**{name: columns.pop(name)[rows] for name in list(columns)})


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
) -> tuple[Columns, Array]:
    """Also tells which are of system time."""
    thread = index_of(tasks.thread_ids, records["thread"]).astype(np.int32)
    if np.any(thread == NONE):
        records, thread = records[thread != NONE], thread[thread != NONE]
    return _columns(records, thread, stacks, origin), records["flags"] & _SAMPLE_SYSTEM != 0


def _settle(
    columns: Columns, is_system: Array, tasks: Tasks, stacks: NamedStacks, period: int
) -> None:
    """Replaces the weights by samples and time, and adds rows for time that has no sample."""
    columns["time"], unsampled = reconcile(
        columns["thread"],
        columns.pop("weight"),
        is_system=is_system,
        is_clocked=columns["timestamp"] <= tasks.last_clock_at[columns["thread"]],
        clock=tasks.last_clock - tasks.clock_at_start,
    )
    threads = tasks.threads
    processes, first_thread = np.unique(threads.process, return_index=True)
    unsampled[first_thread] += tasks.unfollowed_time[processes]
    markers = [stacks.of_marker[Marker.START], stacks.of_marker[Marker.NOT_SAMPLED]]
    for name, more in {
        "timestamp": np.append(threads.begin_time, tasks.last_clock_at),
        "thread": np.tile(np.arange(len(threads)), 2),
        "stack": np.repeat(markers, len(threads)),
        "cpu": np.full(2 * len(threads), NONE),
        "time": np.append(tasks.start_cost, unsampled),
    }.items():
        columns[name] = np.append(columns[name], more.astype(columns[name].dtype))
    columns["samples"] = whole_periods(columns["time"], columns["stack"], columns["thread"], period)
    np.multiply(columns["samples"], period, out=columns["time"])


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

    factor = scale[group][thread]
    factor[is_system] *= system_scale[group][thread[is_system]]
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
