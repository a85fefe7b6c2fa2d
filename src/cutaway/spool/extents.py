"""Reads a spool a slice at a time, oldest first, and hands back the extents that have been read."""

import ctypes
import mmap
import os
import struct
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.errors import CutawayError
from cutaway.spool.decoding import RawFact, raw_facts
from cutaway.spool.header import (
    EXTENT_MAGIC,
    EXTENT_SIZE_COUNT,
    SMALLEST_EXTENT,
    SPOOL_MAGIC,
    ExtentHeader,
    FreeExtents,
    Header,
    ResidentReading,
    free_extents_at,
)
from cutaway.spool.order import fence
from cutaway.spool.records import BLOCKS, RECORD_BYTES, RECORDS, Layout

FOREVER = 2**62
_HEADER_BYTES = ctypes.sizeof(ExtentHeader)
_SIZES = [SMALLEST_EXTENT << index for index in range(EXTENT_SIZE_COUNT)]
_LARGEST_SLICE = 16 << 20
_MOST_READING_BYTES = 64 << 20
# A writer reads the clock before it writes, and may lose its processor in between.
WRITING_DELAY = 250_000_000
_ALL_READ = -1
_EXTENTS_FOR_A_SLICE = 1000
_PROGRESS = np.dtype([("offset", "i8"), ("begun_at", "i8"), ("records_read", "i8")])


@dataclass
class RawSlice:
    horizon: int
    """All that was written before this moment is in this slice or an earlier one."""
    is_last: bool
    arrays: dict[Layout, Array] = field(default_factory=dict)
    facts: list[RawFact] = field(default_factory=list)
    size: int = 0
    """Of the spool's bytes."""


class SliceBeginning:
    """What has been read of a slice that is not yet whole. Each part is added as it comes, so that
    there is little to copy when the program has ended."""

    def __init__(self) -> None:
        self.size = 0
        self.facts: list[RawFact] = []
        self._contents = defaultdict[Layout, bytearray](bytearray)

    def add(self, part: RawSlice) -> None:
        self.size += part.size
        self.facts += part.facts
        for layout, array in part.arrays.items():
            self._contents[layout] += array.view(np.uint8).data

    def ended_by(self, last: RawSlice) -> RawSlice:
        if not self._contents:
            return last
        self.add(last)
        arrays = {layout: np.frombuffer(each, layout) for layout, each in self._contents.items()}
        return replace(last, arrays=arrays, facts=self.facts, size=self.size)


@dataclass(frozen=True)
class _Unread:
    offset: int
    header: ExtentHeader
    records_read: int
    is_closed: bool
    due_at: int
    """Records count from their extent's beginning. Blocks change in place, so they count from its
    end. Read in this order, nothing comes before what it refers to."""

    @property
    def size(self) -> int:
        """Never less than the space that reading it frees."""
        new_bytes = (self.header.record_count - self.records_read) * RECORD_BYTES
        return int(self.header.size if self.is_closed else new_bytes)


