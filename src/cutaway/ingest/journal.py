"""What ingest remembers from slice to slice, kept so that another process can go on from it.

There is a log, which only grows, and a checkpoint, which each slice replaces. A slice counts once
its checkpoint is whole, so ingest may be killed at any moment.
"""

import io
import os
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cutaway.ingest.forgetting import Forgetting
from cutaway.model.columnar import NONE, Array, Table
from cutaway.spool.header import Header
from cutaway.spool.journal_files import JournalFiles

T = TypeVar("T", bound=Table)
_ENTRY = struct.Struct("<32sQ")
"""A name, and the size of the content that follows."""


class Journal:
    def __init__(self, files: JournalFiles | None, is_writing: bool) -> None:
        self._files, self.is_writing = files, is_writing
        checkpoints = [_read_checkpoint(each) for each in self._checkpoint_files()]
        self.arrays: dict[str, Array] = max(
            checkpoints, key=lambda each: each.get("slices", [0])[0], default={}
        )
        """The checkpoint."""
        self._counts: set[str] = set()
        self._refers_to: dict[str, str] = {}
        self._has_row_for_each: dict[str, str] = {}
        self._entries = defaultdict[str, list[tuple[int, int]]](list)
        offset = 0
        while files and offset < self.count("log_bytes"):
            name, size = _ENTRY.unpack(os.pread(files.log, _ENTRY.size, offset))
            self._entries[name.rstrip(b"\0").decode()].append((offset + _ENTRY.size, size))
            offset += _ENTRY.size + size

    def _checkpoint_files(self) -> list[int]:
        return [self._files.even_checkpoint, self._files.odd_checkpoint] if self._files else []

    def has_room_beside(self, spool: Header) -> bool:
        """The program may need the same disk, so some stays free even once the spool is full."""
        assert self._files
        disk, capacity = os.fstatvfs(self._files.log), spool.settings.capacity
        return bool(disk.f_bavail * disk.f_frsize - max(capacity - spool.used, 0) > capacity / 4)

    def log(self, name: str, content: bytes) -> None:
        """Only for a successor: a journal that is not written forgets it."""
        if self._files and self.is_writing and content:
            offset = self.count("log_bytes")
            _write_at(self._files.log, _ENTRY.pack(name.encode(), len(content)), offset)
            _write_at(self._files.log, content, offset + _ENTRY.size)
            self._entries[name].append((offset + _ENTRY.size, len(content)))
            self.add("log_bytes", _ENTRY.size + len(content))

    def logged(self, name: str) -> Iterator[bytes]:
        for offset, size in self._entries[name] if self._files else []:
            assert self._files
            yield os.pread(self._files.log, size, offset)

    def count_logged(self, name: str) -> int:
        return len(self._entries[name])

    def commit(self) -> None:
        self.add("slices", 1)
        np.savez(content := io.BytesIO(), **self.arrays)  # type: ignore[arg-type]
        descriptor = self._checkpoint_files()[self.count("slices") % 2]
        os.ftruncate(descriptor, 0)
        _write_at(descriptor, content.getvalue(), 0)

    def totals(self, name: str, length: int, dtype: DTypeLike = np.int64) -> Array:
        """An array to change in place. It grows to the length with zeros."""
        known = self.arrays.get(name, np.zeros(0, dtype))
        if len(known) < length:
            known = np.append(known, np.zeros(length - len(known), dtype))
        self.arrays[name] = known
        return known

    def for_each(self, table: str, name: str, length: int, dtype: DTypeLike = np.int64) -> Array:
        """Totals for the rows of a table, which are forgotten with them."""
        self._has_row_for_each[name] = table
        return self.totals(name, length, dtype)

    def count(self, name: str) -> int:
        return int(self.totals(name, 1)[0])

    def add(self, name: str, amount: int | np.integer) -> None:
        """In a recording without end, counts begin again with each slice."""
        self._counts.add(name)
        self.totals(name, 1)[0] += amount

    def carry(self, name: str, table: Table) -> None:
        """Rows that the next slice must deal with. What their `reference` columns refer to is not
        forgotten, and they are renumbered with it."""
        for column in table.schema():
            if target := column.metadata.get("refers_to"):
                self._refers_to[f"{name}.{column.name}"] = target
        self.arrays |= {f"{name}.{column}": values for column, values in table.columns().items()}

    def with_carried(self, name: str, new: T) -> T:
        keys = {column: f"{name}.{column}" for column in new.columns()}
        carried = {
            column: self.arrays.pop(key) for column, key in keys.items() if key in self.arrays
        }
        return new.concatenate([new.of(**carried), new]) if carried else new

    def referred_to(self, table: str) -> Array:
        """The rows that carried ones refer to."""
        names = [name for name, target in self._refers_to.items() if target == table]
        rows = np.concatenate([[NONE], *(self.arrays.get(name, [NONE]) for name in names)])
        result: Array = rows[rows != NONE]
        return result

    def forget(self, forgetting: Forgetting) -> None:
        for name, values in list(self.arrays.items()):
            if name in self._counts:
                del self.arrays[name]
            elif name in self._refers_to:
                self.arrays[name] = forgetting.renumbered(self._refers_to[name], values)
            elif name in self._has_row_for_each:
                self.arrays[name] = forgetting.kept_of(self._has_row_for_each[name], values)


class LoggedArray:
    """An array that only grows."""

    def __init__(self, journal: Journal, name: str, dtype: DTypeLike) -> None:
        self._journal, self._name = journal, name
        self.values: Array = np.frombuffer(b"".join(journal.logged(name)), dtype)

    def extend(self, more: Array) -> None:
        if len(more):
            more = more.astype(self.values.dtype, copy=False)
            self._journal.log(self._name, more.tobytes())
            self.values = np.append(self.values, more)


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    with open(descriptor, "r+b", closefd=False) as file:
        file.seek(offset)
        file.write(content)


def _read_checkpoint(descriptor: int) -> dict[str, Array]:
    """One that was cut short is empty."""
    content = io.BytesIO(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    with suppress(zipfile.BadZipFile, EOFError, ValueError), np.load(content) as arrays:
        return dict(arrays)
    return {}
