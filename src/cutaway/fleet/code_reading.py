"""The stacks and frames of many files. Each is read from just one of those that have it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cutaway.fleet.batch import Batch
from cutaway.fleet.frames import FRAME_COLUMNS, code_of
from cutaway.fleet.key_index import KeyIndex
from cutaway.fleet.nodes import NODE_COLUMNS, Nodes
from cutaway.fleet.schema import RowKind, Rows, among
from cutaway.fleet.snapshot import Snapshot
from cutaway.fleet.survey import Survey
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Stacks
from cutaway.store.database import Database, attacher, fetch_table

_ROWS_AT_ONCE = 8_000_000
"""By a batch's guess. Its nodes are far fewer."""


class Wanted(NamedTuple):
    """Keys, each with the number of the part to take it from."""

    key: Array
    file: Array

    def once(self) -> "Wanted":
        order = np.argsort(self.file, kind="stable")
        key, first = np.unique(self.key[order], return_index=True)
        return Wanted(key[key != NONE], self.file[order][first][key != NONE])

    def batches(self, snapshot: Snapshot) -> list[Batch]:
        return snapshot.batches(
            [snapshot.parts[each] for each in np.flatnonzero(np.bincount(self.file))]
        )

    def join(self, database: Database, batch: Batch, column: str) -> str:
        """The batch's rows, with `_key` set in those that are wanted."""
        is_here = np.isin(self.file, [part.number for part in batch.parts], kind="table")
        table = attacher(database)({"_key": self.key[is_here], "_file": self.file[is_here]})
        return f"{batch.rows()} LEFT JOIN {table} ON {column} = _key AND file = _file"


def _all_of(several: list[Wanted]) -> Wanted:
    return Wanted(*map(np.concatenate, zip(*several, strict=True))).once()


class Code(NamedTuple):
    tables: dict[str, Any]
    """As arguments for ProfileData."""
    stacks: KeyIndex
    frames: KeyIndex


def read_code(snapshot: Snapshot, survey: Survey) -> Code:
    stacks = Wanted(survey[RowKind.NODE].stack, survey[RowKind.NODE].file)
    found = snapshot.map(partial(_read_nodes, stacks), stacks.batches(snapshot))
    none = np.zeros(0, np.int64)
    nodes = Nodes.joined([Nodes(none, none, none), *(nodes for nodes, _ in found)])
    others = [survey[kind] for kind in (RowKind.TASK, RowKind.SPAN_NAME, RowKind.BYTECODE)]
    # Where a frame has bytecode, it comes from a file that has that too.
    frames = _all_of([*(each for _, each in found), *(Wanted(r.frame, r.file) for r in others)])
    with_bytecode = KeyIndex(survey[RowKind.BYTECODE].frame).find(frames.key)
    frames.file[with_bytecode != NONE] = survey[RowKind.BYTECODE].file[
        with_bytecode[with_bytecode != NONE]
    ]
    rows = Rows.concatenate(
        [Rows.of(), *snapshot.map(partial(_read_frames, frames), frames.batches(snapshot))]
    )
    is_frame = rows.kind == RowKind.FRAME
    frame_rows, bytecodes = rows.take(is_frame), rows.take(~is_frame)
    frame_rows = frame_rows.take(np.argsort(frame_rows.frame))  # The same ids on any engine.
    tables, index = code_of(frame_rows), KeyIndex(frame_rows.frame)
    function = tables["frames"].function[index.rows(bytecodes.frame)]
    tables["functions"].bytecode[function] = bytecodes.bytecode
    tables["functions"].line_table[function] = bytecodes.line_table
    tables["stacks"] = Stacks.of(parent=nodes.parent, frame=index.rows(nodes.frame))
    return Code(tables, KeyIndex(nodes.stack), index)


def _read_nodes(stacks: Wanted, batch: Batch) -> tuple[Nodes, Wanted]:
    """Also gives their frames."""
    count = min(-(-batch.size // _ROWS_AT_ONCE), len(batch.parts))
    trees, frames = [], []
    for start in range(count):
        some = Batch(batch.place, batch.parts[start::count])
        select = f"SELECT {NODE_COLUMNS}, file FROM {some.rows()} WHERE kind = '{RowKind.NODE}'"
        rows = some.run(lambda database, select=select: database.execute(select).fetchnumpy())  # type: ignore[misc]
        file = rows.pop("file")
        nodes = Nodes.from_rows(**rows)
        is_here = np.isin(stacks.file, [part.number for part in some.parts], kind="table")
        is_wanted = nodes.stack != NONE
        place = KeyIndex(stacks.key[is_here]).find(nodes.stack[is_wanted])
        is_wanted[is_wanted] = np.append(stacks.file[is_here], NONE)[place] == file[is_wanted]
        # Each node's own place stands in for its frame, to learn its file as well.
        kept = nodes._replace(frame=np.arange(len(file))).leading_to(is_wanted)
        frames.append(Wanted(nodes.frame[kept.frame], file[kept.frame]).once())
        trees.append(Nodes.joined([kept._replace(frame=nodes.frame[kept.frame])]))
    return Nodes.joined(trees), _all_of(frames)


def _read_frames(frames: Wanted, batch: Batch) -> Rows:
    def work(database: Database) -> Rows:
        select = (
            f"FROM {frames.join(database, batch, 'frame')} "
            f"WHERE _key IS NOT NULL AND {among(RowKind.FRAME, RowKind.BYTECODE)}"
        )
        columns = ["kind", *FRAME_COLUMNS, "bytecode", "line_table"]
        return Rows.of(**fetch_table(database, Rows, select, columns))

    return batch.run(work)
