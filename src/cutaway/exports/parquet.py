"""One flat Parquet table: a row for each sample, or else for each stack on each thread."""

import shutil
import tempfile
from pathlib import Path
from typing import IO

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.model.columnar import NONE, Array
from cutaway.query.owners import thread_columns
from cutaway.query.selection import Selection
from cutaway.store.database import connect, write_parquet
from cutaway.tables.cells import line_cells

IS_GZIPPED = False
_OF_THE_LEAF = ("module_name", "function_name", "source_file", "line_number")


def _typed(columns: dict[str, Array]) -> str:
    return ", ".join(
        f"{name}::VARCHAR AS {name}" if values.dtype == object else f"nullif({name}, {NONE}) {name}"
        for name, values in columns.items()
    )


def recognises(start: bytes, is_whole: bool) -> bool:
    return start.startswith(b"PAR1")


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, costs = selection.profile, costs_of(selection, in_order=True)
    leaves, leaf = np.unique(costs.node, return_inverse=True)
    cells = line_cells(profile, costs.frame[leaves])
    places, threads = {name: cells[name] for name in _OF_THE_LEAF}, thread_columns(profile)
    names = profile.functions.name
    stacks = np.empty(len(leaves), object)
    for at, path in enumerate(costs._replace(node=leaves).paths(profile.frames.function)):
        stacks[at] = names[path[::-1]].tolist()
    amounts = {each.name: costs.values[:, at].copy() for at, each in enumerate(selection.measures)}
    rows = {"position": np.arange(len(leaf)), "timestamp": costs.timestamp, "thread": costs.thread}
    with (
        tempfile.TemporaryDirectory() as folder,
        connect(pandas_analyze_sample=len(leaves) + len(profile.threads)) as database,  # For lists.
    ):
        database.register("costs", rows | {"leaf": leaf} | amounts)
        database.register("places", places | {"leaf": np.arange(len(leaves)), "stack": stacks})
        database.register("threads", threads | {"thread": np.arange(len(profile.threads))})
        measures = ", ".join(f'"{name}"' for name in amounts)
        write_parquet(
            database,
            f"SELECT nullif(timestamp, {NONE}) AS timestamp, {_typed(threads | places)}, "
            f"stack::VARCHAR[] AS stack, {measures} "
            "FROM costs JOIN places USING (leaf) JOIN threads USING (thread) ORDER BY position",
            Path(folder, "table"),
        )
        with Path(folder, "table").open("rb") as written:
            shutil.copyfileobj(written, file)
