"""Compaction: one recorder's files as one, which names its code once. Each slice stays apart."""

from collections.abc import Sequence
from pathlib import Path

from cutaway.fleet.nodes import NODE_COLUMNS, Nodes
from cutaway.fleet.schema import (
    COLUMNS,
    CONTENT_KINDS,
    LAST_SECTION,
    RowKind,
    among,
    section_of,
    write_rows,
)
from cutaway.model.columnar import NONE
from cutaway.store.database import Database, attacher, small_database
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
    nodes = Nodes.joined([Nodes.from_rows(**found.fetchnumpy())]).columns()

    def once(kind: str) -> str:
        return (
            f"SELECT DISTINCT ON (frame) {', '.join(_columns_of_code(database, files, kind))} "
            f"FROM {files} WHERE {among(kind)} ORDER BY path, name, address"
        )

    ((others,),) = database.execute(
        f"SELECT count(*) FILTER (section < {section_of(RowKind.NODE)}) "
        f"+ count(DISTINCT frame) FILTER ({among(RowKind.FRAME)}) FROM {files}"
    ).fetchall()
    selects = [
        *(f"FROM {files} WHERE section = {each}" for each in range(section_of(RowKind.NODE))),
        f"SELECT '{RowKind.NODE}' AS kind, {section_of(RowKind.NODE)} AS section, frame, "
        f"up::INTEGER AS up, nullif(stack, {NONE}) AS stack FROM {attacher(database)(nodes)}",
        once(RowKind.FRAME),
        *map(once, CONTENT_KINDS),
        f"FROM {files} WHERE section = {LAST_SECTION} AND NOT {among(*CONTENT_KINDS)}",
    ]
    select = " UNION ALL BY NAME ".join(f"({each})" for each in selects)
    write_rows(database, select, joined, others + len(nodes["up"]))


def _columns_of_code(database: Database, files: str, kind: str) -> list[str]:
    """Those with a value. To group and sort the others too would take the recorder 100 MB."""
    names = [name for name in COLUMNS if name not in ("slice_begin", "slice_end")]
    counts = ", ".join(f'count("{name}")' for name in names)
    (found,) = database.execute(f"SELECT {counts} FROM {files} WHERE {among(kind)}").fetchall()
    return [
        f'"{name}"' for name, count in zip(names, found, strict=True) if count or name == "kind"
    ]
