"""The process and thread of a row that merges many stacks, where they are all the same.

A row's events agree on a value exactly when its codes have no variance. That takes only sums,
which pass through every view the way the measures do.
"""

import numpy as np

from cutaway.model.profile import Profile
from cutaway.model.table import NONE, Array, lookup


def thread_columns(profile: Profile) -> dict[str, Array]:
    """For each thread."""
    threads, processes = profile.threads, profile.processes
    return {
        "process_id": processes.pid[threads.process],
        "unique_process_id": threads.process.astype(np.int64) + 1,
        "process_name": processes.name[threads.process],
        "thread_id": threads.tid,
        "thread_name": threads.name,
    }


class Owners:
    def __init__(self, profile: Profile, threads: Array) -> None:
        self._threads = np.unique(threads)
        self._values: dict[str, Array] = {}
        self._codes: dict[str, Array] = {}
        for name, column in thread_columns(profile).items():
            self._values[name], codes = np.unique(column[self._threads], return_inverse=True)
            if len(self._values[name]) > 1:
                self._codes[name] = codes

    def evidence(self, threads: Array) -> Array:
        position = np.searchsorted(self._threads, threads)
        powers = [codes[position] ** power for codes in self._codes.values() for power in (1, 2)]
        return np.column_stack([np.ones(len(threads), np.int64), *powers])

    def columns(self, summed_evidence: Array) -> dict[str, Array]:
        count, *sums = summed_evidence.T
        code = dict.fromkeys(self._values, np.where(count > 0, 0, NONE))
        for name, total, squares in zip(self._codes, sums[::2], sums[1::2], strict=True):
            mean = total // np.maximum(count, 1)
            agree = (count > 0) & (total == mean * count) & (squares == mean * total)
            code[name] = np.where(agree, mean, NONE)
        return {name: lookup(values, code[name]) for name, values in self._values.items()}
