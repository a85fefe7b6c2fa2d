"""The parts of an ELF file that a plan needs. pyelftools would take longer than the plan."""

import struct
from functools import cached_property
from mmap import mmap
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array

_LOAD, _UNWIND_INDEX = 1, 0x6474E550
_RUNS, _WRITABLE = 1, 2
_SYMBOLS, _RELOCATIONS, _DYNAMIC_SYMBOLS = 2, 4, 11
_FUNCTION_KINDS = (2, 10)
_SYMBOL = [
    ("name", "<u4"),
    ("info", "u1"),
    ("other", "u1"),
    ("section", "<u2"),
    ("address", "<i8"),
    ("size", "<i8"),
]
_RELOCATION = [("place", "<i8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")]


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool
    is_defined: bool


class Binary:
    def __init__(self, content: bytes | mmap) -> None:
        self._content = content
        kind, self.entry, segments_at, sections_at = struct.unpack_from("<16xH6xQQQ", content)
        segment_count, section_count, self._names_index = struct.unpack_from("<56xH2xHH", content)
        self.has_fixed_address = kind == 2
        self._segments = [
            Segment(*struct.unpack_from("<IIQQQQ", content, segments_at + 56 * index))
            for index in range(segment_count)
        ]
        self._sections = [
            Section(*struct.unpack_from("<IIQQQQI", content, sections_at + 64 * index))
            for index in range(section_count)
        ]
        self.loaded = [each for each in self._segments if each.kind == _LOAD]
        running = [each for each in self.loaded if each.flags & _RUNS]
        self.code_start = running[0].address
        self.code = self.read(self.code_start, running[0].size)
        self.has_plain_code = len(running) == 1 and not running[0].flags & _WRITABLE

    def read(self, address: int, size: int | None = None) -> bytes:
        """No further than the segment's end."""
        for segment in self.loaded:
            if 0 <= (inside := address - segment.address) < segment.size:
                end = segment.size if size is None else min(inside + size, segment.size)
                return self._content[segment.offset + inside : segment.offset + end]
        return b""

    def code_at(self, start: int, end: int) -> bytes:
        return self.code[start - self.code_start : end - self.code_start]

    def _bytes_of(self, section: Section) -> bytes:
        return self._content[section.offset : section.offset + section.size]

    def _of_kind(self, *kinds: int) -> list[Section]:
        return [each for each in self._sections if each.kind in kinds]

    def ranges_of(self, prefix: bytes) -> list[range]:
        """The addresses of the sections whose names begin so."""
        names = self._bytes_of(self._sections[self._names_index]) if self._sections else b""
        return [
            range(each.address, each.address + each.size)
            for each in self._sections
            if names.startswith(prefix, each.name)
        ]

    @property
    def unwind_index(self) -> int | None:
        return next((each.address for each in self._segments if each.kind == _UNWIND_INDEX), None)

    def _symbols_in(self, table: Section) -> list[Symbol]:
        names = self._bytes_of(self._sections[table.link]).decode("latin-1")
        return [
            Symbol(
                names[name : names.index("\0", name)],
                address,
                size,
                info & 15 in _FUNCTION_KINDS,
                bool(section),
            )
            for name, info, _, section, address, size in np.frombuffer(
                self._bytes_of(table), _SYMBOL
            ).tolist()
        ]

    @cached_property
    def _dynamic_symbols(self) -> list[Symbol]:
        return [
            each for table in self._of_kind(_DYNAMIC_SYMBOLS) for each in self._symbols_in(table)
        ]

    @cached_property
    def symbols(self) -> list[Symbol]:
        own = [each for table in self._of_kind(_SYMBOLS) for each in self._symbols_in(table)]
        return own + self._dynamic_symbols

    @cached_property
    def relocations(self) -> Array:
        """Those that the loader applies."""
        tables = [each for each in self._of_kind(_RELOCATIONS) if each.address]
        return np.frombuffer(b"".join(map(self._bytes_of, tables)), _RELOCATION)

    def slots_of(self, names: frozenset[str]) -> list[int]:
        """Where the loader puts the addresses of these imported functions."""
        indexes = [index for index, each in enumerate(self._dynamic_symbols) if each.name in names]
        rows = self.relocations
        return [
            place for index in indexes for place in rows["place"][rows["symbol"] == index].tolist()
        ]
