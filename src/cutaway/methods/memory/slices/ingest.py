"""The agent's word of each sampled block, as slices that need no other."""

from dataclasses import dataclass, replace

import numpy as np

from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.ingest.stacks import marker_stack
from cutaway.methods.memory.block_types import BlockTypes
from cutaway.methods.memory.pages import growth_rows, resident_warnings
from cutaway.methods.memory.slices.residents import fullest_moment
from cutaway.methods.memory.slices.thinning import thinned_unnamed
from cutaway.model.columnar import NONE, Array, Table, change, distinct, number, reference, sum_by
from cutaway.model.profile import PAGES_TYPE, Allocations, Marker, Processes, ProfileData
from cutaway.spool import records
from cutaway.spool.records import HeapStep

_MOMENTS_IN_A_GATHERING = 100


@dataclass(frozen=True, eq=False)
class _Sums(Table):
    """Stacks and types are the agent's, since a free names them so."""

    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    type_id: Array = number()
    timestamp: Array = number()
    allocations: Array = change()
    bytes: Array = change()
    live_allocations: Array = change()
    live_bytes: Array = change()
    early_rise: Array = change()
    late_rise: Array = change()

    def summed(self, *more_keys: str) -> "_Sums":
        keys = ("context", "stack", "type_id", *more_keys)
        first, row = distinct(*(getattr(self, name) for name in keys))
        amounts = self.columns().keys() - {*keys, "timestamp"}
        sums = {name: sum_by(row, getattr(self, name), len(first)) for name in amounts}
        return replace(self.take(first), **sums)


def _summed_growth(rows: Allocations) -> Allocations:
    rows = rows.take(rows.resident_growth > 0)
    first, row = distinct(rows.context, rows.stack)
    none = np.zeros(len(first), np.int64)
    growth = sum_by(row, rows.resident_growth, len(first))
    return replace(rows.take(first), resident_growth=growth, early_rise=none, late_rise=none)


