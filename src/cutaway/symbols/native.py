"""Names, lines and inlined frames for the addresses of one binary."""

import hashlib
import io
import os
import re
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import symbolic
from multi_demangle import DemangleOptions, demangle_symbol
from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SymCache

from cutaway.model.columnar import NONE
from cutaway.symbols import elf
from cutaway.symbols.cache import cache_folder, keep, prune
from cutaway.symbols.go import GoTable

LINKER_STUB = "[linker stub]"
_LARGEST_CACHE = 1 << 30
_MOST_ENDS = 64
_NO_ADDRESS = 0xFFFFFFFF
# The pieces and copies that a compiler makes of one function, and glibc's internal aliases.
_DECORATION = re.compile(
    r"^__GI_|(\.(cold|warm|part|isra|constprop|lto_priv|llvm|localalias)(\.\d+)?)+$|@.*"
)


class Place(NamedTuple):
    symbol: str
    file: str | None
    line: int
    function_start: int
    """NONE for a function that was inlined here."""


@lru_cache(maxsize=1 << 16)
def demangle(symbol: str, with_parameters: bool = False) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    options = DemangleOptions(return_type=False, parameters=with_parameters)
    name = str(demangle_symbol(symbol, options=options))
    if name != symbol:
        return name
    # The library fails on some of GCC's return types, which follow the E that ends the name.
    heads = (symbol[: end.end()] for end in islice(re.finditer("E", symbol), _MOST_ENDS))
    names = ((head, str(demangle_symbol(head, options=options))) for head in heads)
    name = next((name for head, name in names if name != head), symbol)
    return f"{name}({symbol})" if with_parameters and name != symbol else name


class Symbols:
    """Knows nothing if the file is gone or was rebuilt: its names would be another program's."""

    def __init__(self, path: str, identity: str | None) -> None:
        self.path, self.is_available, self.is_stripped = path, False, False
        self._tables: list[Any] = []
        self._stubs: list[range] = []
        self._base = 0
        self._go: GoTable | None = None
        self._files: list[str] = []
        self._public_names: dict[int, str] = {}
        with suppress(*elf.UNREADABLE), elf.open_elf(path) as binary:
            if not elf.is_same_build(binary, path, identity):
                return
            self.is_available = True
            self._base = next(binary.iter_segments("PT_LOAD"))["p_vaddr"]
            self._go = GoTable.of(binary)
            self._stubs = [
                range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
                for section in binary.iter_sections("SHT_PROGBITS")
                if section.name.startswith((".plt", ".iplt"))
            ]
            if os.path.basename(path).startswith(("libc.so", "libm.so")):
                # Their debug information has inner names, such as __pthread_create_2_1.
                self._public_names = elf.exported_functions(binary)
            self._files = list(filter(None, (elf.find_debug_file(binary, path), path)))
            self.is_stripped = len(self._files) == 1 and not binary.get_section_by_name(".symtab")
            for file in self._files:
                with suppress(SymbolicError):
                    self._tables.append(_prepared(file))

    def places(self, address: int, code_start: int) -> list[Place]:
        """Outermost first. `code_start` begins the address's unwind-table entry, if it has one."""
        if any(address in stubs for stubs in self._stubs):
            return [Place(LINKER_STUB, None, NONE, NONE)]
        if self._go and (in_go := self._go.places(address)):
            return [Place(*place) for place in in_go]
        for table in self._tables if address >= self._base else []:
            found = table.lookup(address - self._base)[::-1]
            if not found or not found[0].symbol or found[0].symbol == "?":
                continue
            # A symbol without a size seems to run on over the unnamed functions after it.
            if not found[0].line and found[0].sym_addr + self._base < code_start < address + 1:
                continue
            return [self._place(location) for location in found if location.symbol]
        return []

    def function_symbols(self, part: bytes) -> list[str]:
        """Those that contain it."""
        found = []
        for file in self._files:
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                found += elf.symbols_containing(binary, part)
        return found

    @cached_property
    def _variables(self) -> list[tuple[int, int, str]]:
        found = []
        for file in self._files:
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                found += elf.variables(binary)
        return sorted(found)

    @cached_property
    def part_suffixes(self) -> dict[int, str]:
        """By address. GCC splits the rest of a function off its first tests, to inline those."""
        found: dict[int, str] = {}
        for file in self._files:
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                found |= {
                    address: suffix[0]
                    for address, _, name in elf.functions(binary)
                    if (suffix := re.search(r"\.part\.\d+", name))
                }
        return found

    def variable_at(self, address: int) -> tuple[str, int] | None:
        index = bisect_right(self._variables, address, key=lambda variable: variable[0])
        for start, size, name in self._variables[:index][-1:]:
            if address < start + size:
                # In Go, a dot follows the package. Elsewhere it begins what the compiler added.
                plain = name if self._go else re.sub(r"(?!^)[.@].*", "", name)
                return demangle(plain), address - start
        return None

    @cached_property
    def _behind_empty(self) -> dict[str, str]:
        """GCC leaves some cold parts empty, and the next function is then given their name."""
        found: dict[str, str] = {}
        for file in self._files:
            with suppress(*elf.UNREADABLE), elf.open_elf(file) as binary:
                found |= elf.functions_behind_empty(binary)
        return found

    def _place(self, location: Any) -> Place:
        start = NONE if location.sym_addr == _NO_ADDRESS else location.sym_addr + self._base
        file = os.path.normpath(location.full_path) if location.full_path else None
        symbol = location.symbol
        if symbol.endswith(".cold"):
            symbol = self._behind_empty.get(symbol, symbol)
        symbol = self._public_names.get(start) or _DECORATION.sub("", symbol)
        return Place(symbol, file, location.line or NONE, start)


def _prepared(path: str) -> Any:
    """Debug information takes seconds to index, so the index is kept."""
    if path == elf.VDSO:
        return next(Archive.from_bytes(elf.own_vdso()).iter_objects()).make_symcache()
    status = os.stat(path)
    key = (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, _library_build())
    name = hashlib.sha256(ascii(key).encode()).hexdigest()
    with suppress(SymbolicError):
        return SymCache.open(str(cache_folder("symbols") / name))
    with open(path, "rb") as file:  # By descriptor, since symbolic takes UTF-8 paths only.
        table = next(Archive.open(f"/proc/self/fd/{file.fileno()}").iter_objects()).make_symcache()
    table.dump_into(content := io.BytesIO())
    keep("symbols", name, content.getvalue())
    prune("symbols", _LARGEST_CACHE)
    return table


def _library_build() -> tuple[str, int]:
    """It changes with the version, which would take 15 ms to look up."""
    return symbolic.__file__, os.stat(symbolic.__file__).st_ctime_ns
