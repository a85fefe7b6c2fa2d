"""Giving back the memory that the worker can do without while it sleeps."""

import ctypes
import gc
import mmap
import re
import time
from contextlib import suppress
from pathlib import Path

from cutaway.store.database import Database, renew_small_database, small_database

_SLICES_FOR_A_DATABASE, _GIVING_BACK_SECONDS = 200, 10
SETTLING_SLICES, MOST_GROWTH = 200, 12_000_000
_READ_ONLY_FILE = re.compile(
    rb"^(\w+)-(\w+) r-.. \S+ \S+ [1-9]\d* .*?\nAnonymous: *(\d+) kB.*?\nSwap: *(\d+) kB",
    re.M | re.S,
)


class OwnMemory:
    def __init__(self) -> None:
        self._slice_count, self._next_giving_back = 0, 0.0
        self._earlier_database: Database | None = None
        self._settled_bytes: int | None = None
        self.has_grown = False
        """Libraries and heaps keep a little of each slice, which only a new process is rid of."""
        _cache_no_files()
        _give_back()

    def tidy(self) -> None:
        """After each slice."""
        self._slice_count += 1
        if self._slice_count % _SLICES_FOR_A_DATABASE == 0:
            self._earlier_database = renew_small_database()
            _cache_no_files()
        if time.monotonic() > self._next_giving_back:
            _give_back()
            self._next_giving_back = time.monotonic() + _GIVING_BACK_SECONDS
            if self._slice_count >= SETTLING_SLICES:
                now = _anonymous_bytes()
                self._settled_bytes = self._settled_bytes or now
                self.has_grown = now >= self._settled_bytes + MOST_GROWTH


def _anonymous_bytes() -> int:
    _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - of_files) * mmap.PAGESIZE


def _cache_no_files() -> None:
    with small_database() as database:
        database.execute("SET GLOBAL enable_external_file_cache = false")


def _give_back() -> None:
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
