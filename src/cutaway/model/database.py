"""A profile's tables as DuckDB sees them."""

from pathlib import Path

import duckdb
import numpy as np

from cutaway.model.columnar import NONE, Table
from cutaway.model.profile import TABLE_TYPES

REFERRED_TO = {
    column.metadata.get("refers_to") for table in TABLE_TYPES.values() for column in table.schema()
}


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that fetches no extension and spills to no folder."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
        }
    )
    # In a Jupyter kernel without ipywidgets the bar is off, and setting it even to that raises.
    if database.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        database.execute("SET enable_progress_bar = false")
    return database


def expose(database: duckdb.DuckDBPyConnection, name: str, table: Table) -> None:
    """Make a table visible under a name, with NULL for "no value"."""
    ids = {"id": np.arange(len(table), dtype=np.int32)} if name in REFERRED_TO else {}
    database.register(f"_{name}", ids | table.columns())
    columns = list(ids)
    for column in table.schema():
        value = f'"{column.name}"'
        if column.metadata["blank"] == NONE:
            value = f"nullif({value}, {NONE})"
        columns.append(f'{value}::{column.metadata["sql_type"]} AS "{column.name}"')
    database.execute(f"CREATE TEMP VIEW {name} AS SELECT {', '.join(columns)} FROM _{name}")


def write_parquet(database: duckdb.DuckDBPyConnection, source: str, path: Path) -> None:
    """`source` is a table's name, or a query in brackets."""
    try:
        database.execute(
            f"COPY {source} TO ? (FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2)",
            [str(path)],
        )
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
