"""The small tables of a profile, from the survey of its slices."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cutaway.fleet.code_reading import Code
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import PACE, RUN_TOTALS, RowKind
from cutaway.fleet.summed_spans import with_latencies
from cutaway.fleet.summed_waits import resources_of
from cutaway.fleet.survey import FoundRows, Survey
from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.labels import LabelBuilder
from cutaway.model.moments import format_moment
from cutaway.model.profile import (
    Contexts,
    Marks,
    Processes,
    SpanNames,
    Spans,
    Stalls,
    Tasks,
    Threads,
    Types,
)
from cutaway.model.registry import METHODS
from cutaway.model.run import FIRST_ARCHITECTURE, Run
from cutaway.model.text import counted

_MOST_WARNINGS = 5


def _each(row_for: Callable[[Any], Any], texts: Array, dtype: type = np.int32) -> Array:
    """It is called once for each distinct text."""
    return np.fromiter(map(cache(row_for), texts), dtype, len(texts))


def _detail(rows: FoundRows, name: str, blank: Any = NONE) -> Array:
    return _each(lambda text: json.loads(text).get(name, blank), rows.details, object)


def _in_order(rows: FoundRows, *columns: Array) -> FoundRows:
    """Engines give rows in any order, and an id as in `--span '#3'` must hold next time."""
    return rows.take(np.lexsort(columns[::-1]))


class Assembly:
    """It needs no code until `add_code`, since its threads help to find the stacks."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.origin = int(survey[RowKind.SLICE].timestamp.min())
        self.indexes: dict[str, KeyIndex] = {}
        """For each table that events refer to."""
        self.tables: dict[str, Any] = {}
        """As arguments for ProfileData."""
        self._labels = LabelBuilder()
        self._add_lives()
        self._add_names()
        self._add_spans()
        self._add_contexts()
        self._add_stalls()
        self.tables["types"] = Types.of(name=np.sort(survey[RowKind.TYPE].name))
        self.indexes["types"] = KeyIndex(self.tables["types"].name)
        marks = _in_order(survey[RowKind.MARK], survey[RowKind.MARK].timestamp)
        self.tables |= self._labels.finish()
        self.tables["marks"] = Marks.of(
            timestamp=marks.timestamp - self.origin,
            thread=self.indexes["threads"].find(marks.thread),
            name=marks.name,
        )

    def _life(self, rows: FoundRows) -> dict[str, Array]:
        return {"begin_time": rows.timestamp - self.origin, "end_time": rows.end_time - self.origin}

    def _life_within(self, rows: FoundRows) -> dict[str, Array]:
        """A thread that ended before the first slice may have left blocks that are still live."""
        return {name: moments.clip(0) for name, moments in self._life(rows).items()}

    def _add_lives(self) -> None:
        rows = self._survey[RowKind.PROCESS]
        rows = _in_order(rows, rows.timestamp, _detail(rows, "pid").astype(int), rows.process)
        processes = self.indexes["processes"] = KeyIndex(rows.process)
        parent = processes.find(rows.parent)
        self.tables["processes"] = Processes.of(
            pid=_detail(rows, "pid"),
            name=rows.name,
            command=_detail(rows, "command", ""),
            host=rows.host,
            parent=parent,
            **self._life_within(rows),
        )
        rows = self._survey[RowKind.THREAD]
        tid = _detail(rows, "tid").astype(int)
        rows = _in_order(rows, processes.rows(rows.process), rows.timestamp, tid, rows.thread)
        self.indexes["threads"] = KeyIndex(rows.thread)
        self.tables["threads"] = Threads.of(
            process=processes.rows(rows.process),
            tid=_detail(rows, "tid"),
            name=rows.name,
            kernel_cpu_time=rows.time,
            off_cpu_time=rows.off_cpu_time,
            runnable_time=rows.runnable_time,
            **self._life_within(rows),
        )

    def _by_name(self, kind: RowKind) -> FoundRows:
        return self._survey[kind].take(np.argsort(self._survey[kind].name))

    def _add_stalls(self) -> None:
        rows = self._survey[RowKind.STALL]
        rows = _in_order(rows, rows.timestamp, rows.thread)
        self.tables["stalls"] = Stalls.of(
            timestamp=(rows.timestamp - self.origin).clip(0),
            end_time=(rows.end_time - self.origin).clip(0),
            thread=self.indexes["threads"].rows(rows.thread),
        )

    def _add_names(self) -> None:
        tasks, names = self._by_name(RowKind.TASK), self._by_name(RowKind.SPAN_NAME)
        self.tables["tasks"] = Tasks.of(name=tasks.name, count=tasks.count)
        self.tables["span_names"] = SpanNames.of(name=names.name, kind=_detail(names, "kind"))

    def add_code(self, code: Code) -> None:
        self.tables |= code.tables
        self.indexes["stacks"] = code.stacks
        locks = _in_order(self._survey[RowKind.RESOURCE], self._survey[RowKind.RESOURCE].resource)
        self.indexes["resources"] = KeyIndex(locks.resource)
        self.tables |= resources_of(locks, self.tables["sources"])
        for table, kind in (("tasks", RowKind.TASK), ("span_names", RowKind.SPAN_NAME)):
            frames = code.frames.find(self._by_name(kind).frame)
            self.tables[table].function[:] = lookup(self.tables["frames"].function, frames)

    def _ids_of_names(self, table: str, names: Array) -> Array:
        ids = {name: row for row, name in enumerate(self.tables[table].name)}
        return _each(lambda name: NONE if name is None else ids[name], names)

    def _label_sets(self, rows: FoundRows) -> Array:
        return _each(lambda text: self._labels.add(json.loads(text)), rows.labels)

    def _add_spans(self) -> None:
        rows, counts = self._survey[RowKind.SPAN], self._survey[RowKind.LATENCY]
        rows = _in_order(rows, rows.state == NONE, rows.timestamp, rows.span)
        index = self.indexes["spans"] = KeyIndex(rows.span)
        is_single = rows.state != NONE
        owners = Spans.of(
            span_name=self._ids_of_names("span_names", rows.span_name),
            parent=index.find(rows.parent),
            thread=self.indexes["threads"].rows(rows.thread),
            labels=self._label_sets(rows),
            is_open=rows.state == 1,
            count=np.where(is_single, NONE, 0),
            **{name: moments * is_single for name, moments in self._life(rows).items()},
        )
        owner = index.rows(counts.span)
        order = np.lexsort((counts.step, owner))
        self.tables["spans"] = with_latencies(
            owners, owner[order], counts.count[order], counts.time[order], counts.longest[order]
        )

    def _add_contexts(self) -> None:
        rows = _in_order(self._survey[RowKind.CONTEXT], self._survey[RowKind.CONTEXT].context)
        self.indexes["contexts"], self.recorder_of_context = KeyIndex(rows.context), rows.recorder
        span = self.indexes["spans"].find(rows.span)
        self.tables["contexts"] = Contexts.of(
            thread=self.indexes["threads"].rows(rows.thread),
            task=self._ids_of_names("tasks", rows.name),
            # A request that was still open may have got its name later.
            span_name=np.where(
                span == NONE,
                self._ids_of_names("span_names", rows.span_name),
                lookup(self.tables["spans"].span_name, span),
            ),
            span=span,
            labels=self._label_sets(rows),
        )

    def totals(self) -> dict[str, int]:
        """Among them, the number of rows of each event table."""
        rows = self._survey[RowKind.TOTAL]
        return dict(zip(rows.name, rows.count.tolist(), strict=True))

    def run(self) -> Run:
        slices, rows = self._survey[RowKind.SLICE], self._survey[RowKind.TOTAL]
        runs = [json.loads(text) for text in sorted(set(slices.details))]

        def shared(name: str) -> Any:
            first = runs[0].get(name)
            return first if all(run.get(name) == first for run in runs) else None

        is_whole = dict(zip(rows.name, rows.samples == len(slices), strict=True))
        totals = {name: self.totals()[name] for name in RUN_TOTALS if is_whole.get(name)}
        if not totals.get("kernel_cpu_time"):  # Some methods read no clock while a process runs.
            totals.pop("kernel_cpu_time", None)
        if len(set(slices.recorder)) > 1:  # It is a part of the wall time, which they share.
            totals.pop("paused_time", None)
        methods = shared("methods") or [m for m in METHODS if any(m in r["methods"] for r in runs)]
        hosts, paces = set(slices.host), (rows.count / rows.samples)[rows.name == PACE]
        return Run(
            command=shared("command") or [],
            methods=methods,
            host=hosts.pop() if len(hosts) == 1 else None,
            architectures=sorted(
                {name for run in runs for name in run.get("architectures", [FIRST_ARCHITECTURE])}
            ),
            started_at=self.origin / 1e9,
            # The coarsest, so that no noise is taken for a change.
            period=max(run.get("period", 0) for run in runs) or None,
            sample_bytes=max(run.get("sample_bytes", 0) for run in runs) or None,
            thinned_bytes=max(run.get("thinned_bytes", 0) for run in runs) or None,
            wall_time=int(slices.end_time.max()) - self.origin,
            fixed_work_time=float(paces[0]) if len(paces) else None,
            is_wide=any(run["is_wide"] for run in runs),
            slice_time=max(int(np.median(slices.end_time - slices.timestamp)), 1),
            warnings=self._warnings(len(slices)),
            **totals,  # type: ignore[arg-type]
        )

    def _warnings(self, slice_count: int) -> list[str]:
        """A warning's figures are of its own slice, so the latest stands for those like it."""
        rows = self._survey[RowKind.WARNING]
        alike: dict[str, list[int]] = {}
        for row in np.lexsort((np.argsort(np.argsort(rows.name)), -rows.timestamp)).tolist():
            alike.setdefault(
                re.sub(r"[\d.,]+( [µmn]?s\b| [kMG]?B\b)?", "", rows.name[row]), []
            ).append(row)
        warnings = []
        for latest, *others in list(alike.values())[:_MOST_WARNINGS]:
            count, text = int(rows.samples[[latest, *others]].sum()), rows.name[latest]
            if slice_count > 1 and (count < slice_count or re.search(r"\d", text)):
                when = f"{rows.host[latest]} from {format_moment(rows.timestamp[latest])}"
                more = f", and likewise {counted(count - 1, 'other')}" if count > 1 else ""
                text = f"In the slice of {when}{more}: {text}"
            warnings.append(text)
        return warnings
