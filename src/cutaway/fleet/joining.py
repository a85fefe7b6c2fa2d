"""Compaction: one recorder's files as one, which names its code once. Each slice stays apart."""

from collections.abc import Sequence
from pathlib import Path

from cutaway.fleet.nodes import NODE_COLUMNS, Nodes
from cutaway.fleet.schema import CODE_KINDS, STORED_EVENTS, RowKind, among, write_rows
from cutaway.store.database import attacher, select_table, small_database
from cutaway.store.driver import duckdb
from cutaway.store.parts import read_files


def join_files(paths: Sequence[Path], joined: Path) -> None:
    """Raises ValueError if one of them is damaged."""
    files = read_files(paths)
    try:
        with small_database() as database:
            trees = [
                Nodes.from_rows(
                    **database.execute(
                        f"SELECT {NODE_COLUMNS} FROM {read_files([path])} "
                        f"WHERE kind = '{RowKind.NODE}'"
                    ).fetchnumpy()
                )
                for path in paths
            ]
            nodes = select_table(Nodes.joined(trees).rows(), attacher(database))
            # Rows of one kind stand together, so that readers can skip the rest.
            selects = [
                f"FROM {files} WHERE {among(*STORED_EVENTS)}",
                f"FROM {files} WHERE NOT {among(*STORED_EVENTS, *CODE_KINDS)}",
                nodes,
                "SELECT DISTINCT ON (kind, frame) * EXCLUDE (slice_begin, slice_end) "
                f"FROM {files} WHERE {among(RowKind.FRAME, RowKind.BYTECODE)} "
                "ORDER BY kind, path, name, address",
            ]
            select = " UNION ALL BY NAME ".join(f"({each})" for each in selects)
            write_rows(database, select, joined)
    except duckdb.Error as error:
        raise ValueError(str(error).partition("\n")[0]) from error
