"""The places in a Cython module, as its author knows them."""

import os
import re
from contextlib import suppress
from functools import cache, cached_property

from cutaway.model.columnar import NONE
from cutaway.symbols import elf
from cutaway.symbols.cython_lines import CythonLines
from cutaway.symbols.cython_names import CythonName, CythonNames
from cutaway.symbols.cython_tables import functions_in_tables
from cutaway.symbols.native import Place, Symbols
from cutaway.symbols.paths import INSTALLED, dotted

_EXTENSION = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")
_GENERATED = (".c", ".cpp", ".cxx", ".cc")


class CythonPlaces:
    def __init__(self, path: str, symbols: Symbols, built_at: float, root: str) -> None:
        """Nothing is read until one of Cython's symbols is met."""
        self._path, self._symbols, name = path, symbols, os.path.basename(path)
        self._names = cache(lambda: CythonNames(name, symbols.function_symbols(b"__pyx_pw_")))
        self._lines = cache(lambda c_file: CythonLines(c_file, built_at, root))

    @cached_property
    def without_symbols(self) -> dict[int, str]:
        """The names that a stripped module still has, by where their functions start."""
        if not (self._symbols.is_stripped and _EXTENSION.search(self._path)):
            return {}
        stem = _EXTENSION.sub("", self._path)
        installed = INSTALLED.fullmatch(stem)
        with suppress(*elf.UNREADABLE):
            module = dotted(installed[2]) if installed else os.path.basename(stem)
            return functions_in_tables(self._symbols.path, module)
        return {}

    def name_of(self, place: Place) -> CythonName | None:
        return self._names().name_of(place.symbol) if "__pyx_" in place.symbol else None

    def in_source(self, place: Place) -> Place:
        """A line of generated C would tell the author nothing, so it is the `.pyx` line or none."""
        if not (place.file and place.file.endswith(_GENERATED)):
            return place
        if not ((name := self.name_of(place)) and name.has_lines):
            return place._replace(file=None, line=NONE)
        file, line = self._lines(place.file).place_of(place.line) or (None, NONE)
        return place._replace(file=file, line=line)
