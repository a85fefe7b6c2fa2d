"""Events in Parquet files, any number for each table."""

import glob
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cutaway.model.columnar import NONE, Table
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.store import Attach
from cutaway.store.database import (
    QUICKLY,
    attacher,
    literal,
    select_table,
    small_database,
    write_parquet,
)
from cutaway.store.driver import duckdb
from cutaway.store.sql import SqlStore


def write_part(table: Table, path: Path) -> None:
    """On the caller's thread alone, and so at its priority."""
    with small_database() as database:
        write_parquet(database, select_table(table, attacher(database)), path, **QUICKLY)


class Shape(NamedTuple):
    rows: int
    columns: frozenset[str]


def _list_of(paths: Sequence[Path]) -> str:
    return f"[{', '.join(literal(glob.escape(str(path))) for path in paths)}]"


def read_files(paths: Sequence[Path]) -> str:
    """What to put after FROM. A folder's name is neither a pattern nor a column."""
    return f"read_parquet({_list_of(paths)}, hive_partitioning = false)"


def shape_of(paths: Sequence[Path]) -> Shape:
    """From the files' footers."""
    if not paths:
        return Shape(0, frozenset())
    with small_database() as database:
        files = database.sql(f"FROM {read_files(paths)}")
        return Shape(len(files), frozenset(files.columns))


class PartsStore(SqlStore):
    def __init__(self, parts: Mapping[str, Sequence[Path]], keep_alive: object = None) -> None:
        """The files must last as long as `keep_alive` does."""
        self._parts = {table: list(paths) for table, paths in parts.items()}
        self._keep_alive = keep_alive
        self._shapes: dict[str, Shape] = {}

    def _shape(self, table: str) -> Shape:
        if table not in self._shapes:
            self._shapes[table] = shape_of(self._parts.get(table, []))
        return self._shapes[table]

    def size(self, table: str) -> int:
        return self._shape(table).rows

    def full_columns(self, table: str) -> frozenset[str]:
        names = []
        # A question about the rows will tell what is wrong with them.
        with suppress(duckdb.Error), small_database() as database:
            if self.size(table):
                names = database.execute(
                    f"SELECT path_in_schema FROM parquet_metadata({_list_of(self._parts[table])}) "
                    "GROUP BY ALL HAVING bool_and(stats_null_count IS NOT DISTINCT FROM 0)"
                ).fetchall()
        return frozenset(name for (name,) in names)

    def source(self, table: str, attach: Attach) -> str:
        columns = []
        for column in EVENT_TABLES[table].schema():
            blank = "NULL" if column.metadata["blank"] == NONE else column.metadata["blank"]
            value = f'"{column.name}"' if column.name in self._shape(table).columns else blank
            columns.append(f'{value}::{column.metadata["sql_type"]} AS "{column.name}"')
        return f"SELECT {', '.join(columns)} FROM {read_files(self._parts[table])}"

    def parts(self, table: str, folder: Path) -> list[Path]:
        return self._parts.get(table, [])
