"""Takes a spool that has no end, and makes a profile of each stretch of time."""

import time
from dataclasses import replace

import numpy as np

from cutaway.ingest.intake import Cut, Slice
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import LASTING, due_and_later
from cutaway.ingest.owners import owner_tables
from cutaway.ingest.pauses import with_paused_time
from cutaway.ingest.retention import Retention
from cutaway.ingest.shares import Shares
from cutaway.ingest.slicer import BaseSlicer
from cutaway.model.columnar import NONE, Array, Table, lookup, new_rows
from cutaway.model.profile import EVENT_TABLES, ProfileData
from cutaway.model.time_slice import TimeSlice
from cutaway.spool.decoding import RawFact, decode_fact
from cutaway.spool.extents import FOREVER, RawSlice, SliceBeginning, SpoolReader
from cutaway.spool.facts import FACTS
from cutaway.spool.session import Session
from cutaway.store.memory import MemoryStore
from cutaway.store.merge import renumbered_table
from cutaway.symbols.ownership import is_about_mine, with_mine

_SHORTEST_SLICE = 1_000_000
"""The names of a store's files tell no shorter ones apart."""
GATHERED_BYTES = 3 << 20
_MOST_GATHERED_ROWS = 200_000
_EXEC_PATIENCE = 5_000_000_000
_CLOCK_DRIFT = 50_000_000


