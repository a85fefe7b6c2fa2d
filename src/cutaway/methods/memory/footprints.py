"""Each process's live and resident bytes over time."""

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.ingest.journal import LoggedArray
from cutaway.methods.memory.peaks import Peaks
from cutaway.model.columnar import NONE, Array, distinct, lookup, rows_by, sum_by
from cutaway.model.profile import Allocations, Footprints, Processes, Residences

_FEWEST_MOMENTS = 20
_STEPS_IN_A_SLICE, _SHORTEST_STEP = 500, 100_000
_AMOUNT = np.dtype([("process", "i4"), ("timestamp", "i8"), ("bytes", "i8")])


class FootprintHistory:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._changes = LoggedArray(intake.journal, "live_changes", _AMOUNT)
        self._table_sizes = LoggedArray(intake.journal, "table_sizes", _AMOUNT)

    def note(self, rows: Allocations, table_bytes: Array) -> None:
        """Each row's change counts half where it begins, and half where it ends."""
        identities = self._intake.identities
        owner = [
            identities.row_of_process.get(each, NONE) for each in table_bytes["process"].tolist()
        ]
        sizes = _amounts(
            np.array(owner), table_bytes["timestamp"] - self._intake.origin, table_bytes["bytes"]
        )
        self._table_sizes.extend(sizes[sizes["process"] != NONE])
        changing = np.flatnonzero(rows.live_bytes_at_end)
        if not len(changing):
            return
        process = np.tile(
            identities.births.process[identities.thread_of(rows.context[changing])], 2
        )
        times = np.append(rows.timestamp[changing], rows.end_time[changing])
        change = rows.live_bytes_at_end[changing]
        halves = np.append(change // 2, change - change // 2)
        step = max(np.ptp(times) // _STEPS_IN_A_SLICE, _SHORTEST_STEP)
        first, group = distinct(process, times // step)
        ends = (times[first] // step + 1) * step
        self._changes.extend(_amounts(process[first], ends, sum_by(group, halves, len(first))))

    def table(
        self, processes: Processes, readings: Array, peaks: Peaks, residences: Residences
    ) -> Footprints:
        changes, sizes = (
            np.sort(each.values, order="timestamp") for each in (self._changes, self._table_sizes)
        )
        changes_of, sizes_of = rows_by(changes["process"]), rows_by(sizes["process"])
        readings_of, parts = rows_by(readings["pid"]), [Footprints.of()]
        for process, (peak_time, at_peak) in enumerate(
            zip(peaks.times, peaks.live_bytes, strict=True)
        ):
            begin, end = processes.begin_time[process], processes.end_time[process]
            own = readings[readings_of.get(processes.pid[process], [])]
            times = own["timestamp"] - self._intake.origin
            own, times = (
                own[(times >= begin) & (times <= end)],
                times[(times >= begin) & (times <= end)],
            )
            own_sizes, own_changes = (
                sizes[sizes_of.get(process, [])],
                changes[changes_of.get(process, [])],
            )
            table_bytes = _level_at(times, own_sizes["timestamp"], own_sizes["bytes"])
            resident = np.maximum(own["resident_bytes"] - _agents(times, own, table_bytes), 0)
            if len(processes) == 1:  # The agent's own readings do not divide shared pages.
                times = np.append(times, np.clip(residences.timestamp, begin, end))
                order = np.argsort(times, kind="stable")
                times, resident = (
                    times[order],
                    np.append(resident, residences.resident_bytes)[order],
                )

            peak = np.clip(peak_time, begin, end)
            moments = np.unique(
                np.r_[times, np.linspace(begin, end, _FEWEST_MOMENTS, dtype="i8"), peak]
            )
            changed_at = np.minimum(own_changes["timestamp"], end)
            live = _level_at(moments, changed_at, np.cumsum(own_changes["bytes"]))
            parts.append(
                Footprints.of(
                    timestamp=moments,
                    process=np.full(len(moments), process),
                    live_bytes=np.where(
                        moments == peak, at_peak, np.clip(live, 0, max(at_peak, 0))
                    ),
                    resident_bytes=lookup(resident, np.searchsorted(times, moments, "right") - 1),
                )
            )
        return Footprints.concatenate(parts)


def _agents(times: Array, readings: Array, table_bytes: Array) -> Array:
    """The agent's resident bytes. Its table of blocks can grow fast, and tells of each step. The
    rest grows slowly, and is known at some of the readings."""
    is_known = readings["agent_bytes"] != NONE
    if not is_known.any():
        return table_bytes
    rest = np.interp(times, times[is_known], (readings["agent_bytes"] - table_bytes)[is_known])
    result: Array = table_bytes + rest.astype(np.int64)
    return result


def _amounts(process: Array, timestamp: Array, size: Array) -> Array:
    amounts = np.zeros(len(process), _AMOUNT)
    amounts["process"], amounts["timestamp"], amounts["bytes"] = process, timestamp, size
    return amounts


def _level_at(moments: Array, times: Array, levels: Array) -> Array:
    """The latest level at each moment, or 0 before the first."""
    result: Array = np.append(0, levels)[np.searchsorted(times, moments, "right")]
    return result
