"""Takes a spool in slices, while the program runs and afterwards, and puts a profile together."""

import fcntl
import pkgutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cutaway.ingest.clocks import ThreadClocks, TickClock
from cutaway.ingest.cpu_time import with_cpu_time
from cutaway.ingest.debug_files import Fetch, lacking_debug_files
from cutaway.ingest.frame_names import FrameNames, KeptNames
from cutaway.ingest.gaps import describe_gaps, unfollowed_programs
from cutaway.ingest.identities import Endings, Identities
from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import KnownFacts, due_and_later
from cutaway.ingest.lives import Lives, Signs, read_lives, read_processes
from cutaway.ingest.outputs import Outputs
from cutaway.ingest.owners import count_tasks, owner_tables
from cutaway.ingest.pauses import with_paused_time, without_pauses
from cutaway.ingest.program import read_origins
from cutaway.ingest.spans import SpanRows
from cutaway.ingest.stacks import StackRows
from cutaway.ingest.survivors import is_still_recording
from cutaway.model.columnar import Array, Table
from cutaway.model.profile import Cpus, Marks, PerfEvents, ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.run import Run
from cutaway.model.store import Store
from cutaway.model.text import decode
from cutaway.spool import facts, records
from cutaway.spool.extents import FOREVER, RawSlice, SliceBeginning, SpoolReader
from cutaway.spool.journal_files import JournalFiles
from cutaway.spool.session import Session
from cutaway.symbols import debuginfod
from cutaway.symbols.ownership import with_mine

# These say nothing of when a thread did what, so they need not wait for the horizon.
_UNTIMED = (records.Node, records.Ticks, records.Pace, *records.BLOCKS.values())
_SHARE_LEFT_TO_THE_END = 0.03
"""Reading ahead gets rarer as the run goes on."""


