"""The index of a file's symbols and debug information. It takes long to make, so it is kept."""

import hashlib
import io
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import symbolic
from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SymCache

from cutaway.symbols import elf
from cutaway.symbols.cache import cache_folder, keep, prune

_LARGEST_CACHE = 1 << 30
_SMALLEST_KEPT = 1 << 16
"""A smaller index is made sooner than it is stored."""


_begun: dict[str, Future[Any]] = {}
"""By their names in the cache."""


def begin_index(path: str) -> None:
    """Has another thread make it, for an `index_of` that is likely to follow."""
    with suppress(OSError, RuntimeError):  # The limits may allow no further thread.
        if not (cache_folder("symbols") / (name := _name_in_cache(path))).exists():
            _begun[name] = ThreadPoolExecutor(1).submit(_made_and_kept, path, name)


def index_of(path: str) -> Any:
    """None if the file cannot be read."""
    with suppress(OSError, SymbolicError):
        if path == elf.VDSO:
            return _made_from(Archive.from_bytes(elf.own_vdso()))
        if begun := _begun.pop(name := _name_in_cache(path), None):
            return begun.result()
        with suppress(SymbolicError):
            return SymCache.open(str(cache_folder("symbols") / name))
        return _made_and_kept(path, name)
    return None


def _name_in_cache(path: str) -> str:
    status = os.stat(path)
    key = (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, _library_build())
    return hashlib.sha256(ascii(key).encode()).hexdigest()


def _made_and_kept(path: str, name: str) -> Any:
    with open(path, "rb") as file:  # By descriptor, since symbolic takes UTF-8 paths only.
        index = _made_from(Archive.open(f"/proc/self/fd/{file.fileno()}"))
    index.dump_into(content := io.BytesIO())
    if content.tell() >= _SMALLEST_KEPT:
        keep("symbols", name, content.getvalue())
        prune("symbols", _LARGEST_CACHE)
    return index


def _made_from(archive: Any) -> Any:
    return next(archive.iter_objects()).make_symcache()


def _library_build() -> tuple[str, int]:
    """It changes with the version, which would take 15 ms to look up."""
    return symbolic.__file__, os.stat(symbolic.__file__).st_ctime_ns
