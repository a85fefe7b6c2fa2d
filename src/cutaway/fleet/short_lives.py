"""One row for the many threads or processes that came and went within a slice."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, max_by, sum_by
from cutaway.model.profile import Processes, Threads
from cutaway.model.time_slice import TimeSlice
from cutaway.store.merge import renumbered_table

MOST_SHORT_LIVES = 64
SHORT_THREADS, SHORT_RUNS = "[short-lived threads]", "[many short runs]"


class Folded(NamedTuple):
    processes: Processes
    threads: Threads
    new_process: Array
    new_thread: Array
    process_count: int
    thread_count: int
    """Of those that were folded, and lived in this slice."""


def fold_short_lives(piece: TimeSlice, must_stay: Array) -> Folded:
    """Such a row has no id, and its life begins with the recorder, so it is one in all slices.

    `must_stay` is for each thread."""
    processes, threads = piece.profile.processes, piece.profile.threads
    is_short_process = _is_one_of_many(piece, processes)
    is_short_process[threads.process[must_stay]] = False
    names = np.unique(processes.name, return_inverse=True)[1]
    processes, new_process = _folded(processes, is_short_process, names, pid=NONE)
    is_folded = processes.pid == NONE
    processes.command[is_folded] = [f"{name} {SHORT_RUNS}" for name in processes.name[is_folded]]
    processes = renumbered_table(processes, {"processes": new_process})
    processes = replace(processes, parent=np.where(processes.pid == NONE, NONE, processes.parent))

    is_short = is_short_process[threads.process] | _is_one_of_many(piece, threads) & ~must_stay
    threads = renumbered_table(threads, {"processes": new_process})
    kept, new_thread = _folded(threads, is_short, threads.process, tid=NONE, name=SHORT_THREADS)
    for name in ("kernel_cpu_time", "off_cpu_time", "runnable_time"):
        amounts = getattr(threads, name)
        is_known = sum_by(new_thread, (amounts != NONE).astype(int), len(kept)) > 0
        sums = sum_by(new_thread, amounts.clip(0), len(kept))
        getattr(kept, name)[:] = np.where(is_known, sums, NONE)
    lived_here = piece.profile.processes.end_time >= piece.begin
    return Folded(
        processes,
        kept,
        new_process,
        new_thread,
        int(np.count_nonzero(is_short_process & lived_here)),
        int(np.count_nonzero(is_short & (threads.end_time >= piece.begin))),
    )


def _is_one_of_many(piece: TimeSlice, lives: Processes | Threads) -> Array:
    is_short = (lives.begin_time >= piece.begin) & (lives.end_time < piece.end)
    is_short |= lives.end_time < piece.begin  # Each of these may have left a block that is live.
    result: Array = is_short & (is_short.sum() > MOST_SHORT_LIVES)
    return result


def _folded(lives: Any, is_short: Array, likeness: Array, **blanks: object) -> tuple[Any, Array]:
    first, new = distinct(is_short, np.where(is_short, likeness, np.arange(len(lives))))
    kept = replace(lives.take(first), end_time=max_by(new, lives.end_time, len(first)))
    for name, blank in (blanks | {"begin_time": 0}).items():
        getattr(kept, name)[is_short[first]] = blank
    return kept, new
