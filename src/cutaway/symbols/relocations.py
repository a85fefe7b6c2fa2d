"""What the loader writes into a binary. In those places, the file itself may hold anything."""

import numpy as np

from cutaway.model.columnar import Array
from cutaway.symbols.elf_file import ElfFile

_WITH_ADDENDS = 4
_ROW = [("place", "<i8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")]


def relocations_of(binary: ElfFile) -> Array:
    tables = [each for each in binary.sections if each.kind == _WITH_ADDENDS and each.address]
    return np.frombuffer(b"".join(map(binary.content, tables)), _ROW)


def own_pointers(binary: ElfFile, places: range) -> tuple[Array, Array]:
    """Where among the places it points into itself, and at what."""
    rows = relocations_of(binary)
    is_inside = (rows["place"] >= places.start) & (rows["place"] < places.stop)
    rows = rows[is_inside & (rows["symbol"] == 0)]
    return rows["place"], rows["addend"]
