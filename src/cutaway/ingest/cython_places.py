"""The places in a Cython module, as its author knows them."""

import os
import re
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from cutaway.model.columnar import NONE
from cutaway.symbols import elf
from cutaway.symbols.native import Place, Symbols
from cutaway.symbols.paths import INSTALLED, dotted

if TYPE_CHECKING:
    from cutaway.symbols.cython_lines import CythonLines
    from cutaway.symbols.cython_names import CythonName, CythonNames

_SIGN_OF_CYTHON = b"cython_runtime"
_EXTENSION = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")
_GENERATED = (".c", ".cpp", ".cxx", ".cc")


class CythonPlaces:
    def __init__(self, path: str, symbols: Symbols, built_at: float, root: str) -> None:
        """Nothing is read or imported until there is a sign of Cython."""
        self._path, self._symbols, self._built_at, self._root = path, symbols, built_at, root
        self._lines: dict[str, CythonLines] = {}

    @cached_property
    def _names(self) -> "CythonNames":
        from cutaway.symbols.cython_names import CythonNames

        wrappers = self._symbols.function_symbols(b"__pyx_pw_")
        return CythonNames(os.path.basename(self._path), wrappers)

    def _lines_of(self, c_file: str) -> "CythonLines":
        from cutaway.symbols.cython_lines import CythonLines

        if c_file not in self._lines:
            self._lines[c_file] = CythonLines(c_file, self._built_at, self._root)
        return self._lines[c_file]

    @cached_property
    def without_symbols(self) -> dict[int, str]:
        """The names that a stripped module still has, by where their functions start."""
        if not (self._symbols.is_stripped and _EXTENSION.search(self._path)):
            return {}
        stem = _EXTENSION.sub("", self._path)
        installed = INSTALLED.fullmatch(stem)
        module = dotted(installed[2]) if installed else os.path.basename(stem)
        with suppress(*elf.UNREADABLE), elf.open_elf(self._symbols.path) as binary:
            if (strings := binary.section(".rodata")) and _SIGN_OF_CYTHON in binary.content(
                strings
            ):
                from cutaway.symbols.cython_tables import functions_in_tables

                return functions_in_tables(binary, module)
        return {}

    def name_of(self, place: Place) -> "CythonName | None":
        return self._names.name_of(place.symbol) if "__pyx_" in place.symbol else None

    def in_source(self, place: Place) -> Place:
        """A line of generated C would tell the author nothing, so it is the `.pyx` line or none."""
        if not (place.file and place.file.endswith(_GENERATED)):
            return place
        if not ((name := self.name_of(place)) and name.has_lines):
            return place._replace(file=None, line=NONE)
        file, line = self._lines_of(place.file).place_of(place.line) or (None, NONE)
        return place._replace(file=file, line=line)


def is_cython_runtime(symbol: str) -> bool:
    """Whether it is of the helpers that do in a Cython module what the interpreter does."""
    if "__Pyx_" not in symbol:
        return False
    from cutaway.symbols.cython_names import c_name

    return c_name(symbol).startswith("__Pyx_")
