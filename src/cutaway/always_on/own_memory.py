"""Giving back the memory that the worker can do without while it sleeps."""

import ctypes
import gc
import mmap
import re
from contextlib import suppress
from pathlib import Path

_READ_ONLY_FILE = re.compile(
    rb"^(\w+)-(\w+) r-.. \S+ \S+ [1-9]\d* .*?\nAnonymous: *(\d+) kB.*?\nSwap: *(\d+) kB",
    re.M | re.S,
)


def give_back_memory() -> None:
    """Freed blocks, and the pages of libraries and symbol tables, most of which were needed once.
    Those stay in the page cache for as long as the kernel has room."""
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    gc.disable()  # A symbol table that it frees could leave its place to something else.
    with suppress(OSError):
        for start, end, *changed in _READ_ONLY_FILE.findall(Path("/proc/self/smaps").read_bytes()):
            # The loader writes to some pages before it protects them, and those would be lost.
            if not any(map(int, changed)):
                address, size = int(start, 16), int(end, 16) - int(start, 16)
                libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
    gc.enable()
