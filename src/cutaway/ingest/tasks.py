"""The processes and threads of a spool."""

import os
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutaway.ingest.moments import Moments
from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.model.masking import masked, masked_text
from cutaway.model.profile import Processes, Threads
from cutaway.model.spool import Session
from cutaway.model.table import NONE, Array, lookup, max_by, sum_by
from cutaway.model.text import decode, storable

_NAME_FROM_PYTHON = 1
_LAST_READING = 1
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

    last_clock, last_clock_at = clock_at_start.copy(), begin.copy()
    readings = spool.bulk[Record.THREAD_CLOCK]
    thread = index_of(thread_ids, readings["thread"])
    readings, thread = readings[thread != NONE], thread[thread != NONE]
    np.maximum.at(last_clock, thread, readings["value"])
    np.maximum.at(last_clock_at, thread, readings["timestamp"] - origin)
    last_seen = last_clock_at.copy()
    for ids, times in spool.activity():
        latest = max_by(index_of(thread_ids, ids), times, len(facts) + 1)[:-1]
        np.maximum(last_seen, latest - origin, out=last_seen)
    blocked = spool.bulk[Record.OFF_CPU]
    times = np.minimum(blocked["timestamp"] - origin, wall_time)
    seen = thread_by_tid(tid, begin, blocked["thread"].astype("i8"), times)
    is_open = (seen != NONE) & ~np.isin(seen, thread[readings["flags"] == _LAST_READING])
    np.maximum.at(last_seen, seen[is_open], times[is_open])
    begun, ended = (
        np.bincount(index_of(thread_ids, spool.bulk[kind]["thread"]) + 1, minlength=len(facts) + 1)[
            1:
        ]
        for kind in (Record.WAIT, Record.WAIT_END)
    )
    has_ended = np.zeros(len(facts), bool)
    has_ended[thread[readings["flags"] == _LAST_READING]] = True

    endings = np.array(
        [(f.id, f.timestamp - origin) for f in spool.facts[Record.THREAD_END]], "i8"
    ).reshape(-1, 2)
    seen = index_of(thread_ids, endings[:, 0])
    has_ended[seen[seen != NONE]], last_seen[seen[seen != NONE]] = True, endings[seen != NONE, 1]
    processes = Processes.from_rows(process_rows)
    processes.host[:] = session.run.host
    # Of the processes that left no word, the first was seen to end, and one that was waiting may
    # still be. Others end when they were last heard.
    lasts = processes.pid == processes.pid[:1].sum()
    lasts[process[begun > ended]] = True
    processes.end_time[lasts & (processes.end_time == NONE)] = wall_time
    np.maximum.at(processes.end_time, process, last_seen)
    np.maximum(processes.end_time, processes.begin_time, out=processes.end_time)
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
    return Tasks(
        processes,
        threads,
        np.array(process_ids),
        thread_ids,
        clock_at_start,
        start_cost,
        last_clock,
        last_clock_at,
        unfollowed,
    )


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
