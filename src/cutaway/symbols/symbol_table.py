"""A binary's symbols. There may be a million, so only the names that are asked for are decoded."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.text import decode
from cutaway.symbols.elf_file import ElfFile, string_at

VARIABLE, FUNCTION = 1, 2
_KIND_BITS = 0xF
ROW = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("address", "<i8"),
        ("size", "<i8"),
    ]
)


class Symbol(NamedTuple):
    address: int
    size: int
    name: str


class SymbolTable:
    """Those of one kind that the binary defines."""

    def __init__(self, rows: Array, names: bytes) -> None:
        self._rows, self._names = rows.take(rows["address"].argsort(kind="stable")), names
        self._addresses = np.ascontiguousarray(self._rows["address"])

    @classmethod
    def of(cls, binary: ElfFile, section_name: str, kind: int) -> Self:
        if not (section := binary.section(section_name)):
            return cls(np.zeros(0, ROW), b"")
        rows, names = np.frombuffer(binary.content(section), ROW), binary.strings_of(section)
        is_wanted = (rows["section"] != 0) & (rows["info"] & _KIND_BITS == kind)
        return cls(rows.compress(is_wanted & (rows["name"] <= names.rfind(0))), names)

    def _decoded(self, rows: Array) -> list[Symbol]:
        columns = (rows[column].tolist() for column in ("address", "size", "name"))
        return [
            Symbol(address, size, decode(string_at(self._names, name)))
            for address, size, name in zip(*columns, strict=True)
        ]

    def at(self, address: int) -> list[Symbol]:
        first, end = (self._addresses.searchsorted(address, side) for side in ("left", "right"))
        return self._decoded(self._rows[first:end])

    def last_up_to(self, address: int) -> list[Symbol]:
        """Those with the highest address that is not beyond this one."""
        end = self._addresses.searchsorted(address, "right")
        return self.at(self._addresses[end - 1]) if end else []

    def containing(self, part: bytes) -> list[Symbol]:
        # A linker may let one name be the end of another, so each has its own start.
        found = np.fromiter(_occurrences(self._names, part), np.int64)
        if not len(found):
            return []
        starts = self._rows["name"]
        following = found[found.searchsorted(starts).clip(max=len(found) - 1)]
        ends = np.flatnonzero(np.frombuffer(self._names, np.uint8) == 0)
        is_inside = (starts <= following) & (following < ends[ends.searchsorted(starts)])
        return self._decoded(self._rows[is_inside])


def _occurrences(text: bytes, part: bytes) -> Iterator[int]:
    offset = -1
    while (offset := text.find(part, offset + 1)) >= 0:
        yield offset