class SpoolReader:
    def __init__(self, descriptor: int, progress: Array | None) -> None:
        self._descriptor = descriptor
        self.header = Header.read(descriptor)
        if self.header.magic != SPOOL_MAGIC:
            raise CutawayError("the spool is damaged, or another version's; record again")
        self._end = min(self.header.settings.capacity, os.fstat(descriptor).st_size)
        self.slice_bytes = min(_LARGEST_SLICE, self._end // 16)
        self._records_read: dict[tuple[int, int], int] = {
            (offset, begun_at): count
            for offset, begun_at, count in ([] if progress is None else progress.tolist())
        }
        self._extents: dict[int, ExtentHeader] = {}
        self._queue = deque[_Unread]()
        self._looked_at = self._queued_bytes = self._slices_since_look = 0
        self._is_over = False

    @property
    def progress(self) -> Array:
        """What a later reader needs to go on from here."""
        return np.array([(*key, count) for key, count in self._records_read.items()], _PROGRESS)

    @property
    def is_due_for_a_look(self) -> bool:
        """Looking costs as much as is waiting, so with a long backlog it is done seldom."""
        return self._slices_since_look * _EXTENTS_FOR_A_SLICE >= len(self._queue)

    @property
    def has_backlog(self) -> bool:
        """Whether the last look found more than has been taken."""
        return bool(self._queue)

    def writers(self) -> set[int]:
        """The ids of the processes that had extents at the last look."""
        return {header.process for header in self._extents.values()}

    def writers_of_unread_blocks(self) -> list[int]:
        return [
            header.process
            for offset, header in self._extents.items()
            if header.block_type and self._records_read.get((offset, header.begun_at)) != _ALL_READ
        ]

    def bytes_taken(self) -> int:
        """By all writers since the start, in fresh extents and in reused ones."""
        settings, total = self.header.settings, Header.read(self._descriptor).used
        for index, size in enumerate(_SIZES):
            queue = os.pread(
                self._descriptor, ctypes.sizeof(FreeExtents), free_extents_at(settings, index)
            )
            total += FreeExtents.from_buffer_copy(queue).taken * size
        return int(total - settings.first_extent)

    def set_in_header(self, name: str, value: int) -> None:
        """With one store, since a writer must never see half of it."""
        with mmap.mmap(self._descriptor, ctypes.sizeof(Header)) as start:
            shared = Header.from_buffer(start)
            fence()
            setattr(shared, name, value)
            del shared

    def raise_in_header(self, name: str) -> None:
        self.set_in_header(name, getattr(Header.read(self._descriptor), name) + 1)

    def look(self) -> None:
        """Notes how far each extent has been written. Slices reach no further."""
        self._looked_at, self.header = time.monotonic_ns(), Header.read(self._descriptor)
        self._extents = extents_in_use(self._descriptor)

    def line_up(self, ended: Mapping[int, int], is_over: bool) -> None:
        """`ended` has the time by which each process had certainly ended."""
        self._queue = deque(sorted(self._unread(ended, is_over), key=lambda each: each.due_at))
        self._queued_bytes = sum(each.size for each in self._queue)
        self._is_over, self._slices_since_look = is_over, 0

    def next_slice(
        self, until: int | None = None, most_bytes: int = _LARGEST_SLICE
    ) -> RawSlice | None:
        """Unless the recording is over or it is to end at a time, there is one only if a whole one
        is waiting."""
        self._slices_since_look += 1
        most_bytes = min(self.slice_bytes, most_bytes)
        if not (self._is_over or until) and self._queued_bytes < most_bytes:
            self._queue.clear()
            return None
        chosen, bytes_left = [], self._queued_bytes - most_bytes
        while self._queue and self._queued_bytes > bytes_left:
            chosen.append(self._queue.popleft())
            self._queued_bytes -= chosen[-1].size
        limits = [self._queue[0].due_at] if self._queue else []
        limits += [] if self._is_over else [min(self._looked_at - WRITING_DELAY, until or FOREVER)]
        result = RawSlice(min(limits, default=FOREVER), not limits)
        result.size = sum(each.size for each in chosen)
        records = [b""]
        for each in (each for each in chosen if not each.header.block_type):
            content = os.pread(self._descriptor, each.header.size, each.offset)
            records.append(_new_records(content, each))
            result.facts += raw_facts(records[-1], content)
        result.arrays = _sorted_by_type(b"".join(records))
        for kind, layout in BLOCKS.items():
            with_blocks = [each for each in chosen if each.header.block_type == kind]
            result.arrays[layout] = self._read_blocks(with_blocks).view(layout)
        for each in chosen:
            read = _ALL_READ if each.is_closed else each.header.record_count
            self._records_read[each.offset, each.header.begun_at] = read
        return result

    def _read_blocks(self, extents: list[_Unread]) -> Array:
        sizes = [max(each.header.size - each.header.data_start, 0) for each in extents]
        content, at = np.zeros(sum(sizes), np.uint8), 0
        for each, size in zip(extents, sizes, strict=True):
            place = content[at : (at := at + size)]
            os.preadv(self._descriptor, [place.data], each.offset + each.header.data_start)
        return content

    def _unread(self, ended: Mapping[int, int], is_over: bool) -> list[_Unread]:
        unread = []
        for offset, header in self._extents.items():
            read = self._records_read.get((offset, header.begun_at), 0)
            closed_at = header.sealed_at or ended.get(header.process, 0)
            is_closed = bool(closed_at) or is_over
            if read == _ALL_READ or not (is_closed or header.record_count > read):
                continue
            if not header.block_type:
                unread.append(_Unread(offset, header, read, is_closed, header.begun_at))
            # The records that newer blocks refer to may lie beyond the horizon.
            elif is_over or 0 < closed_at <= self._looked_at - WRITING_DELAY:
                unread.append(_Unread(offset, header, read, True, closed_at or self._looked_at))
        return unread

    def hand_back(self) -> None:
        """Only once what the extents held is safe elsewhere."""
        offsets_by_size = defaultdict[int, list[tuple[int, int]]](list)
        for (offset, begun_at), read in list(self._records_read.items()):
            header = self._extents.get(offset)
            if not header or header.begun_at != begun_at:  # An earlier reader handed it back.
                del self._records_read[offset, begun_at]
            elif read == _ALL_READ:
                offsets_by_size[header.size].append((offset, begun_at))
        for size, extents in offsets_by_size.items():
            self._offer(free_extents_at(self.header.settings, _SIZES.index(size)), extents)

    def _offer(self, queue_at: int, extents: list[tuple[int, int]]) -> None:
        queue_bytes, slots = ctypes.sizeof(FreeExtents), self.header.settings.free_extent_slots
        queue = FreeExtents.from_buffer_copy(os.pread(self._descriptor, queue_bytes, queue_at))
        room = max(slots - (queue.offered - queue.taken), 0)
        fence()  # The extents have been read, and so have the slots that `taken` has passed.
        for offset, begun_at in extents[:room]:
            self._store("<q", 0, offset + ExtentHeader.begun_at.offset)
            slot_at = (
                queue_at + queue_bytes + queue.offered % slots * ctypes.sizeof(ctypes.c_uint32)
            )
            self._store("<I", offset // SMALLEST_EXTENT, slot_at)
            queue.offered += 1
            del self._records_read[offset, begun_at], self._extents[offset]
        # A write is copied in pieces, and a writer must never see half of this count.
        with mmap.mmap(self._descriptor, queue_at + queue_bytes) as start:
            shared = FreeExtents.from_buffer(start, queue_at)
            fence()  # A writer that sees the count must see the slots.
            shared.offered = queue.offered
            del shared

    def _store(self, form: str, value: int, offset: int) -> None:
        os.pwrite(self._descriptor, struct.pack(form, value), offset)

    def resident_readings(self) -> Array:
        size = min(os.fstat(self._descriptor).st_size - self._end, _MOST_READING_BYTES)
        content, layout = os.pread(self._descriptor, size, self._end), np.dtype(ResidentReading)
        return np.frombuffer(content, layout, len(content) // layout.itemsize)


def extents_in_use(descriptor: int) -> dict[int, ExtentHeader]:
    """By their offsets.

    A header is copied in no certain order, so it is read twice. The counts of the second reading
    are then no older than the beginning and the seal that the first one saw.
    """
    begun, extents = _begun_extents(descriptor), {}
    fence()
    for offset, first in begun.items():
        header = _header_at(descriptor, offset)
        if header.begun_at == first.begun_at and header.size == first.size:
            header.sealed_at = header.sealed_at if first.sealed_at else 0
            extents[offset] = header
    fence()  # What the counts cover is read after them.
    return extents


def _header_at(descriptor: int, offset: int) -> ExtentHeader:
    return ExtentHeader.from_buffer_copy(os.pread(descriptor, _HEADER_BYTES, offset))


def _begun_extents(descriptor: int) -> dict[int, ExtentHeader]:
    spool = Header.read(descriptor)
    end = min(spool.used, spool.settings.capacity, os.fstat(descriptor).st_size - _HEADER_BYTES)
    extents, offset = {}, spool.settings.first_extent
    while offset < end:
        header = _header_at(descriptor, offset)
        if header.magic != EXTENT_MAGIC or header.size not in _SIZES:
            offset += SMALLEST_EXTENT  # Its writer has yet to begin it, or was killed first.
            continue
        if header.begun_at:
            extents[offset] = header
        offset += header.size
    return extents


def _new_records(content: bytes, extent: _Unread) -> bytes:
    count = min(extent.header.record_count, (len(content) - _HEADER_BYTES) // RECORD_BYTES)
    return content[
        _HEADER_BYTES + extent.records_read * RECORD_BYTES : _HEADER_BYTES + count * RECORD_BYTES
    ]


def _sorted_by_type(content: bytes) -> dict[Layout, Array]:
    kinds = np.frombuffer(content, np.uint8)[::RECORD_BYTES].copy()
    # NumPy copies rows of plain words several times as fast as structures.
    words = np.frombuffer(content, np.uint64).reshape(-1, RECORD_BYTES // 8)
    return {
        layout: words.compress(kinds == kind, axis=0).ravel().view(layout)
        for kind, layout in RECORDS.items()
    }
