"""Compaction: one recorder's files as one, which names its code once. Each slice stays apart."""

from collections.abc import Sequence
from pathlib import Path

from cutaway.fleet.nodes import NODE_COLUMNS, Nodes
from cutaway.fleet.schema import CONTENT_KINDS, LAST_SECTION, RowKind, among, section_of, write_rows
from cutaway.store.database import Database, attacher, select_table, small_database
from cutaway.store.driver import duckdb
from cutaway.store.parts import read_files


def join_files(paths: Sequence[Path], joined: Path) -> None:
    """Raises ValueError if one of them is damaged."""
    try:
        with small_database() as database:
            _join(database, paths, joined)
    except duckdb.Error as error:
        raise ValueError(str(error).partition("\n")[0]) from error


def _join(database: Database, paths: Sequence[Path], joined: Path) -> None:
    files = read_files(paths)
    found = database.execute(f"SELECT {NODE_COLUMNS} FROM {files} WHERE {among(RowKind.NODE)}")
    nodes = Nodes.joined([Nodes.from_rows(**found.fetchnumpy())]).rows()

    def once(kind: str) -> str:
        return (
            "SELECT DISTINCT ON (frame) * EXCLUDE (slice_begin, slice_end) "
            f"FROM {files} WHERE {among(kind)} ORDER BY path, name, address"
        )

    ((others,),) = database.execute(
        f"SELECT count(*) FILTER (section < {section_of(RowKind.NODE)}) "
        f"+ count(DISTINCT frame) FILTER ({among(RowKind.FRAME)}) FROM {files}"
    ).fetchall()
    selects = [
        *(f"FROM {files} WHERE section = {each}" for each in range(section_of(RowKind.NODE))),
        select_table(nodes, attacher(database)),
        once(RowKind.FRAME),
        *map(once, CONTENT_KINDS),
        f"FROM {files} WHERE section = {LAST_SECTION} AND NOT {among(*CONTENT_KINDS)}",
    ]
    select = " UNION ALL BY NAME ".join(f"({each})" for each in selects)
    write_rows(database, select, joined, others + len(nodes))
