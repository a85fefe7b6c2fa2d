"""The processes and threads of a spool."""

import os
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutaway.ingest.clocks import Readings
from cutaway.ingest.moments import Moments
from cutaway.ingest.spool_file import Notice, Record, Spool, index_of
from cutaway.ingest.survivors import clocks_if_alive
from cutaway.model.columnar import NONE, Array, lookup, max_by, sum_by
from cutaway.model.masking import masked, masked_text
from cutaway.model.profile import Processes, Threads
from cutaway.model.spool import Session
from cutaway.model.text import decode, storable

_NAME_FROM_PYTHON = 1
_LAST_READING, _STOPS_SAMPLER = 1, 2
_WAS_RUNNING = 1


@dataclass
class Tasks:
    processes: Processes
    threads: Threads
    process_ids: Array
    thread_ids: Array
    """The spool's id for each row."""
    clock_at_start: Array
    """Each thread's CPU time when the agent began to follow it; `start_cost` of it is its own."""
    start_cost: Array
    last_clock: Array
    last_clock_at: Array
    is_clock_final: Array
    """If not, the thread may have run on after its last reading, as before a kill."""
    is_confined: Array
    """The agent left the thread when its process installed a seccomp filter."""
    readings: Readings
    unfollowed_time: Array
    """For each process, CPU time of threads that the agent never saw."""

    def of_outside(self, records: Array, origin: int) -> tuple[Array, Array]:
        """Those of the outside sampler's records whose threads are known, and the threads."""
        thread = thread_by_tid(
            self.threads.tid,
            self.threads.begin_time,
            records["thread"].astype("i8"),
            records["timestamp"] - origin,
        )
        return records[thread != NONE], thread[thread != NONE]

    @property
    def cpu_time(self) -> int:
        return int(self.threads.kernel_cpu_time.sum() + self.unfollowed_time.sum())


def thread_by_tid(tids: Array, births: Array, tid: Array, time: Array) -> Array:
    """The row of the thread that had a tid at a time, or was about to."""
    if len(np.unique(tids)) == len(tids):
        return index_of(tids, tid)
    known = Moments.of(channel=tids, time=births, thread=np.arange(len(tids))).in_order()
    row = known.last_until(tid, time)
    return lookup(known.thread, np.where(row == NONE, known.first_after(tid, time), row))