class EndlessSlicer(BaseSlicer):
    """It can be pickled between slices, for a process that has the spool under the same number."""

    def __init__(self, session: Session, descriptor: int, embeds_sources: bool = False) -> None:
        super().__init__(session, descriptor, Journal(None, False), embeds_sources)
        self._shares, self._retention = Shares(self._intake), Retention(self._intake)
        self._later_facts: list[RawFact] = []
        self._gathered: dict[str, Table] = {}
        self._began_at = round((session.run.started_at or 0) * 1e9)
        self.begin = 0
        """Of the next slice, since the start."""
        self.is_finished = False

    @property
    def spool(self) -> SpoolReader:
        return self._intake.spool

    def sizes(self) -> dict[str, int]:
        """How much it remembers."""
        intake = self._intake
        return {
            "processes": len(intake.identities.processes),
            "threads": intake.identities.thread_count,
            "contexts": len(intake.identities.context_rows.values),
            "spans": len(intake.spans.values),
            "stacks": len(intake.stacks.parent),
            "facts": sum(
                len(intake.facts.of(kind)) for kind in FACTS.values() if kind not in LASTING
            ),
        }

    @property
    def can_gather(self) -> bool:
        """Unless the slice in hand takes so much memory that it should end."""
        rows = len(self._intake.identities.context_rows.values) + len(self._intake.spans.values)
        return rows + sum(map(len, self._gathered.values())) < _MOST_GATHERED_ROWS

    def gather(self, session: Session) -> None:
        """Takes what has been written into the slice in hand, so that the spool can be reused."""
        self._intake.session = session
        piece = self._absorb(self._read(time.monotonic_ns(), most_bytes=GATHERED_BYTES))
        self._retention.note_told_contexts(piece)
        tables = self._with_gathered(self._tables_of(piece))
        for method in self._methods:
            tables = method.condensed(tables)
        self._gathered = tables

    def _with_gathered(self, tables: dict[str, Table]) -> dict[str, Table]:
        earlier, self._gathered = self._gathered, {}
        return tables | {
            name: table.concatenate([table, tables[name]]) for name, table in earlier.items()
        }

    def take(self, session: Session, until: int | None, is_damaged: bool = False) -> TimeSlice:
        """Up to a moment that is WRITING_DELAY ago or more, or without one to the recording's end.
        With a backlog it stops short.

        The spool keeps all until `spool.hand_back()`. A damaged slice's records count as lost."""
        intake = self._intake
        intake.session = session
        raw = self._read(until)
        if is_damaged:
            intake.told_losses -= sum(map(len, raw.arrays.values()))
            raw.arrays = {layout: values[:0] for layout, values in raw.arrays.items()}
            raw.facts = list(filter(_is_sound, raw.facts))
            intake.spool.raise_in_header("stack_edition")
        piece = self._absorb(raw)
        is_last = piece.horizon + intake.origin == FOREVER
        end = max(
            (session.run.wall_time or 0) if is_last else piece.horizon, self.begin + _SHORTEST_SLICE
        )
        reads_clocks = any(method.reads_clocks for method in self._methods)
        cut = piece.cut = self._shares.cut(
            self._endings, range(self.begin, end), is_last, reads_clocks
        )
        piece.settled = cut.is_process_over
        piece.ending = cut.lives if is_last else None
        intake.judged_execs = range(
            intake.origin + self.begin - _EXEC_PATIENCE,
            FOREVER if is_last else intake.origin + end - _EXEC_PATIENCE,
        )
        tables = self._with_gathered(self._tables_of(piece))
        result = TimeSlice(self._profile(tables, cut), self.begin, end, self._time_of_day())
        self.begin, self._began_at, self.is_finished = end, result.ended_at, is_last
        if not is_last:
            self._forget(piece, tables, cut)
        return result

    def _read(self, until: int | None, **limit: int) -> RawSlice:
        spool, soonest = self.spool, self._intake.origin + self.begin + _SHORTEST_SLICE
        # Who has ended is settled before the look, which then sees all that they wrote.
        self._ended = self._endings.by_process_id()
        spool.look()
        spool.line_up(self._ended, is_over=until is None)
        raw, beginning = spool.next_slice(until, **limit), SliceBeginning()
        assert raw
        while raw.horizon < soonest and spool.has_backlog:
            beginning.add(raw)
            raw = spool.next_slice(until)
            assert raw
        raw = beginning.ended_by(raw)
        raw.facts, self._later_facts = due_and_later(self._later_facts + raw.facts, raw.horizon)
        return raw

    def _time_of_day(self) -> int:
        """Of the slice's beginning. It follows the system's clock forwards, but never back."""
        age = time.monotonic_ns() - self._intake.origin - self.begin
        by_clock = time.time_ns() - age
        return by_clock if by_clock > self._began_at + _CLOCK_DRIFT else self._began_at

    def _profile(self, found: dict[str, Table], cut: Cut) -> ProfileData:
        intake = self._intake
        intake.stacks.renew_names(self._new_names())
        owners = owner_tables(intake, intake.stacks.names, cut.lives.threads)
        tables: dict[str, Table] = owners | found
        is_wanted = np.zeros(len(tables["contexts"]), bool)
        is_wanted[_references(tables, "contexts")] = True
        is_wanted[intake.identities.own_context(np.arange(len(cut.is_over)))] = True
        is_untold, contexts = self._shares.untold_spans(cut), owners["contexts"]
        # Labels within a span count for it, even where nothing was sampled.
        has_own_labels = contexts.labels != lookup(owners["spans"].labels, contexts.span)
        is_wanted |= has_own_labels & np.append(is_untold, False)[contexts.span]
        tables["contexts"], tables["spans"] = (
            tables["contexts"].take(is_wanted),
            tables["spans"].take(is_untold),
        )
        code, new_stack, new_function = intake.stacks.part(
            _references(tables, "stacks"), _references(tables, "functions")
        )
        new_ids = {"contexts": new_rows(is_wanted), "spans": new_rows(is_untold)}
        new_ids |= {"stacks": new_stack, "functions": new_function}
        tables = {name: renumbered_table(table, new_ids) for name, table in tables.items()}
        stretch = range(cut.begin, cut.begin + cut.lives.wall_time + 1)
        events = {
            name: _within(tables.pop(name), stretch) for name in found if name in EVENT_TABLES
        }
        store = MemoryStore({name: table for name, table in events.items() if len(table)})
        intake.session = replace(
            intake.session, run=replace(intake.session.run, kernel_cpu_time=None)
        )
        profile = self._profile_of(code | tables, store, cut.lives)
        run = self._shares.with_cpu_time(profile.run, cut.lives)
        profile = replace(profile, run=with_paused_time(intake, run, cut.begin))
        profile = with_mine(profile, intake.session.mine)
        # That a pattern matched nothing in one slice says little.
        warnings = [each for each in profile.run.warnings if not is_about_mine(each)]
        return replace(profile, run=replace(profile.run, warnings=warnings))

    def _forget(self, piece: Slice, tables: dict[str, Table], cut: Cut) -> None:
        intake = self._intake
        forgetting = self._retention.choose(piece, _references(tables, "contexts"), cut)
        self._shares.forget(forgetting)
        self._retention.forget_facts(forgetting, cut)
        for part in (intake.journal, intake.identities, intake.spans, intake.stacks, intake.clocks):
            part.forget(forgetting)
        for method in self._methods:
            method.forget(forgetting)
        self._endings.forget(self.spool.writers())
        self._retention.keep_ids_apart()
        intake.told_losses = intake.spool.header.lost_records
        del intake.journal.arrays["speeds"], intake.journal.arrays["task_starts"]


def _is_sound(fact: RawFact) -> bool:
    try:
        decode_fact(fact)
    except (LookupError, ValueError):
        return False
    return True


def _references(tables: dict[str, Table], target: str) -> Array:
    columns = [
        getattr(table, column.name)
        for table in tables.values()
        for column in table.schema()
        if column.metadata.get("refers_to") == target
    ]
    rows = np.concatenate([np.zeros(0, np.int32), *columns])
    result: Array = rows[rows != NONE]
    return result


def _within(events: Table, stretch: range) -> Table:
    """In time order."""
    columns = events.columns()
    for name in columns.keys() & {"timestamp", "end_time"}:
        columns[name] = np.clip(columns[name], stretch[0], stretch[-1])
    return events.of(**columns).take(np.argsort(columns["timestamp"], kind="stable"))
