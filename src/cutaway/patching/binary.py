"""The parts of an ELF file that a plan needs."""

import io
from functools import cached_property
from mmap import mmap
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array
from cutaway.symbols.elf_file import EXECUTABLE, WRITABLE, ElfFile, Section
from cutaway.symbols.relocations import relocations_of
from cutaway.symbols.symbol_table import ROW

_UNWIND_INDEX = 0x6474E550
_SYMBOLS, _DYNAMIC_SYMBOLS = 2, 11
_FUNCTION_KINDS = (2, 10)


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool
    is_defined: bool


class Binary(ElfFile):
    def __init__(self, content: bytes | mmap) -> None:
        super().__init__(io.BytesIO(content) if isinstance(content, bytes) else content)
        running = [each for each in self.loaded if each.flags & EXECUTABLE]
        self.code_start = running[0].address
        self.code = self.content(running[0])
        self.has_plain_code = len(running) == 1 and not running[0].flags & WRITABLE

    def code_at(self, start: int, end: int) -> bytes:
        return self.code[start - self.code_start : end - self.code_start]

    def _of_kind(self, *kinds: int) -> list[Section]:
        return [each for each in self.sections if each.kind in kinds]

    def ranges_of(self, prefix: str) -> list[range]:
        """The addresses of the sections whose names begin so."""
        return [each.addresses for each in self.sections if each.name.startswith(prefix)]

    @property
    def unwind_index(self) -> int | None:
        return next((each.address for each in self.segments if each.kind == _UNWIND_INDEX), None)

    def _symbols_in(self, table: Section) -> list[Symbol]:
        names = self.strings_of(table).decode("latin-1")
        return [
            Symbol(
                names[name : names.index("\0", name)],
                address,
                size,
                info & 15 in _FUNCTION_KINDS,
                bool(section),
            )
            for name, info, _, section, address, size in np.frombuffer(
                self.content(table), ROW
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
        return relocations_of(self)

    def slots_of(self, names: frozenset[str]) -> list[int]:
        """Where the loader puts the addresses of these imported functions."""
        indexes = [index for index, each in enumerate(self._dynamic_symbols) if each.name in names]
        rows = self.relocations
        return [
            place for index in indexes for place in rows["place"][rows["symbol"] == index].tolist()
        ]
