"""Answers from coarser sums in memory, where those give the same as the files."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cutaway.fleet.batch_events import Answer, Numbers, words_in
from cutaway.fleet.schema import STORED_EVENTS
from cutaway.fleet.sums import AMOUNTS, StackSums
from cutaway.model.columnar import Array
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Aggregate, Keep, Scan, Step, Where, total
from cutaway.store.memory import MemoryStore

FromFiles = Callable[[Scan, Sequence[str], str, dict[str, Aggregate]], Answer]
_OF_LOCKS = {"thread", "stack", "resource", "is_of_task"}
_AMOUNTS_OF_LOCKS = ("blocked_time", "contentions")


def _names_an_amount(expression: str) -> bool:
    return not set(re.findall(r"\w+", expression)).isdisjoint(AMOUNTS)


def _sums_an_amount(value: Aggregate) -> bool:
    return value.function == "sum" and _names_an_amount(value.expression)


def _drops_only_zeros(step: Step, amounts: set[str]) -> bool:
    """Whether it keeps every row that has any of these amounts, so that no sum needs it."""
    return isinstance(step, Where) and bool(amounts) and step.any_of == amounts


def _chooses_rows_by_amount(step: Step) -> bool:
    """A sum may pass such a test where none of its rows does."""
    if isinstance(step, Where):
        return not step.any_of and _names_an_amount(step.condition)
    return isinstance(step, Keep) and _names_an_amount(step.exempt)


def _needs_only_lock_sums(scan: Scan, by: Sequence[str], values: dict[str, Aggregate]) -> bool:
    """Whether the answer is the same once the waits or holds of all slices are summed."""
    if scan.table not in ("waits", "holds"):
        return False
    summed = {each.expression.strip('"') for each in values.values() if each.function == "sum"}
    if not summed <= set(_AMOUNTS_OF_LOCKS):  # Any other sum goes by the number of rows.
        return False
    steps = tuple(step for step in scan.steps if not _drops_only_zeros(step, summed))
    extremes = [each.expression for each in values.values() if each.function != "sum"]
    needed = words_in(Scan(scan.table, steps), [*by, *extremes])
    columns = {column.name for column in EVENT_TABLES[scan.table].schema()}
    return needed & columns <= _OF_LOCKS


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


class Shortcuts:
    def __init__(self, numbers: Numbers, from_files: FromFiles, is_costly: bool) -> None:
        self._numbers, self._from_files, self._is_costly = numbers, from_files, is_costly
        self._by_stack: dict[str, _KnownSums] = {}
        self._by_context: dict[str, MemoryStore] = {}
        self._by_lock: dict[str, MemoryStore | None] = {}

    def group(
        self, scan: Scan, by: Sequence[str], having: str, values: dict[str, Aggregate]
    ) -> Answer:
        scan = _without_idle_steps(scan)
        if _needs_only_lock_sums(scan, by, values) and (sums := self._lock_sums(scan.table)):
            return sums.group(scan, by, having, **values)
        known = self._from_sums(scan, by, having, values)
        return self._from_files(scan, by, having, values) if known is None else known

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
        is_filtered = "state" in words_in(scan, by)
        bounds = {
            name: each.function
            for name, each in values.items()
            if each.expression == "thread"
            and each.function != "sum"
            and "stack" in by
            and (self._is_costly or not is_filtered)
        }
        sums = {name: each for name, each in values.items() if name not in bounds}
        columns = {column.name for column in EVENT_TABLES[scan.table].schema()}
        needed = words_in(scan, [*by, *(each.expression for each in sums.values())]) & columns
        needed -= {"state", *AMOUNTS}
        if scan.table not in self._by_stack or not all(map(_sums_an_amount, sums.values())):
            return None
        if any(map(_chooses_rows_by_amount, scan.steps)):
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
