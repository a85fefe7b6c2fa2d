"""The process and thread of a row that merges many stacks, where they are all the same.

A row's events agree on a value exactly when its codes have no variance. That takes only sums,
which pass through every view the way the measures do. Of a stack's events, the store gives the
lowest and the highest code, which then count as two events.
"""

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Aggregate, Scan, least, most

OWNER_COLUMNS = ("process_id", "unique_process_id", "process_name", "thread_id", "thread_name")


def thread_columns(profile: ProfileData) -> dict[str, Array]:
    """For each thread."""
    threads, processes = profile.threads, profile.processes
    of_processes = (processes.pid, np.arange(len(processes)) + 1, processes.name)
    columns = [*(each[threads.process] for each in of_processes), threads.tid, threads.name]
    return dict(zip(OWNER_COLUMNS, columns, strict=True))


class Owners:
    def __init__(self, profile: ProfileData, threads: Array) -> None:
        used = np.flatnonzero(np.bincount(threads))
        self._is_frugal = profile.store.is_costly
        self._values: dict[str, Array] = {}
        self._slots: dict[str, int] = {}
        powers = [np.ones(len(used), np.int64)]
        slot_of: dict[bytes, int] = {}
        for name, column in thread_columns(profile).items():
            _, first, codes = np.unique(column[used], return_index=True, return_inverse=True)
            # Numbered by first use, columns that tell the same threads apart have the same codes.
            self._values[name], codes = (
                column[used[np.sort(first)]],
                np.argsort(np.argsort(first))[codes],
            )
            if len(first) > 1:
                self._slots[name] = slot_of.setdefault(codes.tobytes(), len(powers))
                powers += [codes, codes**2] if self._slots[name] == len(powers) else []
        self._evidence = np.zeros((len(powers), len(profile.threads)), np.int64)
        self._evidence[:, used] = powers

    def evidence(self, threads: Array) -> Array:
        return self._evidence.take(threads, axis=1).T

    def bounds(self, scan: Scan) -> tuple[Scan, dict[str, Aggregate]]:
        """What to ask the store."""
        aggregates: dict[str, Aggregate] = {}
        for slot, column in self._bounded_columns().items():
            if column != "thread":
                scan = scan.looking_up("thread", **{column: self._evidence[slot]})
            aggregates |= {f"lowest_{column}": least(column), f"highest_{column}": most(column)}
        return scan, aggregates

    def evidence_from_bounds(self, found: dict[str, Array], count: int) -> list[Array]:
        evidence = [np.broadcast_to(2, count)]
        for slot, column in self._bounded_columns().items():
            low, high = found[f"lowest_{column}"], found[f"highest_{column}"]
            if column == "thread":
                low, high = self._codes_between(slot, low, high)
            evidence += [low + high, low**2 + high**2]
        return evidence

    def _codes_between(self, slot: int, low: Array, high: Array) -> tuple[Array, Array]:
        """Two that are equal only if every thread from `low` to `high` has that code."""
        codes, used = self._evidence[slot], np.flatnonzero(self._evidence[0])
        changes = np.zeros(len(codes), np.int64)
        changes[used] = np.cumsum(np.diff(codes[used], prepend=0) != 0)
        is_unsure = (codes[low] == codes[high]) & (changes[low] != changes[high])
        return codes[low], codes[high] + is_unsure

    def _bounded_columns(self) -> dict[int, str]:
        """Where codes never fall from thread to thread, the threads' bounds give theirs. For a
        costly store they must do anyway, and a value that cannot be proved stays blank."""
        is_used = self._evidence[0] > 0
        return {
            slot: "thread"
            if self._is_frugal or np.all(np.diff(self._evidence[slot][is_used]) >= 0)
            else f"code{slot}"
            for slot in sorted(set(self._slots.values()))
        }

    def columns(self, summed_evidence: Array) -> dict[str, Array]:
        count = summed_evidence[:, 0]
        code = dict.fromkeys(self._values, np.where(count > 0, 0, NONE))
        for name, slot in self._slots.items():
            total, squares = summed_evidence[:, slot], summed_evidence[:, slot + 1]
            mean = total // np.maximum(count, 1)
            agree = (count > 0) & (total == mean * count) & (squares == mean * total)
            code[name] = np.where(agree, mean, NONE)
        return {name: lookup(values, code[name]) for name, values in self._values.items()}
