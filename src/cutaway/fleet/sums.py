"""A stretch's samples summed once more, by stack and by context.

Most questions need only one of the two, and no time. These then answer without a file being read.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.schema import STORED_EVENTS, among
from cutaway.fleet.snapshot import Snapshot
from cutaway.model.columnar import NONE, Array, Table, distinct, max_by, sum_by
from cutaway.model.profile import EVENT_TABLES
from cutaway.store.database import Database, attacher

SUMMED_TABLES = ("samples", "states")
"""Their rows have no meaning but their sums."""
AMOUNTS = ("samples", "time")


class StackSums(NamedTuple):
    """A row for each stack and state."""

    stack: Array
    """A key."""
    state: Array
    samples: Array
    time: Array
    lowest_thread: Array
    highest_thread: Array
    file: Array
    """The first part that has it."""

    def table(self, name: str, stacks: KeyIndex) -> Table:
        return EVENT_TABLES[name].of(**self._asdict() | {"stack": stacks.rows(self.stack)})

    def thread_bounds(self, stacks: KeyIndex, count: int) -> dict[str, Array]:
        """For each of so many stacks, by the function that gives it."""
        stack = stacks.rows(self.stack)
        return {
            "min": _least_by(stack, self.lowest_thread, count),
            "max": max_by(stack, self.highest_thread, count),
        }


def _least_by(keys: Array, values: Array, count: int) -> Array:
    ceiling = values.max(initial=0)
    result: Array = ceiling - max_by(keys, ceiling - values, count)
    return result


def sum_by_stack(
    snapshot: Snapshot, table: str, contexts: KeyIndex, thread_of_context: Array
) -> StackSums:
    threads = {"_context": contexts.keys, "_thread": thread_of_context[contexts.ids]}
    return _combined(snapshot.map(partial(_sum_batch, table, threads), snapshot.batches()))


def _sum_batch(table: str, threads: Mapping[str, Array], batch: Batch) -> StackSums:
    def work(database: Database) -> StackSums:
        state = "state" if "state" in STORED_EVENTS[table] else f"any_value({NONE})"
        found = database.execute(
            f"SELECT stack, {state} AS state, sum(samples)::BIGINT AS samples, "
            "sum(time)::BIGINT AS time, min(_thread) AS lowest_thread, "
            f"max(_thread) AS highest_thread, min(file) AS file FROM {batch.rows()} "
            f"JOIN {attacher(database)(threads)} ON context = _context WHERE {among(table)} "
            "GROUP BY ALL"
        ).fetchnumpy()
        return StackSums(**{name: np.asarray(values) for name, values in found.items()})

    return batch.run(work)


def _combined(several: Sequence[StackSums]) -> StackSums:
    if len(several) == 1:
        return several[0]
    rows = StackSums(*map(np.concatenate, zip(*several, strict=True)))
    first, row = distinct(np.unique(rows.stack, return_inverse=True)[1], rows.state)
    return StackSums(
        stack=rows.stack[first],
        state=rows.state[first],
        samples=sum_by(row, rows.samples, len(first)),
        time=sum_by(row, rows.time, len(first)),
        lowest_thread=_least_by(row, rows.lowest_thread, len(first)),
        highest_thread=max_by(row, rows.highest_thread, len(first)),
        file=_least_by(row, rows.file, len(first)),
    )
