"""Names for code that is in no file: the kernel's, and what a JIT compiler has written."""

import os
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from cutaway.model.text import decode

_MAP_LINE = re.compile(rb"(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(.+)")


class Symbol(NamedTuple):
    start: int
    end: int
    name: str
    module: str


class _KernelTable:
    """In a tenth of the memory that an object for each would take."""

    def __init__(self, of_modules: bool) -> None:
        self._starts, self._name_ends, self._names = array("Q"), array("I", [0]), bytearray()
        for start, name in (
            sorted(_kernel_functions(True)) if of_modules else _kernel_functions(False)
        ):
            self._starts.append(start)
            self._names += name
            self._name_ends.append(len(self._names))

    def spans(self, address: int) -> bool:
        return bool(self._starts) and self._starts[0] <= address <= self._starts[-1]

    def symbol_at(self, address: int) -> Symbol | None:
        if not (index := bisect_right(self._starts, address)):
            return None
        words = bytes(self._names[self._name_ends[index - 1] : self._name_ends[index]]).split()
        name, module, *_ = *map(decode, words), "[kernel]"
        return Symbol(self._starts[index - 1], address + 1, name, module)


def _kernel_functions(of_modules: bool) -> Iterator[tuple[int, bytes]]:
    """The kernel's own come first, in order. A module's have its name after theirs."""
    with suppress(OSError), open("/proc/kallsyms", "rb") as lines:
        for start, kind, name in (line.split(None, 2) for line in lines):
            if kind in b"tTwW" and (b"\t" in name) == of_modules and int(start, 16):
                yield int(start, 16), name


_own_table = cache(lambda: _KernelTable(of_modules=False))


def kernel_symbols(addresses: list[int]) -> dict[int, Symbol]:
    """Finds none if kernel.kptr_restrict hides them. Those of modules are read anew."""
    own = _own_table()
    modules = own if all(map(own.spans, addresses)) else _KernelTable(of_modules=True)
    found = {each: (own if own.spans(each) else modules).symbol_at(each) for each in addresses}
    return {address: symbol for address, symbol in found.items() if symbol}


def jit_symbols(path: str, written_since: float, addresses: list[int]) -> dict[int, Symbol]:
    """From a perf map file. One that is older than the process belongs to an earlier one."""
    wanted, found = sorted(addresses), {}
    with suppress(OSError):
        if not os.path.isfile(path) or os.stat(path).st_mtime < written_since:
            return {}
        with open(path, "rb") as file:
            for match in filter(None, map(_MAP_LINE.match, file)):
                start = int(match[1], 16)
                end = start + int(match[2], 16)
                for address in wanted[
                    bisect_right(wanted, start - 1) : bisect_right(wanted, end - 1)
                ]:
                    found[address] = Symbol(start, end, decode(match[3].strip()), "[jit]")
    return found