def read_tasks(spool: Spool, session: Session, wall_time: int) -> Tasks:
    origin = session.monotonic_start
    process_ids, process_rows, inherited = _read_processes(spool, origin)
    process_of = {process_id: row for row, process_id in enumerate(process_ids)}
    facts = [fact for fact in spool.facts[Record.THREAD] if fact.number(0) in process_of]
    thread_ids = np.array([fact.id for fact in facts], np.uint32)
    process = np.array([process_of[fact.number(0)] for fact in facts], np.int64)
    tid = np.array([fact.number(1) for fact in facts], np.int64)
    begin = np.array([fact.timestamp - origin for fact in facts], np.int64)
    clock_at_start = np.array([fact.value for fact in facts], np.int64)
    is_main = tid == np.array([row["pid"] for row in process_rows], np.int64)[process]

    records = spool.bulk[Record.THREAD_CLOCK]
    thread = index_of(thread_ids, records["thread"])
    readings = Readings.concatenate(
        [
            Readings.of(thread=np.arange(len(facts)), timestamp=begin, clock=clock_at_start),
            Readings.of(
                thread=thread,
                timestamp=records["timestamp"] - origin,
                clock=records["value"],
                is_last=records["flags"] == _LAST_READING,
                stops_sampler=records["flags"] == _STOPS_SAMPLER,
            ).take(thread != NONE),
        ]
    )
    has_ended, last_seen = _last_seen(spool, session, readings, thread_ids, tid, wall_time)

    processes = Processes.from_rows(process_rows)
    processes.host[:] = session.run.host
    first_heard = {fact.id: fact.timestamp - origin for fact in spool.facts[Record.PROCESS]}
    is_silent = processes.end_time == NONE
    living = {
        row: clocks
        for row in np.flatnonzero(is_silent).tolist()
        if (
            clocks := clocks_if_alive(
                spool, session, int(processes.pid[row]), first_heard[process_ids[row]]
            )
        )
        is not None
    }
    # Of the processes that left no word, the first was seen to end, one that was waiting may still
    # be, and the sampler outside would have noted an end. Others end when they were last heard.
    lasts = processes.pid == processes.pid[:1].sum()
    lasts[list(living)] = True
    lasts[process[_is_waiting(spool, thread_ids)]] = True
    lasts |= np.isin(process_ids, [fact.id for fact in spool.facts[Record.ADDRESS_SPACE]])
    processes.end_time[lasts & is_silent] = wall_time
    np.maximum.at(processes.end_time, process, last_seen)
    np.maximum(processes.end_time, processes.begin_time, out=processes.end_time)

    confined = [fact.id for fact in spool.facts[Record.NOTICE] if fact.flags == Notice.SECCOMP]
    is_confined = np.isin(process_ids, confined)[process]
    clock_now = np.array(
        [living.get(row, {}).get(each, NONE) for row, each in zip(process, tid, strict=True)], "i8"
    )
    is_read_now = (clock_now != NONE) & ~has_ended
    latest = np.flatnonzero(is_read_now & ~is_confined)
    readings = Readings.concatenate(
        [
            readings,
            Readings.of(
                thread=latest,
                timestamp=np.full(len(latest), wall_time),
                clock=clock_now[latest],
                is_last=np.ones(len(latest), bool),
            ),
        ]
    )
    last_clock = max_by(readings.thread, readings.clock, len(facts))
    last_clock_at = max_by(readings.thread, readings.timestamp, len(facts))
    is_clock_final = max_by(readings.thread, readings.is_last, len(facts)) | is_confined
    start_cost = np.maximum(clock_at_start - np.where(is_main, inherited[process], 0), 0)
    start_cost[np.array([fact.flags == _WAS_RUNNING for fact in facts], bool)] = 0
    threads = Threads.of(
        process=process,
        tid=tid,
        name=_thread_names(
            spool, thread_ids, is_main & _runs_python(spool, process_ids, processes)[process]
        ),
        begin_time=np.where(is_main, processes.begin_time[process], begin),
        end_time=np.where(has_ended, last_seen, processes.end_time[process]),
        kernel_cpu_time=last_clock - clock_at_start + start_cost,
    )

    for row in np.flatnonzero(process == 0) if session.python_names else []:
        threads.name[row] = storable(
            (session.python_names or {}).get(str(tid[row]), threads.name[row])
        )
    # A process's clock, like a thread's, runs on across an exec.
    followed = sum_by(process, threads.kernel_cpu_time, len(processes))
    for row in np.flatnonzero(processes.parent != NONE):
        if processes.pid[parent := processes.parent[row]] == processes.pid[row]:
            followed[row] += followed[parent]
    unfollowed = np.zeros(len(processes), np.int64)
    for fact in spool.facts[Record.PROCESS_END]:
        if fact.id in process_of:
            unfollowed[process_of[fact.id]] = max(fact.value - followed[process_of[fact.id]], 0)
    if session.verdict is not None and not session.is_wide:  # No thread is older than the run.
        known = sum_by(process[is_read_now], last_clock[is_read_now], len(processes))
        for alive, clocks in living.items():
            unfollowed[alive] = max(sum(clocks.values()) - known[alive], 0)
    return Tasks(
        processes,
        threads,
        np.array(process_ids),
        thread_ids,
        clock_at_start,
        start_cost,
        last_clock,
        last_clock_at,
        is_clock_final,
        is_confined,
        readings,
        unfollowed,
    )


def _last_seen(
    spool: Spool, session: Session, readings: Readings, ids: Array, tid: Array, wall_time: int
) -> tuple[Array, Array]:
    """Whether each thread is known to have ended, and its last sign of life."""
    origin, count = session.monotonic_start, len(ids)
    has_ended = max_by(readings.thread, readings.is_last, count)
    last_seen = max_by(readings.thread, readings.timestamp, count)
    for active, times in spool.activity():
        latest = max_by(index_of(ids, active), times, count + 1)[:-1]
        np.maximum(last_seen, latest - origin, out=last_seen)

    births = np.full(count, wall_time)
    np.minimum.at(births, readings.thread, readings.timestamp)
    blocked = spool.bulk[Record.OFF_CPU]
    times = np.minimum(blocked["timestamp"] - origin, wall_time)
    seen = thread_by_tid(tid, births, blocked["thread"].astype("i8"), times)
    is_open = (seen != NONE) & ~np.append(has_ended, True)[seen]
    np.maximum.at(last_seen, seen[is_open], times[is_open])

    endings = spool.facts[Record.THREAD_END]
    seen = index_of(ids, np.array([fact.id for fact in endings], np.uint32))
    times = np.array([fact.timestamp - origin for fact in endings], np.int64)
    has_ended[seen[seen != NONE]], last_seen[seen[seen != NONE]] = True, times[seen != NONE]
    return has_ended, last_seen


