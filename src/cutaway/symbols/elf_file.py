"""The headers of a 64-bit, little-endian ELF file. A damaged one raises ValueError."""

import os
import struct
from collections.abc import Iterator
from functools import cached_property
from mmap import mmap
from typing import IO, NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<16xHH4xQQQ8xH2xHH")
_SEGMENT, _SECTION = struct.Struct("<IIQQ8xQQQ"), struct.Struct("<II8xQQQIIQ8x")
_NOTE = struct.Struct("<III")
_FIXED_ADDRESS = 2
# Kinds of segments, and their flags.
_LOAD, _NOTE_SEGMENT = 1, 4
EXECUTABLE, WRITABLE = 1, 2
# Kinds of sections.
PROGRAM_BITS, _NOTE_SECTION, _NO_BITS = 1, 7, 8


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    name: str
    kind: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + self.size)


class Note(NamedTuple):
    owner: bytes
    kind: int
    content: bytes


def unpack(layout: struct.Struct, content: bytes, offset: int = 0) -> tuple[int, ...]:
    if offset + layout.size > len(content):
        raise ValueError("a table of the ELF file is cut short")
    return layout.unpack_from(content, offset)


def string_at(strings: bytes, offset: int) -> bytes:
    return strings[offset : strings.index(0, offset)]


class ElfFile:
    def __init__(self, file: IO[bytes] | mmap) -> None:
        self._file = file
        file.seek(0, os.SEEK_END)
        self._size = file.tell()
        header = self._read(0, _HEADER.size)
        if not header.startswith(_MAGIC):
            raise ValueError("not a 64-bit, little-endian ELF file")
        (
            kind,
            self.machine,
            self.entry,
            segments_at,
            self._sections_at,
            segment_count,
            self._section_count,
            self._names_index,
        ) = unpack(_HEADER, header)
        self.has_fixed_address = kind == _FIXED_ADDRESS
        rows = self._read(segments_at, segment_count * _SEGMENT.size)
        self.segments = [Segment(*row) for row in _SEGMENT.iter_unpack(rows)]
        self.loaded = [each for each in self.segments if each.kind == _LOAD]

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise ValueError("the ELF file is cut short")
        self._file.seek(offset)
        return self._file.read(size)

    @cached_property
    def sections(self) -> list[Section]:
        table = self._read(self._sections_at, self._section_count * _SECTION.size)
        if not (rows := list(_SECTION.iter_unpack(table))) or self._names_index >= len(rows):
            return []
        names = self.content(Section(*rows[self._names_index]))
        return [Section(string_at(names, name).decode("latin-1"), *rest) for name, *rest in rows]

    @cached_property
    def _by_name(self) -> dict[str, Section]:
        return {each.name: each for each in self.sections}

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def content(self, part: Section | Segment) -> bytes:
        """A separate debug file has the headers of the code's sections, but not their content."""
        is_left_out = isinstance(part, Section) and part.kind == _NO_BITS
        return b"" if is_left_out else self._read(part.offset, part.size)

    def strings_of(self, table: Section) -> bytes:
        if table.link >= len(self.sections):
            raise ValueError("a table of the ELF file has no strings")
        return self.content(self.sections[table.link])

    def read(self, address: int, size: int | None = None) -> bytes:
        """What is loaded at an address, no further than the segment's end."""
        for segment in self.loaded:
            if 0 <= (inside := address - segment.address) < segment.size:
                left = segment.size - inside
                return self._read(
                    segment.offset + inside, left if size is None else min(size, left)
                )
        return b""

    def notes(self) -> Iterator[Note]:
        """Go's linker leaves some out of the segments, and a binary needs no sections."""
        in_sections = [each for each in self.sections if each.kind == _NOTE_SECTION]
        in_segments = [each for each in self.segments if each.kind == _NOTE_SEGMENT]
        for holder in in_sections or in_segments:
            content, offset, step = self.content(holder), 0, 8 if holder.alignment == 8 else 4
            while offset + _NOTE.size <= len(content):
                owner_size, size, kind = _NOTE.unpack_from(content, offset)
                owner_at = offset + _NOTE.size
                start = _rounded_up(owner_at + owner_size, step)
                owner = content[owner_at : owner_at + owner_size].rstrip(b"\0")
                yield Note(owner, kind, content[start : start + size])
                offset = _rounded_up(start + size, step)


def _rounded_up(number: int, step: int) -> int:
    return number + -number % step
