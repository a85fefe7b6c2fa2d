"""What the kernel's clocks say of the time in which each thread did not run."""

from dataclasses import replace

import numpy as np

from cutaway.ingest.spool_file import Record, Spool, index_of
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import NONE
from cutaway.model.profile import Threads


def with_time_off_cpu(spool: Spool, tasks: Tasks) -> Threads:
    """Up to each thread's last clock reading: of the time after a kill, nothing is known."""
    threads, readings = tasks.threads, spool.bulk[Record.RUNNABLE]
    off_cpu = np.maximum(tasks.last_clock_at - threads.begin_time - threads.kernel_cpu_time, 0)
    thread = index_of(tasks.thread_ids, readings["thread"])
    runnable = np.full(len(threads), NONE)
    np.maximum.at(runnable, thread[thread != NONE], readings["value"][thread != NONE])
    return replace(threads, off_cpu_time=off_cpu, runnable_time=np.minimum(runnable, off_cpu))
