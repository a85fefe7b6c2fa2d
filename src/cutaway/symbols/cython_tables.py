"""Names in a stripped Cython module, from the tables by which Python finds its functions."""

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator

from cutaway.symbols.elf_file import ElfFile, Section
from cutaway.symbols.relocations import own_pointers

_WORD = 8
_NAME = re.compile(rb"([A-Za-z_][\w.]{0,200})\0")
_FUSED = re.compile(r"__pyx_fuse_[\d_]*\d")
_MAY_BE_CYTHONS = ("send", "throw", "close", "__reduce__", "CythonUnboundCMethod")
# In words: of a PyMethodDef and a PyGetSetDef, and from a PyTypeObject's name to its tables.
_METHOD_SIZE, _PROPERTY_SIZE, _TO_METHODS, _TO_PROPERTIES = 4, 5, 26, 28
_CALLING_CONVENTIONS = (0x1, 0x3, 0x4, 0x8, 0x80, 0x82, 0x282)
_BINDING_FLAGS = 0x70


class _Tables:
    """Its pointers are known from the relocations that the loader fills in."""

    def __init__(self, binary: ElfFile, sections: dict[str, Section]) -> None:
        self._code = sections[".text"].addresses
        self._strings_at = sections[".rodata"].address
        self._strings = binary.content(sections[".rodata"])
        self._data_at, self._data = sections[".data"].address, binary.content(sections[".data"])
        places, targets = own_pointers(binary, sections[".data"].addresses[: -3 * _WORD])
        self.pointers = dict(zip(places.tolist(), targets.tolist(), strict=True))

    def name_at(self, place: int) -> str | None:
        offset = self.pointers.get(place, 0) - self._strings_at
        found = _NAME.match(self._strings, offset) if offset >= 0 else None
        return found[1].decode() if found else None

    def entry_at(self, place: int) -> tuple[str, int] | None:
        """A name, and the function that follows it."""
        function = self.pointers.get(place + _WORD, 0)
        name = self.name_at(place) if function in self._code else None
        return (name, function) if name else None

    def is_method(self, place: int) -> bool:
        (flags,) = struct.unpack_from("<Q", self._data, place + 2 * _WORD - self._data_at)
        return flags & ~_BINDING_FLAGS in _CALLING_CONVENTIONS

    def entries(self, pointer_at: int, words: int) -> Iterator[tuple[str, int]]:
        place = self.pointers.get(pointer_at, 0)
        while entry := self.entry_at(place):
            yield entry
            place += words * _WORD


def functions_in_tables(binary: ElfFile, module: str) -> dict[int, str]:
    """By address. Only those that Python can call are there."""
    sections = {each.name: each for each in binary.sections}
    if not sections.keys() >= {".text", ".rodata", ".data", ".rela.dyn"}:
        return {}
    tables = _Tables(binary, sections)
    of_module, of_class = defaultdict(set), defaultdict(set)
    for place in tables.pointers:
        if (entry := tables.entry_at(place)) and tables.is_method(place):
            if entry[0] not in _MAY_BE_CYTHONS:
                of_module[entry[1]].add(f"{module}.{entry[0]}")
        elif (owner := tables.name_at(place)) and f".{module}." in f".{owner}":
            for name, function in tables.entries(place + _TO_METHODS * _WORD, _METHOD_SIZE):
                of_class[function].add(f"{owner}.{name}")
            for name, function in tables.entries(place + _TO_PROPERTIES * _WORD, _PROPERTY_SIZE):
                of_class[function].add(f"{owner}.{name}.__get__")
    # A compiler may have merged two functions, and two classes may each have a method of one name.
    found = {
        start: min(names) for start, names in (of_module | of_class).items() if len(names) == 1
    }
    uses = Counter(found.values())
    return {
        start: _FUSED.sub("", name) if uses[name] == 1 else f"{name} at {start:#x}"
        for start, name in found.items()
    }
