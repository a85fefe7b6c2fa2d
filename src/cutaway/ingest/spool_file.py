"""Reads a spool's records. native/base/spool_format.h declares the layout."""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.errors import CutawayError
from cutaway.model.spool import MAGIC, PAGE_BYTES, Header, ResidentReading

RECORD_BYTES = 32
EXTENT = struct.Struct("<8sIII12x")
EXTENT_MAGIC = b"CWEXTENT"
LARGEST_EXTENT = 64 << 20
ADDRESS_FRAME, NATIVE_FRAME, PYTHON_FRAME, MARKER_FRAME = range(4)
Frame = TypeVar("Frame", int, Array)
_AT_ONCE = 1 << 18
_FACT = struct.Struct("<BB2xIQQII")


class Record(IntEnum):
    NODE = 1
    SAMPLE = 2
    THREAD_CLOCK = 3
    THREAD = 4
    THREAD_NAME = 5
    PROCESS = 6
    PROCESS_END = 7
    EXEC = 8
    EXEC_FAILED = 9
    MODULE = 10
    CODE = 11
    INTERPRETER = 12
    NOTICE = 13
    KILLED = 14
    WAIT = 15
    WAIT_OBJECT = 16
    WAIT_END = 17
    RELEASE = 18
    OWNER = 19
    RESOURCE = 20
    BLOCKS = 21
    TICKS = 22
    BUILTIN = 23
    CALL_TOTALS = 24
    HEAP_TOTALS = 25
    TYPE = 26
    TABLE_BYTES = 27
    EVENT = 28
    OFF_CPU = 29
    LOOP_TURN = 30
    ADDRESS_SPACE = 31
    THREAD_END = 32
    MARK = 33
    PAUSE = 34
    PACE = 35
    CODE_NOTE = 36
    TITLE = 37
    RUNNABLE = 38


class Notice(IntEnum):
    NO_TIMER = 1
    SECCOMP = 2
    GREENLETS = 3
    NO_MONITORING = 4
    NO_STOPS = 5
    NO_READING = 6
    SAMPLES_LOST = 7
    NO_COUNTER = 8
    TOO_DEEP = 9
    THROTTLED = 10
    SANITIZED_LOCKS = 11
    OWN_MALLOC = 12
    FREE_LISTS = 13


def _layout(**fields: str) -> np.dtype[np.void]:
    return np.dtype([("type", "u1"), ("flags", "u1"), *fields.items()])


# Records that come in millions are read as arrays, and the rest as Facts.
BULK_LAYOUTS = {
    Record.NODE: _layout(unused="u2", offset_in_function="u4", stack="u8", parent="u8", frame="u8"),
    **dict.fromkeys(
        (Record.SAMPLE, Record.EVENT, Record.OFF_CPU, Record.LOOP_TURN, Record.PACE),
        _layout(cpu="i2", thread="u4", timestamp="i8", stack="u8", weight="i8"),
    ),
    **dict.fromkeys(
        (Record.THREAD_CLOCK, Record.RUNNABLE),
        _layout(unused="u2", thread="u4", timestamp="i8", value="i8", data="u8"),
    ),
    **dict.fromkeys(
        (Record.WAIT, Record.WAIT_OBJECT, Record.WAIT_END, Record.RELEASE, Record.OWNER),
        _layout(unused="u2", thread="u4", timestamp="i8", value="u8", channel="u8"),
    ),
}


def _numbers(names: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in names.split()]


BLOCK_LAYOUTS = {
    Record.CALL_TOTALS: np.dtype(
        [("stack", "u8"), ("thread", "u4"), ("transitions", "u4")]
        + _numbers("first last calls resumes elapsed overhead switched off_cpu events")
        + [("inverted_shortest", "u8", 4), ("longest", "i8", 4)]
    ),
    Record.HEAP_TOTALS: np.dtype(
        [("stack", "u8"), ("thread", "u4"), ("type", "u4")]
        + _numbers("first last allocations bytes freed_allocations freed_bytes")
        + [("lifetimes", "f8")]
        + _numbers("longest_lifetime peak bytes_at_peak untouched_at_peak untouched_at_end")
    ),
}
_LASTING = (
    Record.MODULE,
    Record.CODE,
    Record.CODE_NOTE,
    Record.BUILTIN,
    Record.TYPE,
    Record.RESOURCE,
    Record.INTERPRETER,
    Record.TICKS,
)
_TIMED = (Record.SAMPLE, Record.THREAD_CLOCK, Record.WAIT, Record.WAIT_END, Record.RELEASE)


class Fact(NamedTuple):
    flags: int
    id: int
    timestamp: int
    value: int
    fields: list[bytes]

    def number(self, index: int) -> int:
        return int.from_bytes(self.fields[index], "little")

    def python_text(self, index: int) -> str:
        """A str, given as the width of a character and then the characters."""
        width = self.number(index) or 1  # Some other object has no width, and no characters.
        return "".join(map(chr, np.frombuffer(self.fields[index + 1], f"u{width}").tolist()))


