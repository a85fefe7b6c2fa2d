"""Names, lines and inlined calls from the table that Go's runtime carries, stripped or not.

It knows Go 1.18 and later. native/walk/unwind/go_table.c reads frame sizes from the same table.
"""

import struct
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.text import decode
from cutaway.symbols.elf_file import WRITABLE, ElfFile, Segment
from cutaway.symbols.relocations import own_pointers

_MAGIC_OF_1_18, _MAGIC_OF_1_20 = 0xFFFFFFF0, 0xFFFFFFF1
_WORD, _NUMBER = struct.Struct("<Q"), struct.Struct("<I")
_INLINED_INDEX, _INLINED_CALLS, _ABSENT = 2, 3, 0xFFFFFFFF
_DEEPEST_INLINING, _FARTHEST_NAMES = 100, 256
_TEXT_WORD = 22


class _Header(NamedTuple):
    """The runtime's pcHeader. From `names` on, these are offsets from the header."""

    magic: int
    instruction_unit: int
    function_count: int
    names: int
    units: int
    files: int
    values: int
    functions: int


class _Function(NamedTuple):
    """The runtime's _func, as far as all versions agree."""

    entry: int
    name: int
    files: int
    lines: int
    table_count: int
    unit: int


class _Layout(NamedTuple):
    function_size: int
    """Its last byte is the count of its data, whose offsets follow those of its tables."""
    inlined_call: struct.Struct
    """It gives the callee's name, and an instruction that has the call's line."""
    data_word: int
    """Of the module's description: what the offsets of functions' data count from."""


_HEADER, _FUNCTION = struct.Struct("<I2xBxQ16x5Q"), struct.Struct("<II12x4I")
_LAYOUTS = {
    _MAGIC_OF_1_18: _Layout(40, struct.Struct("<12xII"), 38),
    _MAGIC_OF_1_20: _Layout(44, struct.Struct("<4xII4x"), 40),
}


class GoPlace(NamedTuple):
    name: str
    file: str | None
    line: int
    entry: int
    """NONE for a function that was inlined here."""


def _as_loaded(binary: ElfFile, segment: Segment) -> bytes:
    content = binary.content(segment)
    if not segment.flags & WRITABLE:
        return content
    start, loaded = segment.address, np.frombuffer(content, np.uint8).copy()
    places, targets = own_pointers(binary, range(start, start + len(content) - _WORD.size + 1))
    for index in range(_WORD.size):
        loaded[places - start + index] = targets >> 8 * index & 0xFF
    return loaded.tobytes()


class _Image:
    """The file's bytes, by address."""

    def __init__(self, binary: ElfFile) -> None:
        segments = binary.loaded
        self._parts = [(segment.address, _as_loaded(binary, segment)) for segment in segments]
        self.writable = [
            part
            for part, segment in zip(self._parts, segments, strict=True)
            if segment.flags & WRITABLE
        ]

    def at(self, address: int) -> memoryview:
        for start, content in self._parts:
            if 0 <= address - start < len(content):
                return memoryview(content)[address - start :]
        return memoryview(b"")


class GoTable:
    def __init__(self, image: _Image, module: memoryview) -> None:
        words = module[: _WORD.size * 64].cast("Q")
        self._table = image.at(words[0])
        self._header = header = _Header(*_HEADER.unpack_from(self._table))
        self._layout = _LAYOUTS[header.magic]
        self._text, self._data = words[_TEXT_WORD], image.at(words[self._layout.data_word])
        index = self._table[header.functions :][: (header.function_count + 1) * 8].cast("I")
        self._entries, self._records = index[::2], index[1::2]

    @classmethod
    def of(cls, binary: ElfFile) -> Self | None:
        image = _Image(binary)
        for start, content in image.writable:
            aligned = memoryview(content)[-start % _WORD.size :]
            words = aligned[: len(aligned) // _WORD.size * _WORD.size].cast("Q")
            # The module's description points to the header, and to the names just after that.
            for at, (header, names) in enumerate(pairwise(words)):
                if 0 < names - header <= _FARTHEST_NAMES and _is_header(image, header, names):
                    try:
                        return cls(image, words[at:].cast("B"))
                    except (IndexError, TypeError):
                        return None
        return None

    def places(self, address: int) -> list[GoPlace]:
        """Outermost first. None for an address that is not Go's, or from a damaged table."""
        number = bisect_right(self._entries, address - self._text) - 1
        if not 0 <= number < self._header.function_count:
            return []
        try:
            return self._places(self._header.functions + self._records[number], address)
        except (IndexError, struct.error):
            return []

    def _places(self, record: int, address: int) -> list[GoPlace]:
        function, layout = _Function(*_FUNCTION.unpack_from(self._table, record)), self._layout
        tables = record + layout.function_size
        has_inlined = (
            function.table_count > _INLINED_INDEX and self._table[tables - 1] > _INLINED_CALLS
        )
        indexes, calls = 0, _ABSENT
        if has_inlined:
            indexes = self._number(tables, _INLINED_INDEX)
            calls = self._number(tables, function.table_count + _INLINED_CALLS)
        entry, places = self._text + function.entry, list[GoPlace]()
        offset = address - entry
        while calls != _ABSENT and len(places) < _DEEPEST_INLINING:
            if (index := self._value(indexes, offset)) < 0:
                break
            name, call = layout.inlined_call.unpack_from(
                self._data, calls + index * layout.inlined_call.size
            )
            places.append(self._place(function, name, offset, NONE))
            offset = call
        return [self._place(function, function.name, offset, entry), *reversed(places)]

    def _place(self, function: _Function, name: int, offset: int, entry: int) -> GoPlace:
        header, file = self._header, None
        if (number := self._value(function.files, offset)) >= 0 and (
            start := self._number(header.units, function.unit + number)
        ) != _ABSENT:
            file = self._string(header.files + start)
        line = self._value(function.lines, offset)
        return GoPlace(self._string(header.names + name), file, line if line > 0 else NONE, entry)

    def _number(self, start: int, index: int) -> int:
        number: int = _NUMBER.unpack_from(self._table, start + index * _NUMBER.size)[0]
        return number

    def _string(self, start: int) -> str:
        return decode(bytes(self._table[start : start + 4096]).partition(b"\0")[0])

    def _value(self, table: int, offset: int) -> int:
        """A table is pairs: a change of the value, whose lowest bit is its sign, and how long it
        holds. It gives -1 where it has nothing."""
        at, value, end = self._header.values + table, -1, 0
        while table:
            change, at = self._varint(at)
            if not change and end:
                break
            length, at = self._varint(at)
            value += ~(change >> 1) if change & 1 else change >> 1
            end += length * self._header.instruction_unit
            if offset < end:
                return value
        return -1

    def _varint(self, at: int) -> tuple[int, int]:
        """Seven bits to a byte, the lowest first. Also returns where the next begins."""
        number = bits = 0
        while True:
            byte, at = self._table[at], at + 1
            number |= (byte & 0x7F) << bits
            bits += 7
            if byte < 0x80:
                return number, at


def _is_header(image: _Image, address: int, names: int) -> bool:
    if len(table := image.at(address)) < _HEADER.size:
        return False
    header = _Header(*_HEADER.unpack_from(table))
    return header.magic in _LAYOUTS and address + header.names == names
