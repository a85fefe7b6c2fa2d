"""What a recording without end must remember after a slice, and what it can forget.

The agent tells of a stack once. So before any is forgotten, the header gets a new *edition*, and
those that are used after that are told of again. Of contexts, it counts only on a thread's latest.
"""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.intake import Cut, Intake, Slice
from cutaway.ingest.stack_marks import ancestors_of
from cutaway.model.columnar import NONE, Array, order_of
from cutaway.spool import facts, records
from cutaway.spool.extents import FOREVER
from cutaway.spool.header import FIRST_KNOWN_ID

MOST_STACKS, STACK_GROWTH = 100_000, 2
"""None is forgotten until there are so many, and so many times those that were last kept. That
spares the program, and the naming of frames."""
_LATEST_CONTEXTS = 2 * records.REMEMBERED_CONTEXTS
_LATEST_UNENDED_CONTEXTS = 1000
"""They keep the labels of suspended tasks, and the contexts of the sampler outside."""
_LEAST_FREE_IDS = 1 << 23
_OF_THREADS = (facts.ThreadEnd, facts.KernelThreadName, facts.PythonThreadName)
_OF_PROCESSES = (facts.ProcessEnd, facts.Title, facts.Interpreter)


class Retention:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._most_stacks, self._stacks_asked_at = MOST_STACKS, FOREVER
        self._has_moved_ids = False

    def choose(self, piece: Slice, used_contexts: Array, cut: Cut) -> Forgetting:
        intake, identities = self._intake, self._intake.identities
        told, spans = identities.context_rows.values, intake.spans.values
        span = np.where(told["has_single_span"], intake.spans.find(told["span"]), NONE)
        is_span_kept = ~intake.spans.is_told
        has_ended = told["has_single_span"] & ~np.append(is_span_kept, False)[span]
        heard = self.note_told_contexts(piece)
        is_kept = _latest(told["thread"], heard, np.ones(len(told), bool), _LATEST_CONTEXTS)
        is_kept |= _latest(told["thread"], heard, ~has_ended, _LATEST_UNENDED_CONTEXTS)
        is_kept[used_contexts] = True
        is_kept &= ~cut.is_over[told["thread"]]
        is_kept[intake.journal.referred_to("contexts")] = True
        is_span_kept[span[is_kept & (span != NONE)]] = True
        is_kept[spans["context"][is_span_kept]] = True

        is_thread_kept = ~cut.is_over
        is_thread_kept[told["thread"][is_kept]] = True
        is_thread_kept[intake.journal.referred_to("threads")] = True
        is_kept[identities.own_context(np.flatnonzero(is_thread_kept))] = True
        is_process_kept = ~cut.is_process_over
        is_process_kept[identities.births.process[is_thread_kept]] = True
        is_process_kept[intake.journal.referred_to("processes")] = True
        is_process_kept[:1] = True
        return Forgetting(
            {
                # A process has its command from those before it.
                "processes": ancestors_of(cut.lives.processes.parent, is_process_kept),
                "threads": is_thread_kept,
                "contexts": is_kept,
                "spans": is_span_kept,
                "stacks": self._kept_stacks(piece),
            }
        )

    def note_told_contexts(self, piece: Slice) -> Array:
        """Gives the time at which each context was last told of."""
        rows = self._intake.identities.context_rows
        heard = self._intake.journal.for_each("contexts", "contexts.heard", len(rows.values))
        told = piece.records[records.Context]
        context, times = rows.find(told["id"]), told["timestamp"] - self._intake.origin
        np.maximum.at(heard, context[context != NONE], times[context != NONE])
        return heard

    def _kept_stacks(self, piece: Slice) -> Array:
        intake, stacks = self._intake, self._intake.stacks
        count = len(stacks.parent)
        if piece.horizon + intake.origin > self._stacks_asked_at + intake.longest_lag:
            is_kept = stacks.is_used() | stacks.always_kept()
            is_kept[intake.journal.referred_to("stacks")] = True
            is_kept = ancestors_of(stacks.parent, is_kept)
            self._most_stacks = max(MOST_STACKS, STACK_GROWTH * int(is_kept.sum()))
            self._stacks_asked_at = FOREVER
            return is_kept
        if count > self._most_stacks and self._stacks_asked_at == FOREVER:
            stacks.is_used()[:] = False
            intake.spool.raise_in_header("stack_edition")
            self._stacks_asked_at = time.monotonic_ns()
        return np.ones(count, bool)

    def forget_facts(self, forgetting: Forgetting, cut: Cut) -> None:
        intake, known, is_kept = self._intake, self._intake.facts, forgetting.is_kept
        threads = set(intake.identities.births.id[is_kept["threads"]].tolist())
        rows = np.flatnonzero(is_kept["processes"]).tolist()
        processes = {(fact := intake.identities.processes[row]).id: fact for row in rows}
        ends = known.by(facts.ProcessEnd, "process")
        for row, process in zip(rows, processes, strict=False):
            if cut.is_process_over[row] and process not in ends:  # What showed its end is to go.
                end = int(cut.lives.processes.end_time[row]) + intake.origin
                known.note(facts.ProcessEnd(end, process, cpu_time=0))
        pids, exec_ids = (
            {getattr(each, name) for each in processes.values()} for name in ("pid", "exec_id")
        )
        heard_from = {fact.exec_id for fact in known.of(facts.Process)} - exec_ids
        known.keep(
            facts.Exec,
            lambda fact: (
                fact.id in exec_ids
                or (fact.timestamp >= intake.judged_execs.stop and fact.id not in heard_from)
            ),
        )
        known.keep(facts.ExecFailed, lambda fact: fact.exec_id in known.by(facts.Exec, "id"))
        known.keep(facts.Process, lambda fact: fact.id in processes)
        known.keep(facts.Thread, lambda fact: fact.id in threads)
        known.keep(facts.Killed, lambda fact: fact.pid in pids)
        known.keep(
            facts.AddressSpace, lambda fact: fact.process in processes or fact.inner_pid in pids
        )
        known.keep(
            facts.Notice,
            lambda fact: fact.kind == facts.NoticeKind.SECCOMP and fact.process in processes,
        )
        tags = {process % records.KERNEL_TAG for process in processes}
        known.keep(
            facts.CompiledFunction, lambda fact: fact.start >> records.SPACE_TAG_SHIFT in tags
        )
        known.keep(facts.Mark, lambda _: False)
        kind: Any
        for kind in _OF_THREADS:
            self._keep_latest(kind, "thread", threads)
        for kind in _OF_PROCESSES:
            self._keep_latest(kind, "process", set(processes))
        self._forget_pauses(threads | set(processes), cut)
        self._forget_names(forgetting, cut)

    def _keep_latest(self, kind: type[Any], owner: str, kept: set[int]) -> None:
        known = self._intake.facts
        latest = {getattr(fact, owner): fact for fact in known.in_time_order(kind)}
        known.keep(
            kind, lambda fact: getattr(fact, owner) in kept and latest[getattr(fact, owner)] is fact
        )

    def _forget_pauses(self, owners: set[int], cut: Cut) -> None:
        """They go in pairs, so that on and off still take turns."""
        intake, old = self._intake, defaultdict[tuple[int, int], list[int]](list)
        for fact in intake.facts.in_time_order(facts.Pause):
            is_whole = fact.scope == facts.PauseScope.RECORDING
            if fact.timestamp - intake.origin < cut.begin:
                old[fact.scope, 0 if is_whole else fact.owner].append(id(fact))
        dropped = {
            each
            for (_, owner), edges in old.items()
            for each in (edges[: len(edges) // 2 * 2] if not owner or owner in owners else edges)
        }
        intake.facts.keep(facts.Pause, lambda fact: id(fact) not in dropped)

    def _forget_names(self, forgetting: Forgetting, cut: Cut) -> None:
        """The labels and titles that found no room in the table of known code."""
        intake, known = self._intake, self._intake.facts
        contexts = forgetting.kept_of("contexts", intake.identities.context_rows.values)
        spans = forgetting.kept_of("spans", intake.spans.values)
        used = {*contexts["labels"].tolist(), *spans["name"].tolist()}
        used.update(contexts["span"][~contexts["has_single_span"]].tolist())
        labels, unseen = known.by(facts.Label, "id"), list(used)
        while unseen:
            if (label := labels.get(unseen.pop())) and label.outer not in used:
                used.add(label.outer)
                unseen.append(label.outer)
        lately = intake.origin + cut.begin + cut.lives.wall_time - intake.longest_lag

        def is_kept(fact: facts.Label | facts.SpanTitle) -> bool:
            return fact.id < records.FIRST_PASSING_ID or fact.id in used or fact.timestamp > lately

        known.keep(facts.Label, is_kept)
        known.keep(facts.SpanTitle, is_kept)

    def keep_ids_apart(self) -> None:
        """Before fresh ids run out or reach one in use, they go on in the widest gap."""
        known, header = self._intake.facts, self._intake.spool.header
        if header.last_id < records.ID_LIMIT // 2 and not self._has_moved_ids:
            return
        kinds: Any = (
            facts.Process,
            facts.Thread,
            facts.Exec,
            facts.Module,
            facts.Code,
            facts.Builtin,
            facts.ObjectType,
        )
        first = FIRST_KNOWN_ID + header.settings.known_code_slots
        taken = [fact.id for kind in kinds for fact in known.of(kind) if fact.id > first]
        contexts = self._intake.identities.context_rows.ids
        taken += contexts[(contexts > first) & (contexts < records.ID_LIMIT)].tolist()
        edges = np.sort([first, *taken, records.ID_LIMIT])
        if edges[edges > header.last_id][0] - header.last_id < _LEAST_FREE_IDS:
            widest = np.diff(edges).argmax()
            # The ids just after one in use may be those of what has not been read yet.
            start = edges[widest] + (edges[widest + 1] - edges[widest]) // 8
            self._intake.spool.set_in_header("last_id", int(start))
            self._has_moved_ids = True


def _latest(thread: Array, heard: Array, is_candidate: Array, count: int) -> Array:
    """Whether each is among its thread's so many last candidates."""
    rows = np.flatnonzero(is_candidate)
    rows = rows[order_of(thread[rows], heard[rows])]
    ends = np.searchsorted(thread[rows], thread[rows], "right")
    is_latest = np.zeros(len(thread), bool)
    is_latest[rows[ends - np.arange(len(rows)) <= count]] = True
    return is_latest
