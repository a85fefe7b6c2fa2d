"""When each process and thread began and ended, and what it is called. Known only at the end."""

import os
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutaway.ingest.clocks import Readings, ThreadClocks, TickClock
from cutaway.ingest.identities import Identities
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.survivors import clocks_if_alive
from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.masking import masked, masked_text
from cutaway.model.profile import Processes, Threads
from cutaway.model.text import decode, storable
from cutaway.spool import facts, records
from cutaway.spool.header import Header, MethodFlag
from cutaway.spool.session import Session


@dataclass
class Lives:
    wall_time: int
    processes: Processes
    threads: Threads
    start_cost: Array
    """Of each thread's CPU time when the agent began to follow it, what is its own."""
    is_clock_final: Array
    """If not, the thread may have run on after its last reading, as before a kill."""
    is_confined: Array
    """The agent left the thread when its process installed a seccomp filter."""
    unfollowed_time: Array
    """For each process, CPU time of threads that the agent never saw."""

    @property
    def cpu_time(self) -> int:
        return int(self.threads.kernel_cpu_time.sum() + self.unfollowed_time.sum())


class Signs:
    """Each thread's latest signs of life, gathered from every slice."""

    def __init__(self, journal: Journal, identities: Identities, origin: int) -> None:
        self._journal, self._identities, self._origin = journal, identities, origin

    def _totals(self, name: str) -> Array:
        return self._journal.for_each("threads", f"signs.{name}", self._identities.thread_count)

    @property
    def last_active(self) -> Array:
        return self._totals("active")

    @property
    def last_polled(self) -> Array:
        return self._totals("polled")

    @property
    def is_waiting(self) -> Array:
        return self._totals("open_waits") > 0

    @property
    def runnable_time(self) -> Array:
        return np.where(self._totals("has_runnable"), self._totals("runnable"), NONE)

    @property
    def forgotten_cpu_time(self) -> Array:
        """For each process, that of the threads that have no row any more."""
        return self._journal.for_each("processes", "forgotten_cpu", len(self._identities.processes))

    @property
    def last_heard(self) -> int:
        return max(
            int(self._totals(name).max(initial=0)) for name in ("active", "polled", "sampled")
        )

    def note(self, arrays: dict[records.Layout, Array], ticks: TickClock) -> None:
        identities = self._identities
        layout: records.Layout
        for layout in (records.Sample, records.Release, records.SpanEvent):
            thread = identities.thread_of(identities.contexts(arrays[layout]["context"]))
            self._raise("active", thread, arrays[layout]["timestamp"] - self._origin)
        for layout, step in ((records.Wait, 1), (records.WaitEnd, -1)):
            waits = arrays[layout]
            thread = identities.thread_of(identities.contexts_of_waits(waits))
            is_timed = waits["is_sampled"] == 0
            self._raise("active", thread[is_timed], waits["timestamp"][is_timed] - self._origin)
            counts = np.bincount(thread[thread != NONE], minlength=identities.thread_count)
            self._totals("open_waits")[:] += step * counts
        for layout in records.BLOCKS.values():
            thread = identities.thread_of(identities.contexts(arrays[layout]["context"]))
            self._raise("active", thread, ticks.time_at(arrays[layout]["last"]))
        polls, samples = arrays[records.OffCpu], arrays[records.OutsideSample]
        thread = identities.thread_of(identities.contexts_of_polls(polls))
        self._raise("polled", thread, polls["timestamp"] - self._origin)
        times = samples["timestamp"] - self._origin
        self._raise("sampled", identities.threads_by_tid(samples["tid"], times), times)
        thread = identities.threads(arrays[records.Runnable]["thread"])
        self._raise("runnable", thread, arrays[records.Runnable]["waited"])
        self._totals("has_runnable")[thread[thread != NONE]] = True

    def _raise(self, name: str, thread: Array, values: Array) -> None:
        np.maximum.at(self._totals(name), thread[thread != NONE], values[thread != NONE])


