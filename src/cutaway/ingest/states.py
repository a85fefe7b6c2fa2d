"""CPU samples and polls of blocked threads, as states that add up to each thread's life."""

import numpy as np

from cutaway.ingest.moments import Moments
from cutaway.ingest.samples import whole_periods
from cutaway.ingest.spool_file import Record, Spool
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import NONE, distinct, lookup, max_by, sum_by
from cutaway.model.methods import State
from cutaway.model.profile import Marker, Samples, Stalls, States

_MOST_STRETCH = 1.25
_SHORTEST_STALL = 10_000_000


def read_states(
    spool: Spool, tasks: Tasks, stacks: NamedStacks, running: Samples, origin: int
) -> States:
    """The kernel knows exactly how long each thread ran and was runnable. Polls say only where the
    rest went, and are scaled to fill it."""
    threads, period = tasks.threads, spool.settings.period
    records, thread = tasks.of_outside(spool.bulk[Record.OFF_CPU], origin)
    end, length, state = records["timestamp"] - origin, records["weight"], records["flags"]
    is_runnable = state == State.RUNNABLE
    stack = stacks.find(records["stack"])
    preempted = np.flatnonzero(is_runnable & (records["stack"] == 0))
    samples = Moments.of(
        channel=running.thread, time=running.timestamp, stack=running.stack
    ).in_order()
    latest = lookup(samples.stack, samples.last_until(thread[preempted], end[preempted]))
    stack[preempted] = np.where(latest == NONE, stacks.of_marker[Marker.NOT_SAMPLED], latest)

    count = len(threads)
    rest = np.maximum(
        threads.end_time - threads.begin_time - sum_by(running.thread, running.time, count), 0
    )
    time = length.copy()
    for kind, most in ((is_runnable, 1), (~is_runnable, _MOST_STRETCH)):
        scale = np.minimum(rest / np.maximum(sum_by(thread[kind], length[kind], count), 1), most)
        time[kind] = length[kind] * scale[thread[kind]]
        rest -= sum_by(thread[kind], time[kind], count)
    others = States.concatenate(
        [
            States.of(
                timestamp=np.maximum(end - length, 0),
                end_time=end,
                thread=thread,
                stack=stack,
                time=time,
                state=state,
            ),
            # Taken by a hypervisor, or in a thread that was gone before it was polled.
            States.of(
                timestamp=threads.begin_time,
                end_time=threads.end_time,
                thread=np.arange(count),
                stack=np.full(count, stacks.of_marker[Marker.NOT_SAMPLED]),
                time=rest,
                state=np.full(count, State.RUNNABLE),
            ),
        ]
    )
    others.samples[:] = whole_periods(
        others.time, others.stack * len(State) + others.state, others.thread, period
    )
    np.multiply(others.samples, period, out=others.time)
    on_cpu = {name: values for name, values in running.columns().items() if hasattr(others, name)}
    states = States.concatenate(
        [
            others.take(others.samples > 0),
            States.of(
                **on_cpu, end_time=running.timestamp, state=np.full(len(running), State.RUNNING)
            ),
        ]
    )
    return states.take(np.argsort(states.timestamp, kind="stable"))


def read_stalls(spool: Spool, tasks: Tasks, origin: int) -> Stalls:
    records, thread = tasks.of_outside(spool.bulk[Record.LOOP_TURN], origin)
    first, turn = distinct(thread, records["stack"].view("i8"))
    time = records["timestamp"] - origin
    end = max_by(turn, time, len(first))
    length = max_by(turn, end[turn] - time, len(first))
    stalls = Stalls.of(timestamp=end - length, end_time=end, thread=thread[first])
    return stalls.take(length >= _SHORTEST_STALL)
