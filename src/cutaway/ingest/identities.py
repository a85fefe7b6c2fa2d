"""The rows of processes, threads and contexts, which they keep from when they are first heard."""

import os
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from cutaway.ingest.contexts import ContextRows
from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import F, KnownFacts
from cutaway.ingest.moments import Moments
from cutaway.model.columnar import NONE, Array, Table, flag, lookup, number
from cutaway.spool import facts

# After a process has told of its end, destructors and other threads may still write.
_SHORTEST_EXIT, _LONGEST_EXIT = 250_000_000, 10_000_000_000


@dataclass(frozen=True, eq=False)
class Births(Table):
    """A row for each thread."""

    id: Array = number()
    process: Array = number()
    tid: Array = number()
    timestamp: Array = number()
    clock: Array = number()
    """Its CPU time when the agent began to follow it."""
    was_running: Array = flag()


class Identities:
    def __init__(self, known: KnownFacts, journal: Journal, origin: int) -> None:
        self._known, self._origin = known, origin
        self.context_rows, self._own_contexts = ContextRows(journal), np.zeros(0, np.int32)
        self.processes = known.of(facts.Process)
        self.row_of_process: dict[int, int] = {}
        self.births = Births.of()
        self._processes_seen = self._threads_seen = 0
        self._by_id, self._by_tid = np.zeros(0, np.int64), Moments.of()
        self.update()

    def update(self) -> None:
        for row in range(self._processes_seen, len(self.processes)):
            self.row_of_process.setdefault(self.processes[row].id, row)
        self._processes_seen = len(self.processes)
        new = self._known.of(facts.Thread)[self._threads_seen :]
        if not new:
            return
        self._threads_seen += len(new)
        rows = [
            {
                "id": fact.id,
                "process": self.row_of_process[fact.process],
                "tid": fact.tid,
                "timestamp": fact.timestamp - self._origin,
                "clock": fact.cpu_time,
                "was_running": fact.was_running,
            }
            for fact in new
            if fact.process in self.row_of_process
        ]
        self._index(Births.concatenate([self.births, Births.from_rows(rows)]))

    def _index(self, births: Births) -> None:
        self.births = births
        self._by_id = np.argsort(births.id, kind="stable")
        self._by_tid = Moments.of(
            channel=births.tid, time=births.timestamp, thread=np.arange(len(births))
        ).in_order()
        self.context_rows.add(births.id, np.arange(len(births)))
        self._own_contexts = self.contexts(births.id)

    def forget(self, forgetting: Forgetting) -> None:
        """Once the facts have been forgotten."""
        self.row_of_process = {fact.id: row for row, fact in enumerate(self.processes)}
        self._processes_seen = len(self.processes)
        self._threads_seen = len(self._known.of(facts.Thread))
        births = self.births.take(forgetting.is_kept["threads"])
        births.process[:] = forgetting.renumbered("processes", births.process)
        self.context_rows.forget(forgetting)
        self._index(births)

    def add_contexts(self, told: Array) -> None:
        self.context_rows.add(told["id"], self.threads(told["thread"]), told)

    @property
    def thread_count(self) -> int:
        return len(self.births)

    def threads(self, ids: Array) -> Array:
        """NONE for a thread that is not this recording's."""
        return _find(self.births.id[self._by_id], self._by_id, ids)

    def threads_by_tid(self, tid: Array, timestamp: Array) -> Array:
        """The thread that had a tid at a time, or was about to."""
        by_tid = self._by_tid
        if np.diff(by_tid.channel).all():  # No tid was given out twice.
            return _find(by_tid.channel, by_tid.thread, tid)
        row = self._by_tid.last_until(tid, timestamp)
        early = np.flatnonzero(row == NONE)
        row[early] = self._by_tid.first_after(tid[early], timestamp[early])
        return lookup(self._by_tid.thread, row)

    def contexts(self, ids: Array) -> Array:
        return self.context_rows.find(ids)

    def own_context(self, thread: Array) -> Array:
        return lookup(self._own_contexts, thread)

    def thread_of(self, context: Array) -> Array:
        return self.context_rows.thread_of(context)

    def contexts_of_waits(self, waits: Array) -> Array:
        """For Wait and WaitEnd records."""
        contexts, is_sampled = self.contexts(waits["context"]), waits["is_sampled"] != 0
        if is_sampled.any():
            tid, time = waits["context"][is_sampled], waits["timestamp"][is_sampled]
            contexts[is_sampled] = self.own_context(self.threads_by_tid(tid, time - self._origin))
        return contexts

    def contexts_of_polls(self, polls: Array) -> Array:
        """For OffCpu records. The last before an exec ends late, when the tid is another's."""
        middle = polls["timestamp"] - polls["length"] // 2
        threads = self.threads_by_tid(polls["who"], middle - self._origin)
        return np.where(
            polls["has_context"], self.contexts(polls["who"]), self.own_context(threads)
        )