def read_lives(
    session: Session,
    header: Header,
    known: KnownFacts,
    identities: Identities,
    clocks: ThreadClocks,
    signs: Signs,
    wall_time: int,
    living_rows: Array | None = None,
) -> Lives:
    """Gives the clocks a last reading of each thread that is still alive, unless the caller says
    which processes are."""
    births, process = identities.births, identities.births.process
    processes, inherited = read_processes(known, session)
    process_ids = [fact.id for fact in identities.processes]
    has_ended, last_seen = _last_seen(known, session, identities, clocks, signs, wall_time)
    is_silent = processes.end_time == NONE
    living: dict[int, dict[int, int]] = {
        row: found
        for row in (np.flatnonzero(is_silent).tolist() if living_rows is None else [])
        if (found := clocks_if_alive(header, session, identities.processes[row])) is not None
    }
    # Of the processes that left no word, the first was seen to end, one that was waiting may still
    # be, and the sampler outside would have noted an end. Others end when they were last heard.
    lasts = processes.pid == processes.pid[:1].sum()
    lasts[list(living)] = True
    lasts[process[signs.is_waiting]] = True
    lasts |= np.isin(process_ids, [fact.process for fact in known.of(facts.AddressSpace)])
    if living_rows is not None:
        lasts = np.isin(np.arange(len(processes)), living_rows)
    processes.end_time[lasts & is_silent] = wall_time
    np.maximum.at(processes.end_time, process, last_seen)
    np.maximum(processes.end_time, processes.begin_time, out=processes.end_time)

    confined = [
        fact.process for fact in known.of(facts.Notice) if fact.kind == facts.NoticeKind.SECCOMP
    ]
    is_confined = np.isin(process_ids, confined)[process]
    clock_now = np.array(
        [living.get(row, {}).get(tid, NONE) for row, tid in zip(process, births.tid, strict=True)],
        np.int64,
    )
    is_read_now = (clock_now != NONE) & ~has_ended
    read_now = np.flatnonzero(is_read_now & ~is_confined)
    clocks.add(
        Readings.of(
            thread=read_now,
            timestamp=np.full(len(read_now), wall_time),
            clock=clock_now[read_now],
            is_last=np.ones(len(read_now), bool),
        )
    )
    is_main = births.tid == processes.pid[process]
    start_cost = np.maximum(births.clock - np.where(is_main, inherited[process], 0), 0)
    start_cost[births.was_running] = 0
    # The sampler outside may come upon a thread before its process.
    np.minimum.at(processes.begin_time, process, np.maximum(births.timestamp, 0))
    begin = np.where(is_main, processes.begin_time[process], births.timestamp)
    if header.settings.methods & MethodFlag.WALL and session.python_names is not None:
        # In a program that records itself, it was polled before it first ran.
        begin[births.was_running] = processes.begin_time[process][births.was_running]
    clocked = clocks.latest.clock - births.clock
    # Between each thread's first reading and its last. Before them lies the recorder's own work
    # to launch the program, and of the time after a kill, nothing is known.
    off_cpu = np.maximum(clocks.latest.timestamp - births.timestamp - clocked, 0)
    threads = Threads.of(
        process=process,
        tid=births.tid,
        name=_thread_names(known, births.id, is_main & _runs_python(known, processes)[process]),
        begin_time=begin,
        end_time=np.where(has_ended, last_seen, processes.end_time[process]),
        kernel_cpu_time=clocked + start_cost,
        off_cpu_time=off_cpu,
        runnable_time=np.minimum(signs.runnable_time, off_cpu),
    )
    for row in np.flatnonzero(process == 0):
        if name := (session.python_names or {}).get(str(births.tid[row])):
            threads.name[row] = storable(name)

    unfollowed = _unfollowed_time(known, identities, processes, threads, signs.forgotten_cpu_time)
    if session.verdict is not None and not session.is_wide:  # No thread is older than the run.
        followed = sum_by(process[is_read_now], clocks.latest.clock[is_read_now], len(processes))
        for alive, found in living.items():
            unfollowed[alive] = max(sum(found.values()) - followed[alive], 0)
    return Lives(
        wall_time=wall_time,
        processes=processes,
        threads=threads,
        start_cost=start_cost,
        is_clock_final=clocks.latest.is_last | is_confined,
        is_confined=is_confined,
        unfollowed_time=unfollowed,
    )


def _unfollowed_time(
    known: KnownFacts,
    identities: Identities,
    processes: Processes,
    threads: Threads,
    forgotten: Array,
) -> Array:
    # A process's clock, like a thread's, runs on across an exec.
    followed = sum_by(threads.process, threads.kernel_cpu_time, len(processes)) + forgotten
    for row in np.flatnonzero(processes.parent != NONE):
        if processes.pid[parent := processes.parent[row]] == processes.pid[row]:
            followed[row] += followed[parent]
    unfollowed = np.zeros(len(processes), np.int64)
    for fact in known.of(facts.ProcessEnd):
        if (ended := identities.row_of_process.get(fact.process)) is not None:
            unfollowed[ended] = max(fact.cpu_time - followed[ended], 0)
    return unfollowed