class Spool:
    def __init__(self, descriptor: int, since: int = 0) -> None:
        """What is older than `since` belongs to an earlier recording by the same process."""
        self.facts: dict[Record, list[Fact]] = {kind: [] for kind in Record}
        self._known_fields: dict[bytes, bytes] = {}
        layouts = BULK_LAYOUTS | BLOCK_LAYOUTS
        parts = {kind: bytearray() for kind in layouts}
        is_bulk = np.isin(np.arange(256), list(BULK_LAYOUTS))
        self.header = Header.read(descriptor)
        if self.header.magic != MAGIC:
            raise CutawayError("the spool is damaged, or another version's; record again")
        self.settings = self.header.settings
        file_bytes = os.fstat(descriptor).st_size
        capacity = min(self.settings.capacity, file_bytes)
        for extent, count in _extents(descriptor, min(self.header.used, capacity)):
            records = np.frombuffer(extent, f"V{RECORD_BYTES}", count, RECORD_BYTES)
            kinds = records.view("u1")[::RECORD_BYTES]
            if count and kinds[0] == Record.BLOCKS:
                parts[Record(extent[RECORD_BYTES + 1])] += extent[EXTENT.unpack_from(extent)[3] :]
                continue
            for kind in parts.keys() & np.flatnonzero(np.bincount(kinds)).tolist():
                parts[kind] += records[kinds == kind].tobytes()
            for record in records[~is_bulk[kinds]].tolist():
                self._add_fact(extent, record)
        readings = os.pread(descriptor, min(file_bytes - capacity, LARGEST_EXTENT), capacity)
        layout = np.dtype(ResidentReading)
        self.resident_readings = np.frombuffer(readings, layout, len(readings) // layout.itemsize)
        self.bulk: dict[Record, Array] = {
            kind: np.frombuffer(part, layouts[kind]) for kind, part in parts.items()
        }
        self.bulk[Record.PACE] = self.bulk[Record.PACE][
            self.bulk[Record.PACE]["timestamp"] >= since
        ]
        for kind, facts in self.facts.items():
            facts[:] = [fact for fact in facts if fact.timestamp >= since or kind in _LASTING]
            facts.sort(key=lambda fact: fact.timestamp)

    def take(self, kind: Record) -> Array:
        """For the last reader of some records, so that their memory goes with it."""
        records, self.bulk[kind] = self.bulk[kind], np.zeros(0, BULK_LAYOUTS[kind])
        return records

    @cached_property
    def tick(self) -> float:
        """Its length in nanoseconds."""
        readings = self.facts[Record.TICKS]
        if len(readings) < 2:
            return 0
        first, last = readings[0], readings[-1]
        return (last.timestamp - first.timestamp) / max(last.value - first.value, 1)

    def clock_at(self, ticks: Array) -> Array:
        """The monotonic clock at readings of the tick clock."""
        if not len(ticks):
            return ticks
        first = self.facts[Record.TICKS][0]
        result: Array = first.timestamp + ((ticks - first.value) * self.tick).astype(np.int64)
        return result

    def activity(self) -> Iterator[tuple[Array, Array]]:
        """Threads, and times at which they were alive."""
        for kind in _TIMED:
            yield self.bulk[kind]["thread"], self.bulk[kind]["timestamp"]
        for kind in BLOCK_LAYOUTS:
            blocks = self.bulk[kind][self.bulk[kind]["last"] != 0]
            yield blocks["thread"], self.clock_at(blocks["last"])

    def stacks_of(self, thread_ids: Array) -> Array:
        """The hashes of the stacks that the agent's records for these threads refer to."""
        fields = dict.fromkeys([Record.SAMPLE, *BLOCK_LAYOUTS], "stack") | dict.fromkeys(
            [Record.WAIT, Record.RELEASE], "value"
        )
        return np.concatenate(
            [
                self.bulk[kind][name][np.isin(self.bulk[kind]["thread"], thread_ids)]
                for kind, name in fields.items()
            ]
        )

    def _add_fact(self, extent: bytes, record: bytes) -> None:
        kind, flags, fact_id, timestamp, value, start, size = _FACT.unpack(record)
        fields, end = [], min(start + size, len(extent))
        while start < end:
            length = int.from_bytes(extent[start : start + 4], "little")
            field = extent[start + 4 : start + 4 + length]
            fields.append(self._known_fields.setdefault(field, field))
            start += 4 + length
        self.facts[Record(kind)].append(Fact(flags, fact_id, timestamp, value, fields))


def _extents(descriptor: int, end: int) -> Iterator[tuple[bytes, int]]:
    offset = PAGE_BYTES
    while offset < end:
        if len(start := os.pread(descriptor, EXTENT.size, offset)) < EXTENT.size:
            return
        magic, size, count, _ = EXTENT.unpack(start)
        if magic != EXTENT_MAGIC or not PAGE_BYTES <= size <= LARGEST_EXTENT:
            offset += PAGE_BYTES  # A process was killed before it could begin this extent.
            continue
        extent = os.pread(descriptor, size, offset)
        yield extent, min(count, len(extent) // RECORD_BYTES - 1)
        offset += size


def index_of(ids: Array, wanted: Array) -> Array:
    """Where each wanted id is in `ids`, or -1."""
    if not len(ids):
        return np.full(len(wanted), -1)
    order, result = np.argsort(ids), np.empty(len(wanted), np.int64)
    ordered = ids[order]
    for start in range(0, len(wanted), _AT_ONCE):
        some = np.ascontiguousarray(wanted[start : start + _AT_ONCE])
        found = np.minimum(np.searchsorted(ordered, some), len(ids) - 1)
        result[start : start + _AT_ONCE] = np.where(ordered[found] == some, order[found], -1)
    return result


def split_frame(frame: Frame) -> tuple[Frame, Frame, Frame]:
    """Its kind, its module or code id, and its offset."""
    return frame >> 62, frame >> 34 & (1 << 28) - 1, frame & (1 << 34) - 1
