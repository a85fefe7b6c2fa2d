"""The agent's totals for each call path, as times with the probes' overhead taken out."""

import numpy as np

from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.stacks import NamedStacks
from cutaway.ingest.tasks import Tasks
from cutaway.methods.calls.declaration import CALLS
from cutaway.model.columnar import NONE, Array, max_by, sum_by
from cutaway.model.profile import Calls
from cutaway.model.run import Run

_SHORTEST_SLEEP = 1_000_000


def read_calls(spool: Spool, tasks: Tasks, stacks: NamedStacks, run: Run, origin: int) -> Calls:
    blocks = spool.bulk[Record.CALL_TOTALS]
    thread = index_of(tasks.thread_ids, blocks["thread"])
    is_whole = (thread != NONE) & (blocks["last"] != 0)
    blocks, thread = blocks[is_whole], thread[is_whole]

    def nanoseconds(ticks: Array) -> Array:
        return np.rint(np.maximum(ticks, 0) * spool.tick).astype(np.int64)

    elapsed = nanoseconds(blocks["elapsed"] - blocks["overhead"])
    switched = np.minimum(nanoseconds(blocks["switched"]), elapsed)
    has_ended = blocks["inverted_shortest"][:, 0] != 0
    calls = Calls.of(
        timestamp=spool.clock_at(blocks["first"]) - origin,
        end_time=spool.clock_at(blocks["last"]) - origin,
        thread=thread,
        stack=stacks.find(blocks["stack"]),
        calls=blocks["calls"],
        resumes=blocks["resumes"],
        elapsed_time=elapsed,
        application_time=elapsed - switched,
        cpu_time=elapsed - np.clip(blocks["off_cpu"], 0, switched),
        probe_overhead=nanoseconds(blocks["elapsed"]) - elapsed,
        transitions=blocks["transitions"],
        event=np.full(len(blocks), 0 if spool.settings.call_event_type else NONE),
        events=blocks["events"],
        **{
            f"{form}_{name}": np.where(has_ended, nanoseconds(ticks[:, index]), NONE)
            for form, ticks in (
                ("min", (~blocks["inverted_shortest"]).view("i8")),
                ("max", blocks["longest"]),
            )
            for index, name in enumerate(CALLS.extremes)
        },
    )
    np.maximum(calls.end_time, calls.timestamp, out=calls.end_time)
    calls = Calls.concatenate([calls, _last_intervals(calls, blocks["last"] & 1 == 1, tasks, run)])
    return calls.take(np.argsort(calls.timestamp, kind="stable"))


def _last_intervals(calls: Calls, is_running: Array, tasks: Tasks, run: Run) -> Calls:
    """From each thread's last probe to its end, for the calls that never returned."""
    threads = tasks.threads
    last_probe = np.zeros(len(threads), np.int64)
    np.maximum.at(last_probe, calls.thread, calls.end_time)
    running = calls.take(is_running & (calls.end_time == last_probe[calls.thread]))
    end = np.where(tasks.is_confined, tasks.last_clock_at, threads.end_time)
    elapsed = np.maximum(end[running.thread] - running.end_time, 0)
    accounted = sum_by(calls.thread, calls.cpu_time + calls.probe_overhead, len(threads))
    clock = tasks.last_clock - tasks.clock_at_start
    readings = tasks.readings.take(tasks.readings.timestamp <= last_probe[tasks.readings.thread])
    since_reading = tasks.last_clock - max_by(readings.thread, readings.clock, len(threads))
    cpu = np.clip(np.minimum(clock - accounted, since_reading)[running.thread], 0, elapsed)
    # A killed thread has no last clock reading, but the kernel has a figure for the whole run. Of
    # what that leaves unexplained, a thread has certainly used what the others had no time for.
    if run.kernel_cpu_time and not run.unfollowed_processes and not tasks.is_confined.any():
        explained = np.maximum(clock, accounted).sum() + tasks.start_cost.sum()
        unexplained = run.kernel_cpu_time - explained - tasks.unfollowed_time.sum()
        last_heard = np.maximum(last_probe, tasks.last_clock_at)
        unread = np.where(tasks.is_clock_final, 0, np.maximum(threads.end_time - last_heard, 0))
        least = np.clip(unexplained - (unread.sum() - unread), 0, unread)
        cpu = np.clip(least[running.thread], cpu, elapsed)
    has_slept = elapsed - cpu > _SHORTEST_SLEEP
    nothing = np.zeros(len(running))
    return Calls.of(
        timestamp=running.end_time,
        end_time=running.end_time + elapsed,
        thread=running.thread,
        stack=running.stack,
        calls=nothing,
        resumes=nothing,
        elapsed_time=elapsed,
        application_time=np.where(has_slept, 0, elapsed),
        cpu_time=np.where(has_slept, cpu, elapsed),
        probe_overhead=nothing,
        transitions=has_slept,
    )
