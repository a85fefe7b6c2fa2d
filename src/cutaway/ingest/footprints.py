"""Each process's live and resident bytes over time."""

import numpy as np

from cutaway.ingest.spool_file import Record, Spool
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import NONE, Array, lookup, rows_by
from cutaway.model.profile import Allocations, Footprints

_FEWEST_MOMENTS = 20


def read_footprints(
    spool: Spool, tasks: Tasks, allocations: Allocations, peak_time: Array, origin: int
) -> Footprints:
    processes, parts = tasks.processes, [Footprints.of()]
    readings_of = rows_by(spool.resident_readings["pid"])
    tables_of: dict[int, list[tuple[int, int]]] = {}
    for fact in spool.facts[Record.TABLE_BYTES]:
        tables_of.setdefault(fact.id, []).append((fact.timestamp - origin, fact.value))
    rows_of = rows_by(tasks.threads.process[allocations.thread])
    for process in range(len(processes)):
        begin, end = processes.begin_time[process], processes.end_time[process]
        readings = spool.resident_readings[readings_of.get(processes.pid[process], [])]
        times, resident = readings["timestamp"] - origin, readings["resident_bytes"]
        is_kept = (times >= begin) & (times <= end)
        times, resident = times[is_kept], resident[is_kept]
        grown_at, table_bytes = np.array([(0, 0), *tables_of.get(tasks.process_ids[process], [])]).T
        resident = np.maximum(
            resident - table_bytes[np.searchsorted(grown_at, times, "right") - 1], 0
        )

        peak = np.clip(peak_time[process], begin, end)
        moments = np.unique(
            np.r_[times, np.linspace(begin, end, _FEWEST_MOMENTS, dtype="i8"), peak]
        )
        own = allocations.take(rows_of.get(process, np.zeros(0, np.int64)))
        at_peak = own.live_bytes_at_peak.sum()
        live = np.clip(_live_at(moments, own), 0, max(at_peak, 0))
        live[moments == peak] = at_peak
        parts.append(
            Footprints.of(
                timestamp=moments,
                process=np.full(len(moments), process),
                live_bytes=live,
                resident_bytes=lookup(resident, np.searchsorted(times, moments, "right") + NONE),
            )
        )
    return Footprints.concatenate(parts)


def _live_at(moments: Array, allocations: Allocations) -> Array:
    """Each row's change counts half where it begins, and half where it ends."""
    times = np.append(allocations.timestamp, allocations.end_time)
    half = allocations.live_bytes_at_end // 2
    order = np.argsort(times, kind="stable")
    running = np.append(0, np.cumsum(np.append(half, allocations.live_bytes_at_end - half)[order]))
    result: Array = running[np.searchsorted(times[order], moments, "right")]
    return result
