"""A store's questions as SQL. The same statement serves wherever the rows are."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Add, Aggregate, Keep, LookUp, Scan, Where
from cutaway.model.store import Attach, Store
from cutaway.store.database import (
    FEW_ROWS,
    QUICKLY,
    Database,
    attacher,
    select_table,
    with_database,
    write_parquet,
)
from cutaway.store.driver import duckdb

_LONGEST_LIST = 8


class UnreadableError(CutawayError):
    """The rows are damaged, or there is no room to work on them."""


class SqlStore(Store):
    """Answers with DuckDB, in this process."""

    may_use_threads = True

    def group(
        self, scan: Scan, by: Sequence[str], having: str = "true", /, **values: Aggregate
    ) -> dict[str, Array]:
        if not self.size(scan.table) or scan.keeps_nothing:
            return {name: np.zeros(0, np.int32) for name in by} | {
                name: np.full(0 if by else 1, _of_nothing(each), float if each.is_real else int)
                for name, each in values.items()
            }
        keys = [f'"{name}"' for name in by]
        columns = [f"coalesce({key}, {NONE}) AS {key}" for key in keys]
        columns += [f'{sql_of(each)} AS "{name}"' for name, each in values.items()]
        grouping = f"GROUP BY {', '.join(keys)}" if keys else ""
        return self._fetch(
            scan,
            self.size(scan.table),
            lambda rows: (
                f"FROM (SELECT {', '.join(columns)} FROM ({rows}) {grouping}) WHERE {having}"
            ),
        )

    def rows(
        self,
        scan: Scan,
        columns: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
    ) -> dict[str, Array]:
        known = {each.name: each.metadata["blank"] for each in EVENT_TABLES[scan.table].schema()}
        chosen = ", ".join(
            f'coalesce("{name}", {known.get(name, NONE)}) AS "{name}"' for name in columns or known
        )
        ending = f" ORDER BY {order}" * bool(order) + f" LIMIT {limit}" * (limit is not None)
        # Rows that are only handed on need neither threads nor a bound on memory.
        work = self.size(scan.table) if order else 0
        return self._fetch(scan, work, lambda rows: f"SELECT {chosen} FROM (FROM ({rows}){ending})")

    def parts(self, table: str, folder: Path) -> list[Path]:
        if not self.size(table):
            return []
        path = folder / f"{table}.parquet"

        def write(database: Database) -> None:
            write_parquet(database, self._in_time_order(table, attacher(database)), path, **QUICKLY)

        self.steadily(lambda: with_database(self.size(table), write))
        return [path]

    def _in_time_order(self, table: str, attach: Attach) -> str:
        return f"FROM ({self.source(table, attach)}) ORDER BY timestamp"

    def _fetch(self, scan: Scan, work: int, statement: Callable[[str], str]) -> dict[str, Array]:
        def fetch(database: Database) -> Mapping[str, Any]:
            text = statement(select_scan(self, scan, attacher(database)))
            return database.execute(text).fetchnumpy()

        try:
            result = with_database(work if self.may_use_threads else 0, fetch)
        except (duckdb.ParserException, duckdb.BinderException):
            raise  # The fault is in the question.
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0][:100]
            raise UnreadableError(f"the {scan.table} cannot be read: {reason}") from error
        return {name: np.asarray(values) for name, values in result.items()}


def _of_nothing(aggregate: Aggregate) -> int:
    return 0 if aggregate.function == "sum" else NONE


def sql_of(each: Aggregate) -> str:
    value = f"{each.function}({each.expression})::{'DOUBLE' if each.is_real else 'BIGINT'}"
    return f"coalesce({value}, {_of_nothing(each)})"


def select_scan(store: Store, scan: Scan, attach: Attach) -> str:
    table = EVENT_TABLES[scan.table]
    names = [column.name for column in table.schema()]
    has_rows = store.size(scan.table) > 0
    text = store.source(scan.table, attach) if has_rows else select_table(table.of(), attach)
    for step in scan.steps:
        rows, added = f"({text}) AS events", dict[str, str]()
        match step:
            case Where(condition):
                rows += f" WHERE {condition}"
            case Keep(column, is_kept, exempt):
                rows += f" WHERE {_is_among(column, is_kept)} OR {exempt}"
            case Add(expressions):
                added = dict(expressions)
            case LookUp(column, arrays):
                usual, others = _usual_and_others(arrays)
                rows += f' LEFT JOIN {attach(others)} ON "{column}" = _id'
                added = {
                    name: f'if("{column}" IS NULL, NULL, coalesce(_{name}, {usual[name]}))'
                    if usual
                    else f"_{name}"
                    for name in arrays
                }
        names = list(dict.fromkeys([*names, *added]))
        columns = (f'{added[name]} AS "{name}"' if name in added else f'"{name}"' for name in names)
        text = f"SELECT {', '.join(columns)} FROM {rows}"
    return text


def _usual_and_others(arrays: Mapping[str, Array]) -> tuple[dict[str, int], dict[str, Array]]:
    """A join's memory goes by its table's rows, so a value that most ids share is left out."""
    count = len(next(iter(arrays.values())))
    ids, usual = np.arange(count, dtype=np.int32), {}
    if count > FEW_ROWS:
        usual = {name: int(np.median(each[:: count // 1000 + 1])) for name, each in arrays.items()}
        ids = ids[np.any([each != usual[name] for name, each in arrays.items()], axis=0)]
    return usual, {"_id": ids} | {f"_{name}": each[ids] for name, each in arrays.items()}


def _is_among(column: str, is_kept: Array) -> str:
    """Not a join, which would need a hash table and could change the order of the rows."""
    kept = np.count_nonzero(is_kept)
    if not kept:
        return "false"
    if kept == len(is_kept):
        return f'"{column}" IS NOT NULL'
    if kept <= _LONGEST_LIST:
        return f'"{column}" IN ({", ".join(map(str, np.flatnonzero(is_kept)))})'
    bits = np.packbits(is_kept).tobytes().hex()
    return f"get_bit(from_hex('{bits}')::BIT, \"{column}\") = 1"