def _is_waiting(spool: Spool, thread_ids: Array) -> Array:
    def count(kind: Record) -> Array:
        thread = index_of(thread_ids, spool.bulk[kind]["thread"])
        return np.bincount(thread[thread != NONE], minlength=len(thread_ids))

    return count(Record.WAIT) > count(Record.WAIT_END)


def _read_processes(spool: Spool, origin: int) -> tuple[list[int], list[dict[str, Any]], Array]:
    """Ids, rows, and the CPU time that each one's thread had used before its exec."""
    execs = {fact.id: fact for fact in spool.facts[Record.EXEC]}
    ends = {fact.id: fact.timestamp - origin for fact in spool.facts[Record.PROCESS_END]}
    titles = {fact.id: decode(fact.fields[0]) for fact in spool.facts[Record.TITLE]}
    row_of: dict[int, int] = {}
    rows: list[dict[str, Any]] = []
    programs: list[str] = []
    inherited = []
    for fact in spool.facts[Record.PROCESS]:
        exec_fact = execs.get(fact.value)
        parent = row_of.get(exec_fact.number(0) if exec_fact else fact.number(1), NONE)
        arguments = masked([decode(argument) for argument in fact.fields[2:]])
        if not any(arguments[1:]) and " " in "".join(arguments):  # A title is padded with zeros.
            arguments = arguments[:1]
        begin = (exec_fact or fact).timestamp - origin if rows else 0
        row: dict[str, Any] = {"pid": fact.number(0), "parent": parent, "begin_time": begin}
        row["end_time"] = ends.get(fact.id, NONE)
        if not arguments and parent != NONE:
            programs.append(programs[parent])
            row["command"] = rows[parent]["command"]
        else:
            programs.append(arguments[0] if arguments else "")
            row["command"] = shlex.join(arguments)
        row["name"] = _process_name(programs[-1], titles.get(fact.id, ""))
        if parent != NONE and rows[parent]["pid"] == row["pid"]:
            rows[parent]["end_time"] = begin
        row_of[fact.id] = len(rows)
        rows.append(row)
        inherited.append(exec_fact.value if exec_fact else 0)
    with_pid: dict[int, list[dict[str, Any]]] = {}
    for row in rows:
        with_pid.setdefault(row["pid"], []).append(row)
    for fact in spool.facts[Record.KILLED]:
        for row in with_pid.get(fact.value, []):
            if row["end_time"] == NONE and row["begin_time"] <= fact.timestamp - origin:
                row["end_time"] = fact.timestamp - origin
    return list(row_of), rows, np.array(inherited, np.int64)


def _process_name(program: str, title: str) -> str:
    """Its last title, if any. One that was set before the recording stands as the program."""
    # dirname() cuts the first argument short in place, and that is no title.
    if title.strip() and not program.startswith(title):
        return masked_text(title.strip())
    is_title = " " in program and not program.startswith(("/", "."))
    return program.strip() if is_title else os.path.basename(program)


def _runs_python(spool: Spool, process_ids: list[int], processes: Processes) -> Array:
    with_interpreter = {fact.id for fact in spool.facts[Record.INTERPRETER]}
    forked = {fact.id for fact in spool.facts[Record.PROCESS] if not fact.value}
    runs = np.zeros(len(processes), bool)
    for row, (process_id, parent) in enumerate(zip(process_ids, processes.parent, strict=True)):
        inherits = process_id in forked and parent != NONE and runs[parent]
        runs[row] = inherits or process_id in with_interpreter
    return runs


def _thread_names(spool: Spool, thread_ids: Array, is_python_main: Array) -> list[str]:
    from_kernel, from_python = {}, {}
    for fact in spool.facts[Record.THREAD_NAME]:
        if fact.flags == _NAME_FROM_PYTHON:
            from_python[fact.id] = storable(fact.python_text(0))
        else:
            from_kernel[fact.id] = masked_text(decode(fact.fields[0]))
    return [
        from_python.get(thread_id, "MainThread" if is_main else from_kernel.get(thread_id, ""))
        for thread_id, is_main in zip(thread_ids.tolist(), is_python_main, strict=True)
    ]
