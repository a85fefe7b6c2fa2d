"""The places in a Cython module, as its author knows them."""

from functools import cache

from cutaway.model.columnar import NONE
from cutaway.symbols.cython_lines import CythonLines
from cutaway.symbols.cython_names import CythonName, CythonNames
from cutaway.symbols.native import Place, Symbols

_GENERATED = (".c", ".cpp", ".cxx", ".cc")


class CythonPlaces:
    def __init__(self, name: str, symbols: Symbols, built_at: float, root: str) -> None:
        """Nothing is read until one of Cython's symbols is met."""
        self._names = cache(lambda: CythonNames(name, symbols.function_symbols(b"__pyx_pw_")))
        self._lines = cache(lambda c_file: CythonLines(c_file, built_at, root))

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
