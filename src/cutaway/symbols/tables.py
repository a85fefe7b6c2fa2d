"""Names for code that is in no file: the kernel's, and what a JIT compiler has written."""

import os
import re
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cutaway.model.text import decode

_MAP_LINE = re.compile(rb"(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(.+)")


class Symbol(NamedTuple):
    start: int
    end: int
    name: str
    module: str


def kernel_symbols(addresses: list[int]) -> dict[int, Symbol]:
    """Finds none if kernel.kptr_restrict hides them."""
    rows = []
    with suppress(OSError):
        rows = [
            words
            for words in map(bytes.split, Path("/proc/kallsyms").read_bytes().splitlines())
            if words[1] in b"tTwW"
        ]
    rows.sort(key=lambda words: words[0])
    found = {}
    for address in addresses:
        index = bisect_right(rows, b"%016x" % address, key=lambda words: words[0])
        if index and (start := int(rows[index - 1][0], 16)):
            name, module, *_ = *map(decode, rows[index - 1][2:]), "[kernel]"
            found[address] = Symbol(start, address + 1, name, module)
    return found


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
