"""The events in one batch of a store's files, under the ids and times of a profile."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cutaway.fleet.batch import Batch
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import STORED_AS, STORED_EVENTS, among
from cutaway.fleet.summed_allocations import AT_END
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS
from cutaway.model.scan import Add, Aggregate, Keep, LookUp, Scan, Where
from cutaway.model.store import Attach
from cutaway.store.sql import SqlStore

Answer = dict[str, Array]


@dataclass(frozen=True)
class Numbers:
    """What turns a file's keys and moments into a profile's ids and times."""

    origin: int
    indexes: Mapping[str, KeyIndex]
    thread_of_context: Array
    sizes: Mapping[str, int]
    last_end_of_context: Array | None
    """Of the slice that says what it has live at the end."""
    is_by_slice: bool = False
    """Then each event's timestamp is its slice's beginning."""


class BatchEvents(SqlStore):
    may_use_threads = False

    def __init__(self, batch: Batch, numbers: Numbers, words: set[str] | None = None) -> None:
        """Columns that are not among the `words` are blank, which saves their joins."""
        self._batch, self._numbers, self._words = batch, numbers, words

    def size(self, table: str) -> int:
        return self._numbers.sizes.get(table, 0) if self._batch.parts else 0

    def _is_used(self, name: str) -> bool:
        return self._words is None or name in self._words

    def source(self, table: str, attach: Attach) -> str:
        numbers, joins, values = self._numbers, [], {}
        for column in EVENT_TABLES[table].schema():
            name, target = column.name, column.metadata.get("refers_to")
            is_used = self._is_used(name) or (name == "context" and self._is_used("thread"))
            if name not in STORED_EVENTS[table] or not is_used:
                continue
            values[name] = f'slices."{STORED_AS.get(name, name)}"'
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
            elif name == "timestamp" and numbers.is_by_slice:
                values[name] = f"slices.slice_begin - {numbers.origin}"
            elif name in MOMENT_COLUMNS:
                values[name] += f" - {numbers.origin}"
        if table == "allocations" and any(map(self._is_used, AT_END)):
            index = numbers.indexes["contexts"]
            assert numbers.last_end_of_context is not None
            ends = attach({"key": index.keys, "moment": numbers.last_end_of_context[index.ids]})
            joins.append(f"LEFT JOIN {ends} AS last_end ON slices.context = last_end.key")
            for name, level in AT_END.items():
                values[name] = f"if(slices.end_time = last_end.moment, slices.{level}, 0)"
        columns = []
        for column in EVENT_TABLES[table].schema():
            blank = "NULL" if column.metadata["blank"] == NONE else column.metadata["blank"]
            value = values.get(column.name, blank if isinstance(blank, bool) else "NULL")
            if column.name in values and blank != "NULL":
                value = f"coalesce(({value})::{column.metadata['sql_type']}, {blank})"
            columns.append(f'({value})::{column.metadata["sql_type"]} AS "{column.name}"')
        rows = f"(FROM {self._batch.rows()} WHERE {among(table)}) AS slices"
        return f"SELECT {', '.join(columns)} FROM {rows} {' '.join(joins)}"


def words_in(scan: Scan, more: Iterable[str]) -> set[str]:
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


def group_batch(
    numbers: Numbers, scan: Scan, by: Sequence[str], values: dict[str, Aggregate], batch: Batch
) -> Answer:
    words = words_in(scan, [*by, *(each.expression for each in values.values())])
    return BatchEvents(batch, numbers, words).group(scan, by, **values)


def rows_of_batch(
    numbers: Numbers,
    scan: Scan,
    columns: Sequence[str],
    order: str | None,
    limit: int | None,
    batch: Batch,
) -> Answer:
    return BatchEvents(batch, numbers, words_in(scan, columns)).rows(scan, columns, order, limit)
