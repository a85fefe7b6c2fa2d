"""Whom a slice's events were for, as rows whose keys are the same in every slice."""

import json

import numpy as np

from cutaway.fleet.schema import HOST, RowKind, Rows, details_of
from cutaway.fleet.summed_spans import inner_labels, step_of
from cutaway.model.columnar import NONE, Array, distinct, lookup, max_by, sum_by
from cutaway.model.labels import labels_by_set
from cutaway.model.profile import ProfileData
from cutaway.model.text import storable
from cutaway.model.time_slice import TimeSlice
from cutaway.model.tree import Tree
from cutaway.store.keys import chained, of_paths, of_texts

_MOST_IDLE_THREADS = 100


def host_of(profile: ProfileData) -> str:
    """`record --label host=NAME` replaces the machine's own. The first context is a thread's."""
    sets = [*labels_by_set(profile), {}]
    labels = sets[profile.contexts.labels[0]] if len(profile.contexts) else {}
    return storable(labels.get(HOST) or profile.run.host or "unknown")


class OwnerRows:
    def __init__(self, piece: TimeSlice, recorder: str) -> None:
        self._piece, self._profile = piece, (profile := piece.profile)
        processes, threads, spans = profile.processes, profile.threads, profile.spans
        contexts = profile.contexts
        # The last stands for no labels. Files are chosen by host, so no block may change that.
        sets, host = [*labels_by_set(profile), {}], {HOST: host_of(profile)}
        self._labels = np.array([json.dumps(each | host, sort_keys=True) for each in sets], object)
        label_keys = of_texts(self._labels)
        name_keys = of_texts(profile.span_names.name)
        titles = np.where(processes.pid == NONE, processes.name, "")
        process = chained(
            of_texts(np.full(len(processes), recorder, object), titles),
            processes.pid,
            processes.begin_time,
        )
        thread = chained(process[threads.process], threads.tid, threads.begin_time)
        of_sums = chained(
            name_keys[spans.span_name],
            thread[spans.thread],
            label_keys[spans.labels],
            inner_labels(spans, contexts, label_keys),
        )
        of_singles = chained(thread[spans.thread], spans.begin_time)
        span = _span_keys(
            spans.parent, spans.is_single, np.where(spans.is_single, of_singles, of_sums)
        )
        context = chained(
            thread[contexts.thread],
            lookup(of_texts(profile.tasks.name), contexts.task),
            np.where(contexts.span == NONE, lookup(name_keys, contexts.span_name), NONE),
            lookup(span, contexts.span),
            label_keys[contexts.labels],
        )
        self.keys = {"processes": process, "threads": thread, "spans": span, "contexts": context}

    def rows(self, used: dict[str, Array], function_keys: Array) -> list[Rows]:
        """`used` says which rows of each table are referred to. A function's key is a frame's."""
        profile, contexts = self._profile, self._profile.contexts
        # Labels within a span count for it, even where nothing was sampled.
        has_more = contexts.labels != lookup(profile.spans.labels, contexts.span)
        is_context = used["contexts"] | ((contexts.span != NONE) & has_more)
        is_thread = used["threads"] | (profile.threads.kernel_cpu_time > 0)
        is_thread[contexts.thread[is_context]] = is_thread[profile.spans.thread] = True
        is_alive = profile.threads.end_time >= self._piece.begin
        is_thread |= is_alive & (np.count_nonzero(is_alive & ~is_thread) <= _MOST_IDLE_THREADS)
        is_process = used["processes"].copy()
        is_process[profile.threads.process[is_thread]] = True
        return [
            self._processes().take(is_process),
            self._threads().take(is_thread),
            self._contexts().take(is_context),
            *self._names(function_keys),
            *self._spans(),
        ]

    def _life(self, begin_time: Array, end_time: Array) -> dict[str, Array]:
        piece = self._piece
        return {
            name: piece.since_1970(np.minimum(moments.clip(piece.begin, piece.end), end_time))
            for name, moments in (("timestamp", begin_time), ("end_time", end_time))
        }

    def _processes(self) -> Rows:
        table, keys = self._profile.processes, self.keys["processes"]
        facts = zip(table.pid.tolist(), table.command, strict=True)
        return Rows.of_kind(
            RowKind.PROCESS,
            process=keys,
            parent=lookup(keys, table.parent),
            name=table.name,
            details=[details_of(pid=pid, command=command) for pid, command in facts],
            **self._life(table.begin_time, table.end_time),
        )

    def _threads(self) -> Rows:
        table = self._profile.threads
        return Rows.of_kind(
            RowKind.THREAD,
            thread=self.keys["threads"],
            process=self.keys["processes"][table.process],
            name=table.name,
            details=[details_of(tid=tid) for tid in table.tid.tolist()],
            time=table.kernel_cpu_time,
            off_cpu_time=table.off_cpu_time,
            runnable_time=table.runnable_time,
            **self._life(table.begin_time, table.end_time),
        )

    def _contexts(self) -> Rows:
        profile, table = self._profile, self._profile.contexts
        return Rows.of_kind(
            RowKind.CONTEXT,
            context=self.keys["contexts"],
            thread=self.keys["threads"][table.thread],
            name=lookup(profile.tasks.name, table.task),
            span=lookup(self.keys["spans"], table.span),
            span_name=lookup(profile.span_names.name, table.span_name),
            labels=self._labels[table.labels],
        )

    def _names(self, function_keys: Array) -> list[Rows]:
        tasks, names = self._profile.tasks, self._profile.span_names
        return [
            Rows.of_kind(
                RowKind.TASK,
                name=tasks.name,
                frame=function_keys[tasks.function],
                count=tasks.count,
            ),
            Rows.of_kind(
                RowKind.SPAN_NAME,
                name=names.name,
                frame=lookup(function_keys, names.function),
                details=[details_of(kind=kind) for kind in names.kind],
            ),
        ]

    def _spans(self) -> list[Rows]:
        piece, spans, keys = self._piece, self._profile.spans, self.keys["spans"]
        owners = Rows.of_kind(
            RowKind.SPAN,
            span=keys,
            parent=lookup(keys, spans.parent),
            thread=self.keys["threads"][spans.thread],
            span_name=self._profile.span_names.name[spans.span_name],
            labels=self._labels[spans.labels],
            timestamp=np.where(spans.is_single, piece.since_1970(spans.begin_time), NONE),
            end_time=np.where(spans.is_single, piece.since_1970(spans.end_time), NONE),
            state=np.where(spans.is_single, spans.is_open, NONE),
        )
        counted = spans.take(spans.summed_in != NONE)
        first, row = distinct(counted.summed_in, step_of(counted.latency))
        owner, longest = counted.summed_in[first], max_by(row, counted.latency, len(first))
        latencies = Rows.of_kind(
            RowKind.LATENCY,
            span=keys[owner],
            step=step_of(counted.latency[first]),
            count=sum_by(row, counted.count, len(first)),
            time=sum_by(row, counted.latency * counted.count, len(first)),
            longest=np.where(longest == max_by(owner, longest, len(spans))[owner], longest, NONE),
        )
        return [owners.take(spans.summed_in == NONE), latencies]


def _span_keys(parent: Array, is_single: Array, own: Array) -> Array:
    """A single span's does not depend on its parent, which may be single in one slice only."""
    return of_paths(Tree(np.where(is_single, NONE, parent)), own)