class BaseSlicer:
    """What recordings with and without an end have in common."""

    def __init__(
        self, session: Session, descriptor: int, journal: Journal, embeds_sources: bool
    ) -> None:
        self._descriptor, self._embeds_sources = descriptor, embeds_sources
        origin = session.monotonic_start
        known = KnownFacts(journal, origin)
        identities = Identities(known, journal, origin)
        self._intake = Intake(
            session=session,
            spool=SpoolReader(descriptor, journal.arrays.get("progress")),
            journal=journal,
            facts=known,
            identities=identities,
            spans=SpanRows(journal, identities, origin),
            signs=Signs(journal, identities, origin),
            stacks=StackRows(journal, self._new_names),
            clocks=ThreadClocks(journal, identities, origin),
            ticks=TickClock(journal, origin),
        )
        self._methods = self._ingests_of(session)
        self._ended: dict[int, int] = {}
        self._endings = Endings(known)

    def _ingests_of(self, session: Session) -> list[MethodIngest]:
        names = session.run.methods
        return [pkgutil.resolve_name(METHODS[name].ingest)(self._intake) for name in names]

    def _absorb(self, raw: RawSlice) -> Slice:
        intake = self._intake
        intake.facts.add(raw.facts)
        intake.identities.update()
        intake.stacks.add_nodes(raw.arrays.pop(records.Node), is_use=intake.is_endless)
        intake.ticks.advance(raw.arrays[records.Ticks])
        self._note_speed(raw.arrays[records.Pace])
        arrays = self._before_horizon(raw)
        intake.identities.add_contexts(arrays[records.Context])
        intake.spans.add(arrays[records.SpanEvent])
        count_tasks(intake, arrays[records.TaskStart])
        intake.clocks.advance(arrays[records.ThreadClock])
        intake.signs.note(arrays, intake.ticks)
        ends = np.array([self._ended.get(fact.id, FOREVER) for fact in intake.identities.processes])
        return Slice(
            records=arrays,
            horizon=raw.horizon - intake.origin,
            settled=(ends < raw.horizon) | raw.is_last,
            ending=None,
        )

    def _tables_of(self, piece: Slice) -> dict[str, Table]:
        intake = self._intake
        tables = {name: table for each in self._methods for name, table in each.take(piece).items()}
        for table in tables.values():
            if "context" in (columns := table.columns()):
                columns["thread"][:] = intake.identities.thread_of(columns["context"])
        return without_pauses(intake, tables)

    def _before_horizon(self, raw: RawSlice) -> dict[records.Layout, Array]:
        """Later records wait, since others of their time may be in extents not yet read."""
        waiting, arrays = self._intake.journal.arrays, dict(raw.arrays)
        timed = {layout: f"later.{layout.__name__}" for layout in arrays if layout not in _UNTIMED}
        for layout, name in timed.items():
            if len(earlier := waiting.pop(name, ())):
                arrays[layout] = np.append(earlier, arrays[layout].view(np.uint8)).view(layout)
        is_late = {
            layout: arrays[records.Wait if layout is records.WaitObject else layout]["timestamp"]
            >= raw.horizon
            for layout in timed
        }
        for layout, name in timed.items():
            if is_late[layout].any():
                rows = arrays[layout].view(np.uint8).reshape(-1, records.RECORD_BYTES)
                waiting[name] = rows.compress(is_late[layout], axis=0).ravel()
                arrays[layout] = rows.compress(~is_late[layout], axis=0).ravel().view(layout)
        return arrays

    def _note_speed(self, paces: Array) -> None:
        """Work gets done in proportion to speed, so it is speeds that are averaged."""
        journal, durations = (
            self._intake.journal,
            paces["duration"][paces["timestamp"] >= self._intake.origin],
        )
        journal.totals("speeds", 1, np.float64)[0] += (1 / np.maximum(durations, 1)).sum()
        journal.add("speed_count", len(durations))

    def _new_names(self) -> FrameNames:
        known, session = self._intake.facts, self._intake.session
        origins = read_origins(known, session, read_processes(known, session)[0])
        return FrameNames(known, session, origins, self._embeds_sources)

    def _profile_of(self, tables: dict[str, Any], store: Store, ending: Lives) -> ProfileData:
        intake, session = self._intake, self._intake.session
        cpu_times = session.cpu_times.values()
        marks = intake.facts.in_time_order(facts.Mark)
        marked_in = intake.identities.contexts(np.array([fact.context for fact in marks], np.int64))
        profile = ProfileData(
            run=self._run(ending),
            processes=ending.processes,
            threads=ending.threads,
            events=PerfEvents.of(name=list(session.events), period=list(session.events.values())),
            cpus=Cpus.of(
                cpu=list(map(int, session.cpu_times)),
                busy_time=[busy for busy, _ in cpu_times],
                idle_time=[idle for _, idle in cpu_times],
            ),
            marks=Marks.of(
                timestamp=[fact.timestamp - intake.origin for fact in marks],
                thread=intake.identities.thread_of(marked_in),
                name=[decode(fact.name) for fact in marks],
            ),
            store=store,
            **tables,
        )
        for method in self._methods:
            profile = method.finish(profile, ending)
        # A method may have named a source that no stack has.
        profile = replace(profile, sources=intake.stacks.names.code.sources.finish())
        run = with_cpu_time(intake, ending, profile.run, any(m.reads_clocks for m in self._methods))
        return replace(profile, run=run)

    def _run(self, ending: Lives) -> Run:
        intake, run = self._intake, self._intake.session.run
        count, speeds = intake.journal.count("speed_count"), intake.journal.arrays["speeds"]
        lost_outside = sum(fact.lost_count for fact in intake.facts.of(facts.Notice))
        return replace(
            run,
            wall_time=ending.wall_time,
            fixed_work_time=float(count / speeds[0]) if count else None,
            is_wide=intake.session.is_wide,
            lost_records=intake.spool.header.lost_records - intake.told_losses + lost_outside,
            unfollowed_processes=unfollowed_programs(intake).total(),
            warnings=run.warnings + describe_gaps(intake),
        )


