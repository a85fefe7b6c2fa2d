"""DuckDB, set up to do no harm, and a profile's tables as it sees them."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cutaway.model.columnar import NONE, Array, Table
from cutaway.model.store import Attach
from cutaway.store.driver import WITHOUT_THREADS, duckdb

Database = duckdb.DuckDBPyConnection
T = TypeVar("T")

QUICKLY = {"compression_level": 1, "write_bloom_filter": False}
"""For `write_parquet`, while the user waits. It saves a quarter of the time."""
FEW_ROWS = 250_000
"""So many take little memory."""
_ROWS_FOR_ONE_THREAD = 1_000_000
"""Up to here, starting a database with threads takes longer than they save."""
_MOST_MEMORY, _MOST_THREADS = "160MB", 4
_BITS_FOR_AN_ARRAY = 18
"""Sums by an id of up to so many bits go in an array, which is faster than a hash table."""
_large_database = ContextVar[Callable[[], Database] | None]("large_database", default=None)


def connect(**settings: Any) -> Database:
    """An in-memory database that fetches no extension and, by default, spills to no folder."""
    usual: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        # Objects are then text. Version 1.4 fails where a sample of them has only None.
        "pandas_analyze_sample": 0,
        "perfect_ht_threshold": _BITS_FOR_AN_ARRAY,
    }
    database = duckdb.connect(config=usual | settings)
    # In a Jupyter kernel without ipywidgets the bar is off, and setting it even to that raises.
    if database.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        database.execute("SET enable_progress_bar = false")
    return database


@cache
def _shared_database(_pid: int) -> Database:
    """It has no thread of its own, so it may stay in a program that forks, or records itself."""
    return connect(**WITHOUT_THREADS)


def small_database() -> Database:
    """A connection that works on the caller's thread alone. Close it after use."""
    return _shared_database(os.getpid()).cursor()


def renew_small_database() -> Database:
    """DuckDB keeps some bytes of each statement for as long as a database lasts. This gives the old
    one, to be held while another thread may still use it."""
    old = _shared_database(os.getpid())
    _shared_database.cache_clear()
    return old


def _thread_count() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)


@contextmanager
def one_large_database() -> Iterator[Callable[[], Database]]:
    """Within this, a thread's large questions share one, which starts when it is first needed."""
    if outer := _large_database.get():
        yield outer
        return
    with ExitStack() as ending:

        @cache
        def start() -> Database:
            folder = ending.enter_context(tempfile.TemporaryDirectory(prefix="cutaway-spill-"))
            return ending.enter_context(
                connect(threads=_thread_count(), memory_limit=_MOST_MEMORY, temp_directory=folder)
            )

        ending.callback(_large_database.reset, _large_database.set(start))
        yield start


def with_database(rows: int, work: Callable[[Database], T]) -> T:
    """For work on so many rows. The memory is bounded where that can be, and freed at the end."""
    if rows <= _ROWS_FOR_ONE_THREAD:
        with small_database() as database:
            return work(database)
    # Not everything can spill, and there may be no $TMPDIR or no room in it.
    with (
        suppress(duckdb.OutOfMemoryException, duckdb.IOException, FileNotFoundError),
        one_large_database() as large_database,
        large_database().cursor() as database,
    ):
        return work(database)
    with connect(threads=_thread_count()) as database:
        return work(database)


def _aligned(array: Array) -> Array:
    """DuckDB would copy a field of packed records itself, in a way that NumPy warns of."""
    is_aligned = array.flags.aligned and array.strides[0] % array.itemsize == 0
    return array if is_aligned else array.copy()


def attacher(database: Database, title: str = "arrays") -> Attach:
    numbers = count()

    def attach(arrays: Mapping[str, Array]) -> str:
        name = f"_{title}{next(numbers) or ''}"
        database.register(name, {key: _aligned(each) for key, each in arrays.items()})
        return name

    return attach


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def select_table(table: Table, attach: Attach, **more: Array) -> str:
    """A SELECT of a table in memory, with NULL for "no value", after the columns in `more`."""
    columns, arrays = list(more), more | table.columns()
    for column in table.schema():
        value = f'"{column.name}"'
        if column.metadata["blank"] == NONE:
            value = f"nullif({value}, {NONE})"
        if column.metadata["sql_type"] == "BLOB":
            # Some versions of DuckDB take bytes for text, unless pandas can be imported.
            texts = [None if each is None else each.hex() for each in arrays[column.name]]
            arrays[column.name], value = np.array(texts, object), f"from_hex({value}::VARCHAR)"
        columns.append(f'{value}::{column.metadata["sql_type"]} AS "{column.name}"')
    return f"SELECT {', '.join(columns)} FROM {attach(arrays)}"


def fetch_table(
    database: Database, table: type[Table], select: str, names: Collection[str]
) -> dict[str, Array]:
    """The reverse of `select_table`, for these columns."""
    sql_types, values = {}, []
    for column in (each for each in table.schema() if each.name in names):
        sql_types[column.name], blank = column.metadata["sql_type"], column.metadata["blank"]
        value = f'"{column.name}"::{sql_types[column.name]}'
        value = value if blank is None else f"coalesce({value}, {blank!r})"
        values.append(f'{value} AS "{column.name}"')
    found = database.execute(f"SELECT {', '.join(values)} FROM ({select})").fetchnumpy()
    return {name: _plain(each, sql_types[name]) for name, each in found.items()}


def _plain(values: Any, sql_type: str) -> Array:
    if sql_type == "BLOB":
        return np.array([None if v is None else bytes(v) for v in values.tolist()], object)
    return np.array(values.tolist(), object) if sql_type == "VARCHAR" else np.asarray(values)


def ids_of(table: Table) -> Array:
    return np.arange(len(table), dtype=np.int32)


def write_parquet(database: Database, select: str, path: Path, **options: int) -> None:
    chosen = {"format": "parquet", "compression": "zstd"} | options
    chosen["parquet_version"] = f"v{options.get('parquet_version', 2)}"
    words = ", ".join(f"{name} {value}" for name, value in chosen.items())
    try:
        database.execute(f"COPY ({select}) TO {literal(str(path))} ({words})")
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
