"""A store's files are each one Parquet table. docs/always-on.md describes its kinds of row.

One table, because only one file can be written atomically. Each column costs about 100 bytes in
every file, so what is seldom asked for goes into `details`, as JSON.
"""

import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from cutaway.model.columnar import NONE, Array, Table, blob, number, small_number, text
from cutaway.store.database import Database, literal, write_parquet

VERSION = 1
HOST = "host"
"""The label that every context has."""


class RowKind(StrEnum):
    """Besides these, the name of each table in STORED_EVENTS."""

    SLICE = "slice"
    TOTAL = "total"
    WARNING = "warning"
    PROCESS = "process"
    THREAD = "thread"
    TASK = "task"
    SPAN_NAME = "span_name"
    SPAN = "span"
    LATENCY = "latency"
    CONTEXT = "context"
    MARK = "mark"
    STALL = "stall"
    RESOURCE = "resource"
    TYPE = "type"
    NODE = "node"
    FRAME = "frame"
    BYTECODE = "bytecode"
    SOURCE = "source"


CONTENT_KINDS = (RowKind.BYTECODE, RowKind.SOURCE)
CODE_KINDS = (RowKind.NODE, RowKind.FRAME, *CONTENT_KINDS)
"""These belong to a whole file, and not to one of its slices."""

_BULKY_KINDS: tuple[str, ...] = (RowKind.LATENCY, RowKind.NODE, RowKind.FRAME)
LAST_SECTION = len(_BULKY_KINDS) + 1

STORED_EVENTS: dict[str, tuple[str, ...]] = {
    "samples": ("timestamp", "context", "stack", "samples", "time"),
    "states": ("timestamp", "end_time", "context", "stack", "samples", "time", "state"),
    "waits": (
        *("timestamp", "end_time", "context", "stack", "resource", "blocked_time", "contentions"),
        *("outcome", "holder", "holder_stack", "is_of_task", "longest_wait", "deadlocked_time"),
    ),
    "holds": (
        *("timestamp", "end_time", "context", "stack", "resource", "blocked_time", "contentions"),
    ),
    "allocations": (
        *("timestamp", "end_time", "context", "stack", "type", "allocations", "bytes"),
        *("live_bytes", "live_allocations_at_end", "early_rise", "late_rise"),
        *("resident_growth", "resident_bytes"),
    ),
}
"""The columns that are kept of each event table. An event's thread is that of its context."""
STORED_AS = {
    "blocked_time": "time",
    "contentions": "count",
    "outcome": "state",
    "longest_wait": "longest",
    "type": "name",
    "allocations": "count",
    "live_allocations_at_end": "live_count",
}
"""Those that share a column of another name."""

RUN_TOTALS = (
    "kernel_cpu_time",
    "estimated_cpu_time",
    "unfollowed_cpu_time",
    "lost_records",
    "unfollowed_processes",
    "paused_time",
    "short_processes",
    "short_threads",
)
"""The fields of a Run that add up over slices."""
PACE = "pace"
"""The total that has `fixed_work_time`, of which the mean counts."""
RUN_DETAILS = (
    *("command", "methods", "period", "sample_bytes", "thinned_bytes", "is_wide"),
    "architectures",
)
"""The fields that seldom change."""


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Table):
    """Moments are nanoseconds since 1970. A column named after a table holds a row's key."""

    kind: Array = text()
    section: Array = small_number()
    timestamp: Array = number()
    end_time: Array = number()
    context: Array = number()
    stack: Array = number()
    samples: Array = number()
    time: Array = number()
    state: Array = small_number()
    process: Array = number()
    thread: Array = number()
    span: Array = number()
    frame: Array = number()
    parent: Array = number()
    up: Array = small_number()
    address: Array = number()
    count: Array = number()
    step: Array = small_number()
    longest: Array = number()
    off_cpu_time: Array = number()
    runnable_time: Array = number()
    resource: Array = number()
    holder: Array = number()
    holder_stack: Array = number()
    is_of_task: Array = small_number()
    deadlocked_time: Array = number()
    bytes: Array = number()
    live_bytes: Array = number()
    live_count: Array = number()
    early_rise: Array = number()
    late_rise: Array = number()
    resident_growth: Array = number()
    resident_bytes: Array = number()
    name: Array = text(optional=True)
    path: Array = text(optional=True)
    line: Array = small_number()
    span_name: Array = text(optional=True)
    labels: Array = text(optional=True)
    details: Array = text(optional=True)
    content: Array = blob()
    line_table: Array = blob()

    @classmethod
    def of_kind(cls, kind: str, /, **columns: Any) -> Self:
        count = len(next(iter(columns.values())))
        sections = np.full(count, section_of(kind))
        return cls.of(kind=np.full(count, str(kind), object), section=sections, **columns)


def section_of(kind: str) -> int:
    """A joined file has its rows in this order, so that a reader can skip whole groups of them."""
    if kind in STORED_EVENTS:
        return 0
    return _BULKY_KINDS.index(kind) + 1 if kind in _BULKY_KINDS else LAST_SECTION


def among(*kinds: str) -> str:
    """A condition, for rows of these kinds."""
    sections, names = list(map(section_of, kinds)), ", ".join(map(literal, kinds))
    return f"(section BETWEEN {min(sections)} AND {max(sections)} AND kind IN ({names}))"


def details_of(**values: Any) -> str:
    """What has no value is left out."""
    known = {name: value for name, value in values.items() if value is not None and value != NONE}
    return json.dumps(known, separators=(",", ":"))


STAMP_COLUMNS = ("host", "recorder", "slice_begin", "slice_end")
"""They stand before those of Rows, and say whose slice a row is of."""
COLUMNS = (*STAMP_COLUMNS, *(column.name for column in Rows.schema()))

_MOST_IN_A_GROUP = 50_000
"""A writer holds a whole group of rows in memory."""
_MOST_KEYS = 16_384
"""In a dictionary. A writer sets aside room for so many in every column."""
_FEW_ROWS, _CHUNK = 8192, 2048
"""DuckDB ends a group at a multiple of a chunk."""


def write_rows(database: Database, select: str, path: Path, bulky_rows: int = 0) -> None:
    """`bulky_rows` come before the last section, which is then given a small group of its own."""
    if bulky_rows > _FEW_ROWS:
        size = bulky_rows // -(-bulky_rows // _MOST_IN_A_GROUP) // _CHUNK * _CHUNK
        # A key has 8 bytes that do not compress, so it should stand in a group only once.
        options = {"row_group_size": size, "dictionary_size_limit": min(size, _MOST_KEYS)}
    else:  # Compression then finds the repeats, and runs of them too.
        options = {"dictionary_size_limit": 200, "parquet_version": 1, "compression_level": 12}
    write_parquet(database, select, path, write_bloom_filter=False, **options)