class Slicer(BaseSlicer):
    def __init__(
        self,
        session: Session,
        descriptor: int,
        journal_files: JournalFiles | None,
        scratch_places: Sequence[Path | None] = (),
        embeds_sources: bool = False,
        is_live: bool = False,
        kept_names: KeptNames | None = None,
    ) -> None:
        """It goes on from wherever the journal's last writer got to. Only a live one writes it."""
        journal = Journal(journal_files, is_live)
        super().__init__(session, descriptor, journal, embeds_sources)
        self._kept_names, self._outputs = kept_names, Outputs(journal, scratch_places)
        self._read_ahead = SliceBeginning()
        """That of the next slice, less what has been named."""
        self._next_reading_ahead = 0

    def advance(self) -> bool:
        """While the program runs: takes a slice if a whole one is waiting, and reuses its space."""
        spool, journal = self._intake.spool, self._intake.journal
        if not journal.has_room_beside(spool.header):
            return False
        if spool.is_due_for_a_look:
            # Who has ended is settled before the look, which then sees all that they wrote.
            self._ended = self._endings.by_process_id()
            spool.look()
            spool.line_up(self._ended, is_over=False)
        missing = spool.slice_bytes - self._read_ahead.size
        is_time = time.monotonic_ns() >= self._next_reading_ahead
        if not (raw := spool.next_slice(FOREVER if is_time else None, missing)):
            return False
        if raw.size < missing:
            self._name_ahead(raw)
            return False
        self._outputs.log(self._take(raw)[0])
        journal.arrays["progress"] = spool.progress
        # A reader of the running recording must find each record in the journal or in the spool.
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1)
        journal.commit()
        spool.hand_back()
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1)
        self._intake.stacks.name_ahead()
        return True

    def _name_ahead(self, raw: RawSlice) -> None:
        """Names code and stacks before their slice is whole. Events wait for it, so that a short
        run's figures do not depend on when it was read."""
        intake, now = self._intake, time.monotonic_ns()
        self._next_reading_ahead = now + int((now - intake.origin) * _SHARE_LEFT_TO_THE_END)
        nodes, ahead = raw.arrays.pop(records.Node), self._read_ahead
        ahead.add(raw)
        due, ahead.facts = due_and_later(ahead.facts, raw.horizon)
        intake.facts.add(due)
        intake.stacks.add_nodes(nodes)
        if intake.facts.of(facts.Process):  # Until then, nobody knows whose code is the user's.
            intake.stacks.name_ahead()

    def finish(self, session: Session, fetch: Fetch | None = None) -> ProfileData:
        """Takes all that is left. It changes neither the spool nor the journal."""
        intake = self._intake
        intake.session, intake.journal.is_writing = session, False
        if session.saw_only_waits:
            self._methods = self._ingests_of(session)
        intake.spool.look()
        is_first = True
        while True:
            if is_first or intake.spool.is_due_for_a_look:
                is_first, self._ended = False, self._endings.by_process_id()
                intake.spool.line_up(self._ended, is_over=True)
            raw = intake.spool.next_slice()
            assert raw
            tables, ending = self._take(raw)
            if ending:
                if fetch and debuginfod.servers():
                    self._fetch_debug_files(fetch)
                return self._profile(tables, ending)
            self._outputs.keep(tables)

    def _fetch_debug_files(self, fetch: Fetch) -> None:
        stacks, modules = self._intake.stacks, self._intake.facts.by(facts.Module, "id")
        used = (modules[each] for each in stacks.modules_with_cost() if each in modules)
        if (lacking := lacking_debug_files(used)) and fetch(lacking):
            stacks.forget_names()

    def _take(self, raw: RawSlice) -> tuple[dict[str, Table], Lives | None]:
        raw, self._read_ahead = self._read_ahead.ended_by(raw), SliceBeginning()
        piece = self._absorb(raw)
        piece.ending = self._read_lives() if raw.is_last else None
        return self._tables_of(piece), piece.ending

    def _read_lives(self) -> Lives:
        intake = self._intake
        session, header = intake.session, intake.spool.header
        if session.run.wall_time:
            wall_time = session.run.wall_time
        elif is_still_recording(header, session):
            wall_time = time.monotonic_ns() - intake.origin
        else:
            last_reading = int(intake.clocks.latest.timestamp.max(initial=0))
            wall_time = max(
                intake.signs.last_heard, last_reading, intake.facts.last_timestamp - intake.origin
            )
        return read_lives(
            session, header, intake.facts, intake.identities, intake.clocks, intake.signs, wall_time
        )

    def _new_names(self) -> FrameNames:
        names, intake, kept = super()._new_names(), self._intake, self._kept_names
        return kept.instead_of(names, intake.facts, intake.session) if kept else names

    def _profile(self, last_tables: dict[str, Table], ending: Lives) -> ProfileData:
        intake, session = self._intake, self._intake.session
        store, small_tables = self._outputs.finish(last_tables)
        names = intake.stacks.settle_names(self._new_names())
        tables: dict[str, Any] = owner_tables(intake, names, ending.threads) | small_tables
        tables |= intake.stacks.finish()
        self._outputs.close()
        profile = self._profile_of(tables, store, ending)
        return with_mine(replace(profile, run=with_paused_time(intake, profile.run)), session.mine)
