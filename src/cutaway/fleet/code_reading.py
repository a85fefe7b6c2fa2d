"""The stacks and frames of many files. Each is read from just one of those that have it."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.frames import FRAME_COLUMNS, add_contents, code_of
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.nodes import NODE_COLUMNS, Nodes
from cutaway.fleet.schema import CONTENT_KINDS, RowKind, Rows, among
from cutaway.fleet.snapshot import Snapshot
from cutaway.fleet.survey import Survey
from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import Stacks
from cutaway.store.database import Database, attacher, fetch_table

_ROWS_AT_ONCE = 10_000_000
"""By a batch's guess. Its nodes are far fewer."""


class Wanted(NamedTuple):
    """Keys, each with the number of the part to take it from."""

    key: Array
    file: Array

    def once(self) -> "Wanted":
        key, row = np.unique(self.key, return_inverse=True)
        file = np.full(len(key), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(file, row, self.file.astype(np.int32))
        return Wanted(key[key != NONE], file[key != NONE])

    def batches(self, snapshot: Snapshot) -> list[Batch]:
        return snapshot.batches(
            [snapshot.parts[each] for each in np.flatnonzero(np.bincount(self.file))]
        )

    def join(self, database: Database, batch: Batch, column: str) -> str:
        """The batch's rows, with `_key` set in those that are wanted."""
        is_here = np.isin(self.file, [part.number for part in batch.parts], kind="table")
        table = attacher(database)({"_key": self.key[is_here], "_file": self.file[is_here]})
        return f"{batch.rows()} LEFT JOIN {table} ON {column} = _key AND file = _file"


def all_of(several: list[Wanted]) -> Wanted:
    return Wanted(*map(np.concatenate, zip(*several, strict=True))).once()


class Code(NamedTuple):
    tables: dict[str, Any]
    """As arguments for ProfileData."""
    stacks: KeyIndex
    frames: KeyIndex


def all_stacks(snapshot: Snapshot) -> Wanted:
    return all_of(snapshot.map(_find_stacks, snapshot.batches()))


def _find_stacks(batch: Batch) -> Wanted:
    select = (
        f"SELECT stack AS key, min(file) AS file FROM {batch.rows()} "
        f"WHERE {among(RowKind.NODE)} AND stack IS NOT NULL GROUP BY stack"
    )
    return Wanted(**batch.run(lambda database: database.execute(select).fetchnumpy()))


def read_code(snapshot: Snapshot, survey: Survey, stacks: Wanted) -> Code:
    found = snapshot.map(partial(_read_nodes, stacks), stacks.batches(snapshot))
    nodes = _joined([nodes for nodes, _ in found] or [Nodes(*np.zeros((3, 0), np.int64))])
    others = [survey[kind] for kind in (RowKind.TASK, RowKind.SPAN_NAME, *CONTENT_KINDS)]
    # Where a frame has bytecode, it comes from a file that has that too.
    frames = all_of([*(each for _, each in found), *(Wanted(r.frame, r.file) for r in others)])
    with_bytecode = KeyIndex(survey[RowKind.BYTECODE].frame).find(frames.key)
    frames.file[with_bytecode != NONE] = survey[RowKind.BYTECODE].file[
        with_bytecode[with_bytecode != NONE]
    ]
    rows = Rows.concatenate(
        [Rows.of(), *snapshot.map(partial(_read_frames, frames), frames.batches(snapshot))]
    )
    frame_rows = rows.take(rows.kind == RowKind.FRAME)
    frame_rows = frame_rows.take(np.argsort(frame_rows.frame))  # The same ids on any engine.
    tables, index = code_of(frame_rows), KeyIndex(frame_rows.frame)
    add_contents(tables, rows, index)
    tables["stacks"] = Stacks.of(parent=nodes.parent, frame=index.rows(nodes.frame))
    return Code(tables, KeyIndex(nodes.stack), index)


def _joined(trees: list[Nodes]) -> Nodes:
    """Each has been joined before."""
    return trees[0] if len(trees) == 1 else Nodes.joined(trees)


def _read_nodes(stacks: Wanted, batch: Batch) -> tuple[Nodes, Wanted]:
    """Also gives their frames."""
    count = min(-(-batch.size // _ROWS_AT_ONCE), len(batch.parts))
    some = [Batch(batch.place, batch.parts[start::count]) for start in range(count)]
    found = [each.run(partial(_wanted_nodes, stacks, each)) for each in some]
    return _joined([nodes for nodes, _ in found]), all_of([frames for _, frames in found])


def _wanted_nodes(stacks: Wanted, batch: Batch, database: Database) -> tuple[Nodes, Wanted]:
    select = f"SELECT {NODE_COLUMNS}, file FROM {batch.rows()} WHERE {among(RowKind.NODE)}"
    rows = database.execute(select).fetchnumpy()
    file = rows.pop("file")
    nodes, is_wanted = Nodes.from_rows(**rows), np.zeros(len(file), bool)
    wanted_in, starts = rows_by(stacks.file), np.flatnonzero(np.diff(file, prepend=NONE))
    for start, end in pairwise([*starts, len(file)]):
        keys = KeyIndex(stacks.key[wanted_in[file[start]]])
        used = start + np.flatnonzero(nodes.stack[start:end] != NONE)
        is_wanted[used] = keys.find(nodes.stack[used]) != NONE
    # Each node's own place stands in for its frame, to learn its file as well.
    kept = nodes._replace(frame=np.arange(len(file), dtype=np.int32)).leading_to(is_wanted)
    frames = Wanted(nodes.frame[kept.frame], file[kept.frame])
    return Nodes.joined([kept._replace(frame=frames.key)]), frames.once()


def _read_frames(frames: Wanted, batch: Batch) -> Rows:
    def work(database: Database) -> Rows:
        select = (
            f"FROM {frames.join(database, batch, 'frame')} "
            f"WHERE _key IS NOT NULL AND {among(RowKind.FRAME, *CONTENT_KINDS)}"
        )
        columns = ["kind", *FRAME_COLUMNS, "content", "line_table"]
        return Rows.of(**fetch_table(database, Rows, select, columns))

    return batch.run(work)
