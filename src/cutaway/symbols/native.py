"""Names, lines and inlined frames for the addresses of one binary."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cutaway.model.columnar import NONE
from cutaway.symbols import elf
from cutaway.symbols.demangling import demangle
from cutaway.symbols.elf_file import PROGRAM_BITS, ElfFile
from cutaway.symbols.indexes import index_of
from cutaway.symbols.symbol_table import FUNCTION, VARIABLE, SymbolTable

if TYPE_CHECKING:
    from cutaway.symbols.go import GoTable

LINKER_STUB = "[linker stub]"
_NO_ADDRESS = 0xFFFFFFFF
# The pieces and copies that a compiler makes of one function, and glibc's internal aliases.
_DECORATION = re.compile(
    r"^__GI_|(\.(cold|warm|part|isra|constprop|lto_priv|llvm|localalias)(\.\d+)?)+$|@.*"
)
_PART = re.compile(r"\.part\.\d+")
_normal_path = lru_cache(maxsize=1 << 12)(os.path.normpath)


class Place(NamedTuple):
    symbol: str
    file: str | None
    line: int
    function_start: int
    """NONE for a function that was inlined here."""


class Symbols:
    """Knows nothing if the file is gone or was rebuilt: its names would be another program's."""

    def __init__(self, path: str, identity: str | None) -> None:
        self.path, self.is_available, self.is_stripped = path, False, False
        self._stubs: list[range] = []
        self._base = 0
        self._go: GoTable | None = None
        self._files: list[str] = []
        self._indexes: list[Any] = []
        self._exported: SymbolTable | None = None
        self._names: dict[tuple[str, int], str] = {}
        with suppress(*elf.UNREADABLE), elf.open_elf(path) as binary:
            if not (binary.loaded and elf.is_same_build(binary, path, identity)):
                return
            self.is_available = True
            self._base = binary.loaded[0].address
            self._go = _go_table(binary)
            self._stubs = [
                section.addresses
                for section in binary.sections
                if section.kind == PROGRAM_BITS and section.name.startswith((".plt", ".iplt"))
            ]
            if os.path.basename(path).startswith(("libc.so", "libm.so")):
                # Their debug information has inner names, such as __pthread_create_2_1.
                self._exported = SymbolTable.of(binary, ".dynsym", FUNCTION)
            self._files = list(filter(None, (elf.find_debug_file(binary, path), path)))
            self.is_stripped = len(self._files) == 1 and not binary.section(".symtab")
            # Now, since the file may be rebuilt later.
            self._indexes = list(filter(None, map(index_of, self._files)))

    def places(self, address: int, code_start: int) -> list[Place]:
        """Outermost first. `code_start` begins the address's unwind-table entry, if it has one."""
        if any(address in stubs for stubs in self._stubs):
            return [Place(LINKER_STUB, None, NONE, NONE)]
        if self._go and (in_go := self._go.places(address)):
            return [Place(*place) for place in in_go]
        for index in self._indexes if address >= self._base else []:
            found = index.lookup(address - self._base)[::-1]
            if not found or not found[0].symbol or found[0].symbol == "?":
                continue
            # A symbol without a size seems to run on over the unnamed functions after it.
            if not found[0].line and found[0].sym_addr + self._base < code_start < address + 1:
                continue
            return [self._place(location) for location in found if location.symbol]
        return []

    def function_symbols(self, part: bytes) -> list[str]:
        """Those that contain it."""
        return [each.name for table in self._functions for each in table.containing(part)]

    def part_suffix(self, address: int) -> str:
        """GCC splits the rest of a function off its first tests, to inline those."""
        names = (each.name for table in self._functions for each in table.at(address))
        return next((found[0] for name in names if (found := _PART.search(name))), "")

    def variable_at(self, address: int) -> tuple[str, int] | None:
        nearest = max(
            (each for table in self._variables for each in table.last_up_to(address)), default=None
        )
        if not nearest or address >= nearest.address + nearest.size:
            return None
        # In Go, a dot follows the package. Elsewhere it begins what the compiler added.
        plain = nearest.name if self._go else re.sub(r"(?!^)[.@].*", "", nearest.name)
        return demangle(plain), address - nearest.address

    @cached_property
    def _functions(self) -> list[SymbolTable]:
        return list(self._tables(".symtab", FUNCTION))

    @cached_property
    def _variables(self) -> list[SymbolTable]:
        return [*self._tables(".symtab", VARIABLE), *self._tables(".dynsym", VARIABLE)]

    def _tables(self, section_name: str, kind: int) -> Iterator[SymbolTable]:
        for file in self._files:
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                yield SymbolTable.of(binary, section_name, kind)

    def _place(self, location: Any) -> Place:
        start = NONE if location.sym_addr == _NO_ADDRESS else location.sym_addr + self._base
        if (key := (location.symbol, start)) not in self._names:
            self._names[key] = self._plain_name(*key)
        file = _normal_path(location.full_path) if location.full_path else None
        return Place(self._names[key], file, location.line or NONE, start)

    def _plain_name(self, symbol: str, start: int) -> str:
        if self._exported and start != NONE and (public := self._exported.at(start)):
            names = (each.name for each in public)
            return min(names, key=lambda name: (name.startswith("_"), len(name)))
        if symbol.endswith(".cold"):
            symbol = self._behind_empty(symbol, start)
        return _DECORATION.sub("", symbol)

    def _behind_empty(self, symbol: str, start: int) -> str:
        """GCC leaves some cold parts empty, and the next function is then given their name."""
        here = [each for table in self._functions for each in table.at(start)]
        with_code = [each.name for each in here if each.size]
        is_empty = any(each.name == symbol and not each.size for each in here)
        return with_code[-1] if is_empty and with_code else symbol


def _go_table(binary: ElfFile) -> "GoTable | None":
    if not (binary.section(".go.buildinfo") or binary.section(".gopclntab")):
        return None
    from cutaway.symbols.go import GoTable

    return GoTable.of(binary)
