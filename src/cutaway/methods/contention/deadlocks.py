"""Cycles of waits that the recording proves to be deadlocks.

Any thread may release a Python lock, so the last to take one is not always its holder: a pool's
idle thread parks by taking its own lock twice. Such a wait needs more evidence than a cycle.
"""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import SHORTEST_DEADLOCK, Kind, Outcome, Profile, ResourceKind

_HELD_KINDS = [ResourceKind.LOCK, ResourceKind.GIL, ResourceKind.JOIN]


class Deadlock(NamedTuple):
    waits: Array
    """Rows of the waits table. Each one's holder is the next one's thread."""
    begin_time: int
    end_time: int


def find_deadlocks(profile: Profile) -> list[Deadlock]:
    """An interrupt that breaks one wait frees the rest, so it is the moments at which waits fail
    that are examined, and not only the end."""
    graph, waits = _WaitGraph(profile), profile.whole("waits")
    found: dict[frozenset[int], Deadlock] = {}
    for row in graph.long_waits[graph.has_failed[graph.long_waits]].tolist():
        moment = int(waits.end_time[row])
        cycle = graph.cycle_after(row, moment)
        if not cycle or frozenset(cycle) in found or not graph.has_failed[cycle].any():
            continue
        begin, end = int(waits.timestamp[cycle].max()), int(waits.end_time[cycle].min())
        if end - begin > SHORTEST_DEADLOCK and graph.is_proof(cycle, moment):
            found[frozenset(cycle)] = Deadlock(np.array(cycle), begin, end)
    return list(found.values())


class _WaitGraph:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._waits = profile, profile.whole("waits")
        self.has_failed = np.isin(self._waits.outcome, [Outcome.INTERRUPTED, Outcome.OPEN])
        self.long_waits = np.flatnonzero(self._waits.blocked_time > SHORTEST_DEADLOCK)
        self._of_thread = {
            thread: self.long_waits[rows]
            for thread, rows in rows_by(self._waits.thread[self.long_waits]).items()
        }

    def _wait_of(self, thread: int, moment: int) -> int:
        rows = self._of_thread.get(thread, self.long_waits[:0])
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


def _has_python_frames(profile: Profile) -> Array:
    """For each stack."""
    function = profile.frames.function[profile.stacks.frame]
    return profile.tree.along_paths(
        np.logical_or, (profile.functions.kind == Kind.PYTHON)[function]
    )
