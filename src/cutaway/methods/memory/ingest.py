"""The agent's totals for each allocating stack, as the tables of memory."""

from dataclasses import replace

import numpy as np

from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.methods.memory.block_types import BlockTypes
from cutaway.methods.memory.footprints import FootprintHistory
from cutaway.methods.memory.pages import growth_rows, resident_warnings
from cutaway.methods.memory.peaks import Peaks
from cutaway.methods.memory.residences import residences
from cutaway.methods.memory.retainers.ingest import HeapGraphs
from cutaway.methods.memory.slices.ingest import SliceIngest
from cutaway.model.columnar import NONE, Array, Table
from cutaway.model.profile import Allocations, ProfileData, Residences
from cutaway.spool import facts, records

_SMALLEST_MEASURED = 1 << 20


def ingest_for(intake: Intake) -> MethodIngest:
    return SliceIngest(intake) if intake.is_endless else Ingest(intake)


class Ingest(MethodIngest):
    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._types, self._peaks = BlockTypes(intake), Peaks(intake)
        self._history = FootprintHistory(intake)
        self._residences = Residences.of()
        self._graphs = HeapGraphs(intake)

    def take(self, piece: Slice) -> dict[str, Table]:
        intake, blocks = self.intake, piece.records[records.HeapTotals]
        context = intake.identities.contexts(blocks["context"])
        is_whole = (context != NONE) & (blocks["last"] != 0)
        if not is_whole.all():
            blocks, context = blocks[is_whole], context[is_whole]
        thread = intake.identities.thread_of(context)
        knows_untouched = ~self._has_swapped()[intake.identities.births.process[thread]]
        rows = self._rows(blocks, context, knows_untouched)
        corrections = self._peaks.corrections(rows, blocks, knows_untouched, piece.settled)
        self._graphs.take(piece)
        self._history.note(rows, piece.records[records.TableBytes])
        least_large = _SMALLEST_MEASURED * np.maximum(rows.live_allocations_at_end, 1)
        intake.for_each_thread("memory.has_large")[
            thread[rows.live_bytes_at_end >= least_large]
        ] = True
        # A first object of a new type leaves an empty row under its allocator's name.
        has_amount = (rows.allocations != 0) | (rows.bytes != 0) | (rows.max_lifetime != NONE)
        has_amount |= rows.untouched_bytes_at_end != 0
        if piece.ending:  # It needs stacks, which cannot be had once they are finished.
            self._residences = residences(intake)
        growth = growth_rows(intake, self._types, piece.records[records.ResidentGrowth])
        return {
            "allocations": Allocations.concatenate([rows.take(has_amount), corrections, growth])
        }

    def _has_swapped(self) -> Array:
        """For each process. Pages in swap would pass for untouched."""
        readings = self.intake.spool.resident_readings()
        pids = [fact.pid for fact in self.intake.identities.processes]
        return np.isin(pids, readings["pid"][readings["has_swapped"] != 0])

    def _rows(self, blocks: Array, context: Array, knows_untouched: Array) -> Allocations:
        ticks = self.intake.ticks
        stack, type_row = self._types.classify(
            self.intake.stacks.rows(blocks["stack"]), blocks["type"]
        )
        balance = blocks["bytes"] - blocks["freed_bytes"]
        untouched = blocks["untouched_at_end"] * knows_untouched
        has_freed = (blocks["freed_bytes"] != 0) | (blocks["freed_allocations"] != 0)
        return Allocations.of(
            timestamp=ticks.time_at(blocks["first"]),
            end_time=ticks.time_at(np.maximum(blocks["first"], blocks["last"])),
            cohort=np.maximum(blocks["cohort"] - self.intake.origin, 0),
            resident_growth=np.zeros(len(blocks), np.int64),
            context=context,
            stack=stack,
            type=type_row,
            allocations=blocks["allocations"],
            bytes=blocks["bytes"],
            live_bytes_at_peak=balance,
            live_bytes_at_end=balance,
            live_allocations_at_end=blocks["allocations"] - blocks["freed_allocations"],
            untouched_bytes_at_peak=untouched,
            untouched_bytes_at_end=untouched,
            lifetime_sum=np.rint(blocks["lifetimes"] * ticks.tick),
            max_lifetime=np.where(has_freed, ticks.nanoseconds(blocks["longest_lifetime"]), NONE),
        )

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        readings = self._graphs.undisturbed(self.intake.spool.resident_readings())
        profile = self._graphs.finish(profile)
        return replace(
            profile,
            run=replace(profile.run, warnings=profile.run.warnings + self._unseen(readings)),
            types=self._types.table(),
            footprints=self._history.table(
                ending.processes, readings, self._peaks, self._residences
            ),
            residences=self._residences,
        )

    def _unseen(self, readings: Array) -> list[str]:
        """What this recording cannot tell of its memory."""
        intake, identities = self.intake, self.intake.identities
        measured = [fact.process for fact in intake.facts.of(facts.ProcessEnd)]
        measured += [fact.process for fact in intake.facts.of(facts.Exec)]
        is_unmeasured = ~np.isin([fact.id for fact in identities.processes], measured)
        has_large = intake.for_each_thread("memory.has_large") != 0
        of_killed = (
            "A process was killed or still runs, so its live bytes include any that were never "
            "touched; compare them with its resident bytes."
        )
        was_killed = bool((is_unmeasured[identities.births.process] & has_large).any())
        return [of_killed] * was_killed + resident_warnings(readings, tells_untouched=True)