def _last_seen(
    known: KnownFacts,
    session: Session,
    identities: Identities,
    clocks: ThreadClocks,
    signs: Signs,
    wall_time: int,
) -> tuple[Array, Array]:
    """Whether each thread is known to have ended, and its last sign of life."""
    has_ended = clocks.latest.is_last.copy()
    last_polled = np.where(has_ended, 0, np.minimum(signs.last_polled, wall_time))
    last_seen = np.maximum.reduce([clocks.latest.timestamp, signs.last_active, last_polled])
    endings = known.of(facts.ThreadEnd)
    thread = identities.threads(np.array([fact.thread for fact in endings], np.int64))
    times = np.array([fact.timestamp - session.monotonic_start for fact in endings], np.int64)
    has_ended[thread[thread != NONE]] = True
    last_seen[thread[thread != NONE]] = times[thread != NONE]
    return has_ended, last_seen


def read_processes(known: KnownFacts, session: Session) -> tuple[Processes, Array]:
    """Also gives the CPU time that each one's thread had used before its exec."""
    origin, execs = session.monotonic_start, known.by(facts.Exec, "id")
    ends = {fact.process: fact.timestamp - origin for fact in known.in_time_order(facts.ProcessEnd)}
    titles = {fact.process: decode(fact.title) for fact in known.in_time_order(facts.Title)}
    row_of: dict[int, int] = {}
    rows: list[dict[str, Any]] = []
    programs: list[str] = []
    inherited = []
    for fact in known.of(facts.Process):
        attempt = execs.get(fact.exec_id)
        parent = row_of.get(attempt.process if attempt else fact.forked_from, NONE)
        arguments = masked([decode(argument) for argument in fact.arguments])
        if not any(arguments[1:]) and " " in "".join(arguments):  # A title is padded with zeros.
            arguments = arguments[:1]
        begin = (attempt or fact).timestamp - origin if rows else 0
        row: dict[str, Any] = {"pid": fact.pid, "parent": parent, "begin_time": begin}
        row |= {"end_time": ends.get(fact.id, NONE), "host": session.run.host}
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
        inherited.append(attempt.cpu_time if attempt else 0)
    with_pid: dict[int, list[dict[str, Any]]] = {}
    for row in rows:
        with_pid.setdefault(row["pid"], []).append(row)
    for killed in known.in_time_order(facts.Killed):
        for row in with_pid.get(killed.pid, []):
            if row["end_time"] == NONE and row["begin_time"] <= killed.timestamp - origin:
                row["end_time"] = killed.timestamp - origin
    return Processes.from_rows(rows), np.array(inherited, np.int64)


def _process_name(program: str, title: str) -> str:
    """Its last title, if any. One that was set before the recording stands as the program."""
    # dirname() cuts the first argument short in place, and that is no title.
    if title.strip() and not program.startswith(title):
        return masked_text(title.strip())
    is_title = " " in program and not program.startswith(("/", "."))
    return program.strip() if is_title else os.path.basename(program)


def _runs_python(known: KnownFacts, processes: Processes) -> Array:
    with_interpreter = known.by(facts.Interpreter, "process")
    runs = np.zeros(len(processes), bool)
    for row, (fact, parent) in enumerate(
        zip(known.of(facts.Process), processes.parent, strict=True)
    ):
        inherits = not fact.exec_id and parent != NONE and runs[parent]
        runs[row] = inherits or fact.id in with_interpreter
    return runs


def _thread_names(known: KnownFacts, thread_ids: Array, is_python_main: Array) -> list[str]:
    from_kernel = {fact.thread: fact.name for fact in known.in_time_order(facts.KernelThreadName)}
    from_python = {fact.thread: fact.name for fact in known.in_time_order(facts.PythonThreadName)}
    names = []
    for thread, is_main in zip(thread_ids.tolist(), is_python_main, strict=True):
        if thread in from_python:
            names.append(storable(from_python[thread]))
        else:
            names.append(
                "MainThread" if is_main else masked_text(decode(from_kernel.get(thread, b"")))
            )
    return names
