"""The events of a store's slices. Each batch of files answers the same SQL, and then the answers
are put together."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import STORED_AS, STORED_EVENTS, among
from cutaway.fleet.snapshot import Snapshot
from cutaway.fleet.summed_allocations import AT_END
from cutaway.fleet.sums import AMOUNTS, StackSums
from cutaway.fleet.survey import FoundRows
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS
from cutaway.model.scan import Add, Aggregate, Keep, LookUp, Scan, Where, total
from cutaway.model.store import Attach
from cutaway.store.database import FEW_ROWS, Database, attacher, with_database
from cutaway.store.memory import MemoryStore
from cutaway.store.sql import SqlStore, sql_of

T = TypeVar("T")
Answer = dict[str, Array]
_OF_LOCKS = {"thread", "stack", "resource", "is_of_task"}
_AMOUNTS_OF_LOCKS = ("blocked_time", "contentions")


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


class _BatchEvents(SqlStore):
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


def _sums_an_amount(value: Aggregate) -> bool:
    return value.function == "sum" and bool(set(re.findall(r"\w+", value.expression)) & {*AMOUNTS})


def _needs_only_lock_sums(scan: Scan, by: Sequence[str], values: dict[str, Aggregate]) -> bool:
    """Whether the answer is the same once the waits or holds of all slices are summed."""
    if scan.table not in ("waits", "holds"):
        return False
    # Rows without any cost add nothing.
    steps = [
        step._replace(condition=re.sub(r'"\w+" != 0', "", step.condition))
        if isinstance(step, Where)
        else step
        for step in scan.steps
    ]
    others = [
        each.expression
        for each in values.values()
        if each.function != "sum" or each.expression.strip('"') not in _AMOUNTS_OF_LOCKS
    ]
    counts_rows = any(
        each.function == "sum" and each.expression in others for each in values.values()
    )
    needed = _words_in(Scan(scan.table, tuple(steps)), [*by, *others])
    columns = {column.name for column in EVENT_TABLES[scan.table].schema()}
    return not counts_rows and needed & columns <= _OF_LOCKS


def _without_idle_steps(scan: Scan) -> Scan:
    """A filter on labels keeps every context, once the other recorders have been left out."""
    steps = (
        step
        for step in scan.steps
        if not (isinstance(step, Keep) and step.column == "context" and step.is_kept.all())
    )
    return Scan(scan.table, tuple(steps))


class _KnownSums(NamedTuple):
    store: MemoryStore
    thread_bounds: dict[str, Array]


class SliceEvents(SqlStore):
    def __init__(
        self, snapshot: Snapshot, numbers: Numbers, recorder_of_context: Array, slices: FoundRows
    ) -> None:
        self.snapshot, self._numbers, self.origin = snapshot, numbers, numbers.origin
        self.recorder_of_context = recorder_of_context
        self.slices = slices
        self.is_costly = max(map(self.size, EVENT_TABLES)) > FEW_ROWS
        self._by_stack: dict[str, _KnownSums] = {}
        self._by_context: dict[str, MemoryStore] = {}
        self._by_lock: dict[str, MemoryStore | None] = {}

    def know(self, sums: Mapping[str, StackSums], stack_count: int) -> None:
        stacks = self._numbers.indexes["stacks"]
        for table, each in sums.items():
            self._by_stack[table] = _KnownSums(
                MemoryStore({table: each.table(table, stacks)}),
                each.thread_bounds(stacks, stack_count),
            )

    def _from_sums(
        self, scan: Scan, by: Sequence[str], having: str, values: dict[str, Aggregate]
    ) -> Answer | None:
        """None if the question needs more than sums by stack, or by context."""
        # Bounds that ignore the state are wider than need be, which at worst leaves a blank.
        is_filtered = "state" in _words_in(scan, by)
        bounds = {
            name: each.function
            for name, each in values.items()
            if each.expression == "thread"
            and each.function != "sum"
            and "stack" in by
            and (self.is_costly or not is_filtered)
        }
        sums = {name: each for name, each in values.items() if name not in bounds}
        columns = {column.name for column in EVENT_TABLES[scan.table].schema()}
        needed = _words_in(scan, [*by, *(each.expression for each in sums.values())]) & columns
        needed -= {"state", *AMOUNTS}
        if scan.table not in self._by_stack or not all(map(_sums_an_amount, sums.values())):
            return None
        if needed <= {"stack"}:
            known = self._by_stack[scan.table]
            found = known.store.group(scan, by, having, **sums)
            return found | {
                name: known.thread_bounds[function][found["stack"]]
                for name, function in bounds.items()
            }
        if needed <= {"context", "thread"}:
            return self._context_sums(scan.table).group(scan, by, having, **sums)
        return None

    def _context_sums(self, table: str) -> MemoryStore:
        if table not in self._by_context:
            by = [name for name in ("context", "state") if name in STORED_EVENTS[table]]
            found = self._from_files(Scan(table), by, "true", {n: total(n) for n in AMOUNTS})
            threads = self._numbers.thread_of_context[found["context"]]
            self._by_context[table] = MemoryStore(
                {table: EVENT_TABLES[table].of(**found, thread=threads)}
            )
        return self._by_context[table]

    def _lock_sums(self, table: str) -> MemoryStore | None:
        """None if a count outgrows its column."""
        if table not in self._by_lock:
            by = [name for name in EVENT_TABLES[table].of().columns() if name in _OF_LOCKS]
            sums = {name: total(name) for name in _AMOUNTS_OF_LOCKS}
            found = self._from_files(Scan(table), by, "true", sums)
            store = MemoryStore({table: EVENT_TABLES[table].of(**found)})
            self._by_lock[table] = store if found["contentions"].max(initial=0) < 2**31 else None
        return self._by_lock[table]

    def by_slice(self) -> "SliceEvents":
        """For sums over time, in which single waits would each make a row."""
        events = copy(self)
        events._numbers = replace(self._numbers, is_by_slice=True)
        return events

    def _whole(self) -> _BatchEvents:
        return _BatchEvents(Batch(self.snapshot.place, self.snapshot.parts), self._numbers)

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
        scan = _without_idle_steps(scan)
        if _needs_only_lock_sums(scan, by, values) and (sums := self._lock_sums(scan.table)):
            return sums.group(scan, by, having, **values)
        known = self._from_sums(scan, by, having, values)
        return self._from_files(scan, by, having, values) if known is None else known

    def _from_files(
        self, scan: Scan, by: Sequence[str], having: str, values: dict[str, Aggregate]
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
