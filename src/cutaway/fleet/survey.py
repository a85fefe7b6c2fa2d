"""All that some slices say besides their events and their code, with each thing in one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cutaway.fleet.batch import Batch, has_misnamed
from cutaway.fleet.schema import VERSION, RowKind, Rows, among
from cutaway.model.columnar import Array, small_number, text
from cutaway.store.database import Database, attacher, fetch_table, select_table, with_database


@dataclass(frozen=True, eq=False, repr=False)
class FoundRows(Rows):
    host: Array = text(optional=True)
    recorder: Array = text(optional=True)
    file: Array = small_number()
    """The number of a part that has the row."""


class _Combining(NamedTuple):
    """How the rows of one kind become one for each thing. It can be done again to its results."""

    by: str
    steady: str = ""
    """Columns that are the same in each of a thing's rows."""
    latest: str = ""
    sum: str = ""
    min: str = ""
    max: str = ""

    def select(self, rows: str) -> str:
        functions = {
            "any_value({})": self.steady,
            "arg_max({}, end_time)": self.latest,
            "sum({})::BIGINT": self.sum,
            "min({})": self.min,
            "max({})": self.max,
        }
        columns = self.by.split() + [
            f"{function.format(name)} AS {name}"
            for function, names in functions.items()
            for name in names.split()
        ]
        return f"SELECT {', '.join(columns)} FROM {rows} GROUP BY ALL"

    @property
    def columns(self) -> list[str]:
        return " ".join(self).split()


_LIFE = {"min": "timestamp", "max": "end_time"}
_FEW: dict[str, _Combining] = {
    RowKind.SLICE: _Combining("recorder timestamp", "end_time host details"),
    RowKind.TOTAL: _Combining("name", sum="count samples"),
    RowKind.WARNING: _Combining("name", latest="host", sum="samples", max="timestamp end_time"),
    RowKind.PROCESS: _Combining("process", "host", "parent name details", **_LIFE),
    RowKind.THREAD: _Combining(
        "thread", "process details", "name", "time off_cpu_time runnable_time", **_LIFE
    ),
    RowKind.TASK: _Combining("name", latest="frame file", sum="count", max="end_time"),
    RowKind.SPAN_NAME: _Combining("name", latest="frame file details", max="end_time"),
    RowKind.SPAN: _Combining(
        "span", "thread labels", "parent span_name", min="timestamp state", max="end_time"
    ),
    RowKind.CONTEXT: _Combining("context", "thread name span span_name labels recorder"),
    RowKind.TYPE: _Combining("name"),
    RowKind.MARK: _Combining("timestamp thread name"),
    RowKind.STALL: _Combining("thread timestamp", max="end_time"),
    RowKind.RESOURCE: _Combining("resource", "name path line", "details", max="end_time"),
    RowKind.BYTECODE: _Combining("frame", min="file"),
    RowKind.SOURCE: _Combining("frame", min="file"),
}
_MANY: dict[str, _Combining] = {
    RowKind.LATENCY: _Combining("span step", sum="count time", max="longest"),
}
"""Too many rows to copy first."""

Survey = dict[str, FoundRows]
"""By kind. `samples` counts the slices of a total or a warning."""


def survey(batch: Batch) -> Survey:
    def work(database: Database) -> Survey:
        defaults = {"timestamp": "slice_begin", "end_time": "slice_end", "samples": "1"}
        columns = {name for each in _FEW.values() for name in each.columns} - set(defaults)
        columns |= {f"coalesce({name}, {value}) AS {name}" for name, value in defaults.items()}
        database.execute(
            f"CREATE OR REPLACE TEMP TABLE few AS SELECT kind, slice_begin, {', '.join(columns)} "
            f"FROM {batch.rows()} WHERE {among(*_FEW)}"
        )
        newer = f"kind = '{RowKind.SLICE}' AND (details ->> 'version')::INTEGER > {VERSION}"
        if database.execute(f"FROM few WHERE {newer} LIMIT 1").fetchall():
            raise ValueError("a slice needs a newer Cutaway")
        if has_misnamed(batch, database, "few"):
            raise ValueError("a file has the name of another slice")
        present = {kind for (kind,) in database.execute("SELECT DISTINCT kind FROM few").fetchall()}
        found = dict.fromkeys(_FEW | _MANY, FoundRows.of())
        for kind in present:
            found[kind] = _fetch(database, f"few WHERE kind = '{kind}'", kind)
        database.execute("DROP TABLE few")
        if RowKind.SPAN in present:
            rows = f"{batch.rows()} WHERE {among(RowKind.LATENCY)}"
            found[RowKind.LATENCY] = _fetch(database, rows, RowKind.LATENCY)
        return found

    return batch.run(work)


def combined(surveys: Sequence[Survey]) -> Survey:
    if len(surveys) == 1:
        return surveys[0]

    def of_kind(kind: str) -> FoundRows:
        rows = FoundRows.concatenate([each[kind] for each in surveys])

        def work(database: Database) -> FoundRows:
            return _fetch(database, f"({select_table(rows, attacher(database))})", kind)

        return with_database(len(rows), work) if len(rows) else rows

    return {kind: of_kind(kind) for kind in surveys[0]}


def _fetch(database: Database, rows: str, kind: str) -> FoundRows:
    combining = (_FEW | _MANY)[kind]
    found: dict[str, Any] = fetch_table(
        database, FoundRows, combining.select(rows), combining.columns
    )
    count = len(found[combining.columns[0]])
    for column in FoundRows.schema():  # Those that the kind lacks take no memory.
        blank = np.array(column.metadata["blank"], column.metadata["dtype"])
        found.setdefault(column.name, np.broadcast_to(blank, count))
    return FoundRows(**found)
