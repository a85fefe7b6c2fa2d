"""The events of a store's slices. Each batch of files answers the same SQL, and then the answers
are put together."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.batch_events import Answer, BatchEvents, Numbers, group_batch, rows_of_batch
from cutaway.fleet.schema import STORED_EVENTS
from cutaway.fleet.shortcuts import Shortcuts
from cutaway.fleet.snapshot import Snapshot
from cutaway.fleet.survey import FoundRows
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Add, Aggregate, Keep, LookUp, Scan, Where
from cutaway.model.store import Attach
from cutaway.store.database import FEW_ROWS, Database, attacher, with_database
from cutaway.store.sql import SqlStore, sql_of

T = TypeVar("T")


class SliceEvents(SqlStore):
    def __init__(
        self, snapshot: Snapshot, numbers: Numbers, recorder_of_context: Array, slices: FoundRows
    ) -> None:
        self.snapshot, self._numbers, self.origin = snapshot, numbers, numbers.origin
        self.recorder_of_context = recorder_of_context
        self.slices = slices
        self.is_costly = max(map(self.size, EVENT_TABLES)) > FEW_ROWS
        self.shortcuts = Shortcuts(numbers, self._from_files, self.is_costly)

    def by_slice(self) -> "SliceEvents":
        """For sums over time, in which single waits would each make a row."""
        events = copy(self)
        events._numbers = replace(self._numbers, is_by_slice=True)
        return events

    def _whole(self) -> BatchEvents:
        return BatchEvents(Batch(self.snapshot.place, self.snapshot.parts), self._numbers)

    def size(self, table: str) -> int:
        return self._whole().size(table)

    def source(self, table: str, attach: Attach) -> str:
        return self._whole().source(table, attach)

    def steadily(self, read: Callable[[], T]) -> T:
        return self.snapshot.steadily(partial(self.snapshot.watching, read))

    def warnings(self) -> list[str]:
        return self.snapshot.warnings()

    def full_columns(self, table: str) -> frozenset[str]:
        return frozenset(STORED_EVENTS.get(table, ()))

    def lasting_keys(self, table: str) -> Array:
        index = self._numbers.indexes[table]
        return index.keys[np.argsort(index.ids)]

    def _ask(self, scan: Scan, work: Callable[[Batch], Answer]) -> list[Answer]:
        """Only the files of recorders whose contexts the scan keeps."""
        is_kept = np.ones(len(self.recorder_of_context), bool)
        for step in scan.steps:
            if isinstance(step, Add | LookUp):  # It may give a column another meaning.
                break
            if isinstance(step, Keep) and step.exempt == "false" and step.column == "context":
                is_kept &= step.is_kept
            if isinstance(step, Keep) and step.exempt == "false" and step.column == "thread":
                is_kept &= step.is_kept[self._numbers.thread_of_context]
        recorders, snapshot = set(self.recorder_of_context[is_kept]), self.snapshot
        if not self.size(scan.table) or scan.keeps_nothing:
            recorders = set()

        def read() -> list[Answer]:
            parts = [part for part in snapshot.parts if part.name.recorder in recorders]
            return snapshot.map(work, snapshot.batches(parts))

        return snapshot.steadily(read) or [work(Batch(snapshot.place, []))]

    def group(
        self, scan: Scan, by: Sequence[str], having: str = "true", /, **values: Aggregate
    ) -> Answer:
        if self._numbers.is_by_slice:
            return self._from_files(scan, by, having, values)
        return self.shortcuts.group(scan, by, having, values)

    def _from_files(
        self, scan: Scan, by: Sequence[str], having: str, values: dict[str, Aggregate]
    ) -> Answer:
        answers = self._ask(scan, partial(group_batch, self._numbers, scan, by, values))
        if len(answers) == 1 and having == "true":
            return answers[0]
        columns = [f'"{name}"' for name in by]
        for name, each in values.items():
            value = f'"{name}"' if each.function == "sum" else f'nullif("{name}", {NONE})'
            columns.append(f'{sql_of(each._replace(expression=value))} AS "{name}"')
        grouping = f"GROUP BY {', '.join(columns[: len(by)])}" if by else ""
        return _combined(
            answers,
            lambda rows: (
                f"FROM (SELECT {', '.join(columns)} FROM {rows} {grouping}) WHERE {having}"
            ),
        )

    def rows(
        self,
        scan: Scan,
        columns: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
    ) -> Answer:
        known = [column.name for column in EVENT_TABLES[scan.table].schema()]
        columns = columns or known
        # The answers are put in order again, so each must bring what that goes by.
        added = [name for step in scan.steps for name in _added_by(step)]
        in_order = [word for word in re.findall(r"\w+", order or "") if word in known + added]
        needed = list(dict.fromkeys([*columns, *in_order]))
        answers = self._ask(scan, partial(rows_of_batch, self._numbers, scan, needed, order, limit))
        chosen = ", ".join(f'"{name}"' for name in columns)
        ending = f" ORDER BY {order}" * bool(order) + f" LIMIT {limit}" * (limit is not None)
        return _combined(answers, lambda rows: f"SELECT {chosen} FROM {rows}{ending}")


def _added_by(step: Where | Keep | Add | LookUp) -> Iterable[str]:
    if isinstance(step, Add):
        return step.expressions
    return step.arrays if isinstance(step, LookUp) else ()


def _combined(answers: list[Answer], statement: Callable[[str], str]) -> Answer:
    rows = {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}

    def fetch(database: Database) -> Mapping[str, Any]:
        return database.execute(statement(attacher(database)(rows))).fetchnumpy()

    found = with_database(len(next(iter(rows.values()))), fetch)
    return {name: np.asarray(values) for name, values in found.items()}
