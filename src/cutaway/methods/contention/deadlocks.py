"""Cycles of waits that the recording proves to be deadlocks.

Any thread may release a Python lock, so the last to take one is not always its holder: a pool's
idle thread parks by taking its own lock twice. Such a wait needs more evidence than a cycle.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cutaway.methods.contention.single_waits import last_parts, rare_waits
from cutaway.methods.contention.summing import may_be_deadlocked, whole_length
from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import SHORTEST_DEADLOCK, Kind, Outcome, ProfileData, ResourceKind, Waits
from cutaway.model.scan import Scan, least

_HELD_KINDS = [ResourceKind.LOCK, ResourceKind.GIL, ResourceKind.JOIN]
_FAILURES = [Outcome.INTERRUPTED, Outcome.OPEN]
_HAS_FAILED = f"outcome IN {tuple(map(int, _FAILURES))}"
MOST_IN_A_STORE = 1000


class Deadlock(NamedTuple):
    waits: Waits
    """Each one's holder is the next one's thread."""
    begin_time: int
    end_time: int


def find_deadlocks(profile: ProfileData) -> list[Deadlock]:
    if profile.run.slice_time:
        return _marked_deadlocks(profile)
    long_waits = Scan("waits").where(f"blocked_time > {SHORTEST_DEADLOCK} AND NOT is_of_task")
    failed = long_waits.where(_HAS_FAILED)
    first_failure = profile.store.totals(failed, moment=least("end_time"))["moment"]
    if first_failure == NONE:
        return []
    long_waits = long_waits.where(f"end_time >= {first_failure}")
    waits = Waits.of(**profile.store.rows(long_waits, order="timestamp, thread"))
    return [_deadlock_of(waits, cycle) for cycle in _proven_cycles(profile, waits)]


def mark_deadlocks(profile: ProfileData, waits: Waits) -> None:
    """Sets `deadlocked_time` in a slice's waits. Once they are summed, and joined with those of
    other processes, the proof is gone."""
    rows = np.flatnonzero(may_be_deadlocked(waits))
    long_waits = _from_their_beginnings(waits.take(rows))
    for cycle in _proven_cycles(profile, long_waits):
        deadlock = _deadlock_of(long_waits, cycle)
        waits.deadlocked_time[rows[cycle]] = deadlock.end_time - deadlock.begin_time


def _marked_deadlocks(profile: ProfileData) -> list[Deadlock]:
    """The longest first. A cycle counts as its last slice saw it: if its waits went on there
    without a mark, or only timed out, it was none."""
    marked, store = Scan("waits").where("deadlocked_time IS NOT NULL"), profile.store
    if not profile.remembered(rare_waits)["deadlocked"]:
        return []
    lengths = store.group(
        last_parts(profile, Scan("waits")).where(f"deadlocked_time IS NOT NULL AND {_HAS_FAILED}"),
        ["deadlocked_time"],
    )["deadlocked_time"]
    longest = np.sort(lengths)[-MOST_IN_A_STORE:].tolist()
    marked = marked.where(f"deadlocked_time IN {(NONE, *longest)}")
    waits = _from_their_beginnings(Waits.of(**store.rows(marked, order="timestamp, thread")))
    found = []
    # The waits of a cycle share their mark. Two cycles that do so are told apart by the holders.
    for rows in rows_by(waits.deadlocked_time).values():
        of_thread = dict(zip(waits.thread[rows].tolist(), rows.tolist(), strict=True))
        while of_thread:
            cycle, thread = [], next(iter(of_thread))
            while thread in of_thread:
                cycle.append(of_thread.pop(thread))
                thread = int(waits.holder[cycle[-1]])
            if thread == waits.thread[cycle[0]]:
                found.append(_deadlock_of(waits, cycle))
    return found[::-1]


def _from_their_beginnings(parts: Waits) -> Waits:
    """Those may lie before the profile's start."""
    length = whole_length(parts)
    begin = np.minimum(parts.timestamp, parts.end_time - length)
    return replace(parts, timestamp=begin, blocked_time=length)


def _deadlock_of(waits: Waits, cycle: list[int]) -> Deadlock:
    own = waits.take(np.array(cycle))
    return Deadlock(own, int(own.timestamp.max()), int(own.end_time.min()))


def _proven_cycles(profile: ProfileData, waits: Waits) -> list[list[int]]:
    """An interrupt that breaks one wait frees the rest, so it is the moments at which waits fail
    that are examined, and not only the end."""
    graph = _WaitGraph(profile, waits)
    found: dict[frozenset[int], list[int]] = {}
    for row in np.flatnonzero(graph.has_failed).tolist():
        moment = int(waits.end_time[row])
        cycle = graph.cycle_after(row, moment)
        if not cycle or frozenset(cycle) in found or not graph.has_failed[cycle].any():
            continue
        _, begin, end = _deadlock_of(waits, cycle)
        if end - begin > SHORTEST_DEADLOCK and graph.is_proof(cycle, moment):
            found[frozenset(cycle)] = cycle
    return list(found.values())


class _WaitGraph:
    def __init__(self, profile: ProfileData, long_waits: Waits) -> None:
        self._profile, self._waits = profile, long_waits
        self.has_failed = np.isin(long_waits.outcome, _FAILURES)
        self._of_thread = rows_by(long_waits.thread)

    def _wait_of(self, thread: int, moment: int) -> int:
        rows = self._of_thread.get(thread, np.zeros(0, int))
        rows = rows[(self._waits.timestamp[rows] < moment) & (self._waits.end_time[rows] >= moment)]
        return int(rows[0]) if len(rows) else NONE

    def _kind(self, row: int) -> str:
        return str(self._profile.resources.kind[self._waits.resource[row]])

    def cycle_after(self, row: int, moment: int) -> list[int]:
        """The cycle that a wait leads into, from holder to holder; or nothing."""
        path: list[int] = []
        while row != NONE and row not in path and self._kind(row) in _HELD_KINDS:
            path.append(row)
            row = self._wait_of(int(self._waits.holder[row]), moment)
        return path[path.index(row) :] if row in path else []

    def is_proof(self, cycle: list[int], moment: int) -> bool:
        locks = [row for row in cycle if self._kind(row) == ResourceKind.LOCK]
        # Nobody parks on a lock that another thread took while keeping one that it wants.
        is_inversion = len(locks) > 1
        return (
            is_inversion
            or bool(self._waits.is_owned[locks].all())
            or not self._has_rescuer(cycle, moment)
        )

    def _has_rescuer(self, cycle: list[int], moment: int) -> bool:
        """Whether some thread outside the cycle could still have released a lock."""
        threads = self._profile.threads
        is_alive = (threads.begin_time < moment) & (threads.end_time > moment - SHORTEST_DEADLOCK)
        is_alive &= np.isin(threads.process, threads.process[self._waits.thread[cycle]])
        runs_python = self._profile.remembered(_has_python_frames)
        for thread in np.flatnonzero(is_alive).tolist():
            row = self._wait_of(thread, moment)
            if row == NONE:
                return True
            # A join waits for a thread that is judged by itself.
            if self._kind(row) == ResourceKind.JOIN:
                continue
            # A native library's idle pool releases no Python lock.
            if runs_python[self._waits.stack[row]] and not self.cycle_after(row, moment):
                return True
        return False


def _has_python_frames(profile: ProfileData) -> Array:
    """For each stack."""
    function = profile.frames.function[profile.stacks.frame]
    return profile.tree.along_paths(
        np.logical_or, (profile.functions.kind == Kind.PYTHON)[function]
    )
