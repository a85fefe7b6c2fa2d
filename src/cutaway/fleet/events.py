"""The events of a store's slices. Each batch of files answers the same SQL, and then the answers
are put together."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import STORED_EVENTS, Rows
from cutaway.fleet.snapshot import Snapshot
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS
from cutaway.model.scan import Add, Aggregate, Keep, LookUp, Scan, Where
from cutaway.model.store import Attach
from cutaway.store.database import Database, attacher, with_database
from cutaway.store.sql import SqlStore, sql_of

T = TypeVar("T")
Answer = dict[str, Array]


@dataclass(frozen=True)
class Numbers:
    """What turns a file's keys and moments into a profile's ids and times."""

    origin: int
    indexes: Mapping[str, KeyIndex]
    thread_of_context: Array
    sizes: Mapping[str, int]


class _BatchEvents(SqlStore):
    def __init__(self, batch: Batch, numbers: Numbers, words: set[str] | None = None) -> None:
        """Columns that are not among the `words` are blank, which saves their joins."""
        self._batch, self._numbers, self._words = batch, numbers, words

    def size(self, table: str) -> int:
        return self._numbers.sizes.get(table, 0) if self._batch.parts else 0

    def prepare(self, database: Database) -> None:
        self._batch.place.open_in(database)

    def _is_used(self, name: str) -> bool:
        return self._words is None or name in self._words

    def source(self, table: str, attach: Attach) -> str:
        numbers, joins, values = self._numbers, [], {}
        for column in EVENT_TABLES[table].schema():
            name, target = column.name, column.metadata.get("refers_to")
            is_used = self._is_used(name) or (name == "context" and self._is_used("thread"))
            if name not in STORED_EVENTS[table] or not is_used:
                continue
            values[name] = f'slices."{name}"'
            if target:
                index = numbers.indexes[target]
                arrays = {"key": index.keys, "id": index.ids}
                if name == "context":
                    arrays["thread"] = numbers.thread_of_context[index.ids]
                    values["thread"] = "of_context.thread"
                joins.append(
                    f"LEFT JOIN {attach(arrays)} AS of_{name} ON {values[name]} = of_{name}.key"
                )
                values[name] = f"of_{name}.id"
            elif name in MOMENT_COLUMNS:
                values[name] += f" - {numbers.origin}"
        columns = []
        for column in EVENT_TABLES[table].schema():
            blank = "NULL" if column.metadata["blank"] == NONE else column.metadata["blank"]
            value = values.get(column.name, blank)
            if column.name in values and blank != "NULL":
                value = f"coalesce(({value})::{column.metadata['sql_type']}, {blank})"
            columns.append(f'({value})::{column.metadata["sql_type"]} AS "{column.name}"')
        rows = f"(FROM {self._batch.rows()} WHERE kind = '{table}') AS slices"
        return f"SELECT {', '.join(columns)} FROM {rows} {' '.join(joins)}"


def _words_in(scan: Scan, more: Iterable[str]) -> set[str]:
    texts = list(more)
    for step in scan.steps:
        match step:
            case Where(condition):
                texts.append(condition)
            case Keep(column, _, exempt):
                texts += [column, exempt]
            case Add(expressions):
                texts += expressions.values()
            case LookUp(column, _):
                texts.append(column)
    return set(re.findall(r"\w+", " ".join(texts)))


def _group(
    numbers: Numbers, scan: Scan, by: Sequence[str], values: dict[str, Aggregate], batch: Batch
) -> Answer:
    words = _words_in(scan, [*by, *(each.expression for each in values.values())])
    return _BatchEvents(batch, numbers, words).group(scan, by, **values)


def _rows(
    numbers: Numbers,
    scan: Scan,
    columns: Sequence[str],
    order: str | None,
    limit: int | None,
    batch: Batch,
) -> Answer:
    return _BatchEvents(batch, numbers, _words_in(scan, columns)).rows(scan, columns, order, limit)


class SliceEvents(SqlStore):
    def __init__(
        self, snapshot: Snapshot, numbers: Numbers, recorder_of_context: Array, slices: Rows
    ) -> None:
        self.snapshot, self._numbers, self.origin = snapshot, numbers, numbers.origin
        self._recorder_of_context = recorder_of_context
        self.slice_begins = slices.timestamp - self.origin
        self.slice_ends = slices.end_time - self.origin

    def _whole(self) -> _BatchEvents:
        return _BatchEvents(Batch(self.snapshot.place, self.snapshot.parts), self._numbers)

    def size(self, table: str) -> int:
        return self._whole().size(table)

    def prepare(self, database: Database) -> None:
        self._whole().prepare(database)

    def source(self, table: str, attach: Attach) -> str:
        return self._whole().source(table, attach)

    def steadily(self, read: Callable[[], T]) -> T:
        return self.snapshot.steadily(partial(self.snapshot.watching, read))

    def full_columns(self, table: str) -> frozenset[str]:
        return frozenset(STORED_EVENTS.get(table, ()))

    def _ask(self, scan: Scan, work: Callable[[Batch], Answer]) -> list[Answer]:
        """Only the files of recorders whose contexts the scan keeps."""
        is_kept = np.ones(len(self._recorder_of_context), bool)
        for step in scan.steps:
            if isinstance(step, Add | LookUp):  # It may give a column another meaning.
                break
            if isinstance(step, Keep) and step.exempt == "false" and step.column == "context":
                is_kept &= step.is_kept
            if isinstance(step, Keep) and step.exempt == "false" and step.column == "thread":
                is_kept &= step.is_kept[self._numbers.thread_of_context]
        recorders, snapshot = set(self._recorder_of_context[is_kept]), self.snapshot
        if not self.size(scan.table) or scan.keeps_nothing:
            recorders = set()

        def read() -> list[Answer]:
            parts = [part for part in snapshot.parts if part.name.recorder in recorders]
            return snapshot.map(work, snapshot.batches(parts))

        return snapshot.steadily(read) or [work(Batch(snapshot.place, []))]

    def group(
        self, scan: Scan, by: Sequence[str], having: str = "true", /, **values: Aggregate
    ) -> Answer:
        answers = self._ask(scan, partial(_group, self._numbers, scan, by, values))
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
        answers = self._ask(scan, partial(_rows, self._numbers, scan, needed, order, limit))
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