class Endings:
    """Which processes can no longer write, so that their extents may be reused."""

    def __init__(self, known: KnownFacts) -> None:
        self._known = known
        self._ended: dict[int, int] = {}
        self._latest_with_pid: dict[int, facts.Process] = {}
        self._leaving: list[facts.ProcessEnd] = []
        self._seen = Counter[type]()

    def by_process_id(self) -> dict[int, int]:
        """The time by which each had ended."""
        execs, processes = self._known.by(facts.Exec, "id"), self._known.by(facts.Process, "id")
        for process in self._new(facts.Process):
            attempt = execs.get(process.exec_id)
            before = processes.get(attempt.process) if attempt else None
            if before and before.pid == process.pid:
                self._ended[before.id] = process.timestamp
            self._latest_with_pid[process.pid] = process
        for killed in self._new(facts.Killed):
            victim = self._latest_with_pid.get(killed.pid)
            # A parent in another PID namespace means another process by that number.
            if victim and victim.timestamp < killed.timestamp and _is_gone(victim.pid):
                self._ended.setdefault(victim.id, killed.timestamp)
        leaving, self._leaving, now = (
            self._leaving + self._new(facts.ProcessEnd),
            [],
            time.monotonic_ns(),
        )
        for end in leaving:
            age, leaver = now - end.timestamp, processes.get(end.process)
            if leaver and (age > _LONGEST_EXIT or (age > _SHORTEST_EXIT and _is_gone(leaver.pid))):
                self._ended[end.process] = end.timestamp
            elif leaver:
                self._leaving.append(end)
        return dict(self._ended)

    def note_gone(self, process: facts.Process, by: int) -> None:
        self._ended.setdefault(process.id, by)

    def forget(self, writers: set[int]) -> None:
        """Once the facts have been forgotten, which `by_process_id` must all have seen. `writers`
        have extents that are yet to be handed back."""
        kept = writers | {process.id for process in self._known.of(facts.Process)}
        self._ended = {each: time for each, time in self._ended.items() if each in kept}
        self._latest_with_pid = {process.pid: process for process in self._known.of(facts.Process)}
        self._seen = Counter({kind: len(self._known.of(kind)) for kind in self._seen})

    def _new(self, kind: type[F]) -> list[F]:
        new = self._known.of(kind)[self._seen[kind] :]
        self._seen[kind] += len(new)
        return new


def _find(sorted_keys: Array, rows: Array, wanted: Array) -> Array:
    if not len(rows):
        return np.full(len(wanted), NONE)
    wanted = wanted.astype(np.int64)
    place = np.minimum(np.searchsorted(sorted_keys, wanted), len(rows) - 1)
    return np.where(sorted_keys[place] == wanted, rows[place], NONE)


def _is_gone(pid: int) -> bool:
    return not os.path.exists(f"/proc/{pid}")
