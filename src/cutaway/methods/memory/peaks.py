"""What was live at each process's peak, which is known only once the process has ended.

Rows are written as if a higher peak were still to come, by when all of them would stand as they
ended. What changed after the highest peak so far is kept aside. A higher peak makes that void; if
none comes, it is taken back out in rows of its own.
"""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.model.columnar import NONE, Array, Table, distinct, number, small_number, sum_by
from cutaway.model.profile import Allocations


@dataclass(frozen=True, eq=False)
class _SincePeak(Table):
    context: Array = small_number()
    stack: Array = small_number()
    type: Array = small_number()
    live_bytes: Array = number()
    untouched_bytes: Array = number()


class Peaks:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    def _for_each_process(self, name: str) -> Array:
        return self._intake.journal.totals(f"peaks.{name}", len(self._intake.identities.processes))

    def _process_of(self, context: Array) -> Array:
        identities = self._intake.identities
        result: Array = identities.births.process[identities.thread_of(context)]
        return result

    @property
    def live_bytes(self) -> Array:
        return self._for_each_process("live_bytes")

    @property
    def times(self) -> Array:
        ticks = self._for_each_process("ticks")
        times = np.full(len(ticks), NONE)
        times[ticks > 0] = self._intake.ticks.time_at(ticks[ticks > 0])
        return times

    def corrections(
        self, rows: Allocations, blocks: Array, knows_untouched: Array, settled: Array
    ) -> Allocations:
        """Notes the rows that were made of these blocks, and corrects the settled processes."""
        journal, process = self._intake.journal, self._process_of(rows.context)
        peak, last = self._for_each_process("ticks"), self._for_each_process("last")
        earlier_peak = peak.copy()
        np.maximum.at(peak, process, blocks["peak"])
        np.maximum.at(last, process, blocks["last"])
        new = _SincePeak.of(
            context=rows.context,
            stack=rows.stack,
            type=rows.type,
            live_bytes=rows.live_bytes_at_end - blocks["bytes_at_peak"],
            untouched_bytes=rows.untouched_bytes_at_end
            - blocks["untouched_at_peak"] * knows_untouched,
        )
        new = new.take((blocks["peak"] == peak[process]) & _is_change(new))
        earlier = journal.with_carried("peaks.since", _SincePeak.of())
        earlier = earlier.take((peak == earlier_peak)[self._process_of(earlier.context)])
        since = _summed(_SincePeak.concatenate([earlier, new]))
        is_due = settled[self._process_of(since.context)]
        journal.carry("peaks.since", since.take(~is_due))

        due = since.take(is_due)
        # Threads share their changes in steps, so the last few can top the peak unnoticed.
        ends_higher = sum_by(self._process_of(due.context), due.live_bytes, len(peak)) > 0
        peak[ends_higher] = last[ends_higher]
        due = due.take(~ends_higher[self._process_of(due.context)])
        self.live_bytes[:] += sum_by(process, rows.live_bytes_at_peak, len(peak))
        self.live_bytes[:] -= sum_by(self._process_of(due.context), due.live_bytes, len(peak))
        time = np.maximum(self.times, 0)[self._process_of(due.context)]
        return Allocations.of(
            timestamp=time,
            end_time=time,
            context=due.context,
            stack=due.stack,
            type=due.type,
            resident_growth=np.zeros(len(time), np.int64),
            live_bytes_at_peak=-due.live_bytes,
            untouched_bytes_at_peak=-due.untouched_bytes,
        )


def _is_change(rows: _SincePeak) -> Array:
    result: Array = (rows.live_bytes != 0) | (rows.untouched_bytes != 0)
    return result


def _summed(rows: _SincePeak) -> _SincePeak:
    first, row = distinct(rows.context, rows.stack, rows.type)
    sums = rows.take(first)
    sums.live_bytes[:] = sum_by(row, rows.live_bytes, len(first))
    sums.untouched_bytes[:] = sum_by(row, rows.untouched_bytes, len(first))
    return sums.take(_is_change(sums))
