"""One slice's share of what goes on for many: lives, CPU time and spans."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cutaway.ingest.clocks import Readings
from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.identities import Endings
from cutaway.ingest.intake import Cut, Intake
from cutaway.ingest.lives import Lives, read_lives
from cutaway.ingest.survivors import clocks_if_seen, gone_among
from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.run import Run
from cutaway.spool import facts
from cutaway.spool.extents import FOREVER

_PERIODS_WITHOUT_READING = 3


class Shares:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._cpu_time_owed = 0

    def cut(
        self,
        endings: Endings,
        stretch: range,
        is_last: bool,
        reads_clocks: bool,
    ) -> Cut:
        intake, births = self._intake, self._intake.identities.births
        ended = endings.by_process_id()
        living = None if is_last else self._living(endings, ended)
        if living is not None:
            self._read_clocks(living, stretch.stop, reads_clocks)
        known = (intake.facts, intake.identities, intake.clocks, intake.signs)
        lives = read_lives(intake.session, intake.spool.header, *known, stretch.stop, living)
        for table in (lives.processes, lives.threads):
            np.minimum(table.end_time, stretch.stop, out=table.end_time)
        np.maximum(intake.signs.last_active, lives.threads.end_time, out=intake.signs.last_active)

        long_ago = FOREVER if is_last else stretch.stop - intake.longest_lag
        ends = [ended.get(fact.id, FOREVER) - intake.origin for fact in intake.identities.processes]
        is_process_over = np.array(ends, np.int64) < long_ago
        unread = intake.spool.writers_of_unread_blocks()
        is_process_over &= ~np.isin([fact.id for fact in intake.identities.processes], unread)
        is_process_over |= is_last
        ids = [fact.thread for fact in intake.facts.of(facts.ThreadEnd)]
        has_ended = intake.clocks.latest.is_last | np.isin(births.id, ids)
        # The first thread stays, to bear the CPU time of those that were never followed.
        has_ended[np.unique(births.process, return_index=True)[1]] = False
        is_over = is_process_over[births.process] | (
            has_ended & (lives.threads.end_time < long_ago)
        )
        lives.unfollowed_time[~is_process_over] = 0
        return Cut(stretch.start, self._share_of(lives, stretch), is_over, is_process_over)

    def _living(self, endings: Endings, ended: Mapping[int, int]) -> Array:
        processes, told = (
            self._intake.identities.processes,
            self._intake.facts.by(facts.ProcessEnd, "process"),
        )
        silent = [fact for fact in processes if fact.id not in ended and fact.id not in told]
        gone = gone_among(silent)
        for fact in gone:
            endings.note_gone(fact, time.monotonic_ns())
        ids = {fact.id for fact in silent} - {fact.id for fact in gone}
        return np.flatnonzero([fact.id in ids for fact in processes])

    def _read_clocks(self, living: Array, horizon: int, reads_clocks: bool) -> None:
        """For threads that do not, or whose sampler has been silent for long."""
        intake, births, latest = (
            self._intake,
            self._intake.identities.births,
            self._intake.clocks.latest,
        )
        from_outside = intake.facts.by(facts.AddressSpace, "process")
        found = {
            row: clocks_if_seen(intake.session, fact)
            for row in living.tolist()
            if (fact := intake.identities.processes[row]).id not in from_outside
        }
        threads = zip(births.process.tolist(), births.tid.tolist(), strict=True)
        clock = np.array([found.get(row, {}).get(str(tid), 0) for row, tid in threads], np.int64)
        least_gain = 0
        if reads_clocks:  # What may have been used since the horizon will have samples.
            clock -= time.monotonic_ns() - intake.origin - horizon
            least_gain = _PERIODS_WITHOUT_READING * intake.spool.header.settings.period
        clock = np.minimum(clock, latest.clock + horizon - latest.timestamp)
        thread = np.flatnonzero((clock > latest.clock + least_gain) & ~latest.is_last)
        intake.clocks.add(
            Readings.of(
                thread=thread,
                timestamp=np.full(len(thread), horizon),
                clock=clock[thread],
                stops_sampler=latest.stops_sampler[thread],
            )
        )

    def _share_of(self, lives: Lives, stretch: range) -> Lives:
        intake, threads = self._intake, lives.threads
        cpu_time = _growth(intake.for_each_thread("told.cpu_time"), threads.kernel_cpu_time)
        life = threads.end_time - np.maximum(threads.begin_time, stretch.start)
        off_cpu = np.maximum(life - cpu_time, 0)
        # A thread may tell of it only as it ends, and that is then not this slice's alone.
        was_known = intake.for_each_thread("told.has_runnable")
        is_share = (threads.runnable_time != NONE) & (
            (was_known != 0) | (threads.begin_time >= stretch.start)
        )
        was_known[threads.runnable_time != NONE] = True
        runnable = _growth(intake.for_each_thread("told.runnable"), threads.runnable_time)
        return replace(
            lives,
            wall_time=len(stretch),
            threads=replace(
                threads,
                kernel_cpu_time=cpu_time,
                off_cpu_time=off_cpu,
                runnable_time=np.where(is_share, np.minimum(runnable, off_cpu), NONE),
            ),
            start_cost=_growth(intake.for_each_thread("told.start_cost"), lives.start_cost),
            unfollowed_time=_growth(
                intake.for_each_process("told.unfollowed"), lives.unfollowed_time
            ),
        )

    def with_cpu_time(self, run: Run, lives: Lives) -> Run:
        """Samples come in whole periods, and may be ahead of the clocks. The kernel's figure then
        borrows from the next slice, so that neither a slice nor a sum is off."""
        owed = self._cpu_time_owed + lives.cpu_time
        kernel = max(owed, self._intake.journal.count("sampled_time"))
        self._cpu_time_owed = max(owed - kernel, -self._intake.spool.header.settings.period)
        unfollowed = int(lives.unfollowed_time.sum())
        return replace(run, kernel_cpu_time=kernel, unfollowed_cpu_time=min(unfollowed, kernel))

    def untold_spans(self, cut: Cut) -> Array:
        """Those whose end no earlier slice has had."""
        spans, identities = self._intake.spans.values, self._intake.identities
        is_told = self._intake.spans.is_told
        is_untold: Array = ~is_told
        is_told[:] = (spans["end_time"] != NONE) | cut.is_over[
            identities.thread_of(spans["context"])
        ]
        return is_untold

    def forget(self, forgetting: Forgetting) -> None:
        intake, is_dropped = self._intake, ~forgetting.is_kept["threads"]
        intake.signs.forgotten_cpu_time[:] += sum_by(
            intake.identities.births.process[is_dropped],
            intake.for_each_thread("told.cpu_time")[is_dropped],
            len(intake.identities.processes),
        )


def _growth(told: Array, totals: Array) -> Array:
    """What `told` lacks of the totals, and from now on has."""
    growth: Array = np.maximum(totals - told, 0)
    told += growth
    return growth