class SliceIngest(MethodIngest):
    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._types = BlockTypes(intake)
        self._warnings: list[str] = []
        self._step = 0

    def take(self, piece: Slice) -> dict[str, Table]:
        intake, changes = self.intake, self._changes(piece.records)
        growth = growth_rows(intake, self._types, piece.records[records.ResidentGrowth])
        growth = _summed_growth(intake.journal.with_carried("gathered_growth", growth))
        if not piece.cut:
            self._gather(changes)
            intake.journal.carry("gathered_growth", growth)
            return {}
        processes = piece.cut.lives.processes
        edges = range(piece.cut.begin, piece.cut.begin + piece.cut.lives.wall_time)
        changes = self._with_rises(
            intake.journal.with_carried("gathered", changes), processes, edges
        )
        sums = intake.journal.with_carried("live", changes).summed()
        process = self._process_of(sums.context)
        is_kept = ((sums.live_bytes != 0) | (sums.live_allocations != 0)) & ~piece.settled[process]
        names = ("context", "stack", "type_id", "live_bytes", "live_allocations")
        intake.journal.carry(
            "live", _Sums.of(**{name: getattr(sums, name)[is_kept] for name in names})
        )

        has_ended = processes.end_time < edges.stop
        counts = ~has_ended
        if piece.ending:
            # They ended with the recording, and none took their place, so they all ran at once.
            counts = processes.end_time >= processes.begin_time.max(initial=0)
            has_ended[:] = True
        blocks = self._block_rows(sums, counts[process], has_ended[process])
        rows, self._step = thinned_unnamed(
            intake.stacks.parent,
            Allocations.concatenate([blocks, growth]),
            intake.origin + edges.start,
        )
        has_blocks = rows.resident_growth == 0
        rows.stack[has_blocks], rows.type[has_blocks] = self._types.classify(
            rows.stack[has_blocks], rows.type[has_blocks]
        )
        rows = Allocations.concatenate([rows, self._resident_rows(processes, edges)])
        rows.timestamp[:], rows.end_time[:] = edges.start, edges.stop
        return {"allocations": rows}

    def _process_of(self, context: Array) -> Array:
        identities = self.intake.identities
        result: Array = identities.births.process[identities.thread_of(context)]
        return result

    def _changes(self, found: dict[records.Layout, Array]) -> _Sums:
        changes, blocks = found[records.HeapChange], found[records.HeapBlock]
        context = self.intake.identities.contexts(changes["context"])
        changes, blocks, context = (each[context != NONE] for each in (changes, blocks, context))
        is_new = changes["step"] == HeapStep.ALLOCATED
        # A block's type may come to light only after its slice is written.
        is_corrected = changes["step"] == HeapStep.CORRECTED
        is_new[is_corrected] = np.isin(blocks["birth"][is_corrected], blocks["birth"][is_new])
        return _Sums.of(
            context=context,
            stack=self.intake.stacks.rows(changes["stack"]),
            type_id=blocks["block_type"],
            timestamp=changes["timestamp"] - self.intake.origin,
            allocations=blocks["allocations"] * is_new,
            bytes=changes["bytes"] * is_new,
            live_allocations=blocks["allocations"],
            live_bytes=changes["bytes"],
        )

    def _gather(self, changes: _Sums) -> None:
        """Until the slice ends, nobody knows where its middle is."""
        if not len(changes):
            return
        journal, times = self.intake.journal, changes.timestamp
        times -= times % (np.ptp(times) // _MOMENTS_IN_A_GATHERING + 1)
        changes = changes.summed("timestamp")
        changes.timestamp[changes.live_bytes == 0] = 0  # These make no rise, whenever they were.
        journal.carry("gathered", journal.with_carried("gathered", changes).summed("timestamp"))

    def _with_rises(self, changes: _Sums, processes: Processes, edges: range) -> _Sums:
        begin, end = (
            each.clip(edges.start, edges.stop)
            for each in (processes.begin_time, processes.end_time)
        )
        is_early = changes.timestamp < ((begin + end) // 2)[self._process_of(changes.context)]
        rise = changes.live_bytes
        return replace(changes, early_rise=rise * is_early, late_rise=rise * ~is_early)

    def _block_rows(self, sums: _Sums, counts_at_end: Array, has_ended: Array) -> Allocations:
        """With the agent's stacks and types."""
        # A thread that was interrupted may tell of a block after another has told of its free.
        live_bytes = sums.live_bytes.clip(0) * counts_at_end
        return Allocations.of(
            context=sums.context,
            stack=sums.stack,
            type=sums.type_id,
            allocations=sums.allocations,
            bytes=sums.bytes,
            resident_growth=np.zeros(len(sums), np.int64),
            live_bytes_at_end=live_bytes,
            live_allocations_at_end=sums.live_allocations.clip(0) * counts_at_end,
            early_rise=sums.early_rise,
            # What a process lets go of as it ends does not undo its growth.
            late_rise=np.where(has_ended, sums.late_rise.clip(0), sums.late_rise),
        )

    def _resident_rows(self, processes: Processes, edges: range) -> Allocations:
        intake = self.intake
        process, readings = fullest_moment(
            intake.spool.resident_readings(), intake.origin, processes, edges
        )
        self._warnings = resident_warnings(readings, tells_untouched=False)
        followed, first_thread = np.unique(intake.identities.births.process, return_index=True)
        has_thread = np.isin(process, followed)
        thread = first_thread[np.searchsorted(followed, process[has_thread])]
        resident = readings["resident_bytes"] - readings["agent_bytes"].clip(0)
        return Allocations.of(
            context=intake.identities.own_context(thread),
            stack=np.full(len(thread), marker_stack(Marker.NOT_SAMPLED)),
            type=np.full(len(thread), self._types.row(PAGES_TYPE)),
            resident_growth=np.zeros(len(thread), np.int64),
            resident_bytes=resident.clip(0)[has_thread],
        )

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        if self.intake.session.verdict is None:
            self._warnings.append("Live bytes leave out the blocks that are older than the attach.")
        run = replace(
            profile.run,
            warnings=profile.run.warnings + self._warnings,
            thinned_bytes=self._step or None,
        )
        return replace(profile, run=run, types=self._types.table())
