"""The tables that say whom work was for, once the names of the whole run are known."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cutaway.ingest.frame_names import FrameNames
from cutaway.ingest.intake import Intake
from cutaway.model.columnar import NONE, Array, TableBuilder, distinct, lookup, sum_by
from cutaway.model.labels import LabelBuilder
from cutaway.model.profile import NO_HANDLER, Contexts, SpanNames, Spans, Tasks, Threads
from cutaway.model.text import decode
from cutaway.spool import facts
from cutaway.spool.records import SpanKind


def count_tasks(intake: Intake, starts: Array) -> None:
    """For TaskStart records."""
    rows = intake.identities.context_rows
    context = rows.find(starts["context"])
    counts = intake.journal.for_each("contexts", "task_starts", len(rows.values), np.int32)
    np.add.at(counts, context[context != NONE], np.int32(1))


def owner_tables(intake: Intake, names: FrameNames, threads: Threads) -> dict[str, Any]:
    """As arguments for ProfileData. It adds to the functions of `names`."""
    told, spans = intake.identities.context_rows.values, intake.spans.values
    tasks, task = _tasks(intake, names)
    label_builder = LabelBuilder()
    labels = _for_each(lambda label: label_builder.add(_labels(intake, label)), told["labels"])

    namer = _SpanNamer(intake, names)
    span_name = _for_each(namer.add, spans["name"], spans["kind"])
    span = np.where(told["has_single_span"], intake.spans.find(told["span"]), NONE)
    of_many = _for_each(namer.find, told["span"] * ~told["has_single_span"], told["span_kind"])
    thread, is_open = told["thread"][spans["context"]], spans["end_time"] == NONE
    end_time = np.where(is_open, threads.end_time[thread], spans["end_time"])
    return label_builder.finish() | {
        "tasks": tasks,
        "span_names": namer.table.finish(),
        "spans": Spans.of(
            span_name=span_name,
            parent=spans["parent"],
            thread=thread,
            labels=labels[spans["context"]],
            begin_time=spans["begin_time"],
            end_time=np.maximum(end_time, spans["begin_time"]),
            is_open=is_open,
        ),
        "contexts": Contexts.of(
            thread=told["thread"],
            task=task,
            span_name=np.where(span == NONE, of_many, lookup(span_name, span)),
            span=span,
            labels=labels,
        ),
    }


def _for_each(row_for: Callable[..., int], *columns: Array) -> Array:
    """It is called once for each distinct row of the columns."""
    first, number = distinct(*(column.astype(np.int64) for column in columns))
    values = zip(*(column[first].tolist() for column in columns), strict=True)
    result: Array = np.array([row_for(*each) for each in values], np.int32)[number]
    return result


def _tasks(intake: Intake, names: FrameNames) -> tuple[Tasks, Array]:
    """Also gives each context's row."""
    told, builder = intake.identities.context_rows.values, TableBuilder(Tasks)

    def row_for(code_id: int) -> int:
        if (function := names.function_of(code_id)) == NONE:
            return NONE
        return builder.add(name=names.code.functions.rows[function]["name"], function=function)

    task, tasks = _for_each(row_for, told["task"]), builder.finish()
    starts = intake.journal.for_each("contexts", "task_starts", len(told), np.int32)
    if starts.any():  # The sampler outside does not see them start.
        tasks.count[:] = sum_by(
            task[task != NONE], starts[task != NONE].astype(np.int64), len(tasks)
        )
    return tasks, task


def _labels(intake: Intake, label_id: int) -> dict[str, str]:
    known, found, seen = intake.facts.by(facts.Label, "id"), dict[str, str](), set()
    while label_id not in seen and (fact := known.get(label_id)):
        seen.add(label_id)
        found.setdefault(decode(fact.key), decode(fact.value))
        label_id = fact.outer
    return intake.session.labels | found


class _SpanNamer:
    def __init__(self, intake: Intake, names: FrameNames) -> None:
        self._titles, self._names = intake.facts.by(facts.SpanTitle, "id"), names
        self.table = TableBuilder(SpanNames)
        self._rows: dict[tuple[int, int], int] = {}

    def add(self, name_id: int, kind: int) -> int:
        title = self._titles.get(name_id)
        function = self._names.function_of(title.code if title else name_id)
        if title:
            name = decode(title.title)
        else:
            name = (
                NO_HANDLER
                if function == NONE
                else self._names.code.functions.rows[function]["name"]
            )
        word = SpanKind(kind).name.lower()
        self._rows[name_id, kind] = self.table.add(
            (name, word), name=name, kind=word, function=function
        )
        return self._rows[name_id, kind]

    def find(self, name_id: int, kind: int) -> int:
        """NONE for a name that no span has kept."""
        return self._rows.get((name_id, kind), NONE) if name_id else NONE
