"""Temporary copies of a remote store's files, which never change.

A view is several queries, and DuckDB would ask the server about each file several times in each.
"""

import fcntl
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from cutaway.fleet.places import Place

MOST_BYTES = 4_000_000_000
"""Besides the files of the queries that are running."""
AT_ONCE = 32
_PREFIX = "cutaway-copies-"
_YOUNG_SECONDS = 60
_starting = threading.Lock()


class _Copy(NamedTuple):
    file: Path
    size: int


class Copies:
    def __init__(self) -> None:
        _remove_abandoned()
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        descriptor = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        weakref.finalize(self, _remove, self.folder, descriptor, os.getpid())
        self._most_bytes = min(MOST_BYTES, shutil.disk_usage(self.folder).free // 4)
        self._copies = OrderedDict[tuple[Place, str], _Copy]()
        """The one that was used last is at the end."""
        self._in_use = weakref.WeakKeyDictionary[threading.Thread, set[tuple[Place, str]]]()
        """What each thread asked for last."""
        self._bytes, self._numbers, self._lock = 0, count(), threading.Lock()

    def of(self, place: Place, paths: Sequence[str]) -> list[Path]:
        """They stay at least until this thread asks for others."""
        keys = [(place, path) for path in paths]
        with self._lock:
            self._in_use[threading.current_thread()] = set(keys)
            missing = [key for key in keys if key not in self._copies]
            self._trim()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(self._fetch, missing))  # A failure cancels those that have not begun.
        with self._lock:
            for key in keys:
                self._copies.move_to_end(key)
            return [self._copies[key].file for key in keys]

    def _fetch(self, key: tuple[Place, str]) -> None:
        place, path = key
        file = self.folder / f"{next(self._numbers)}.parquet"
        try:
            place.get(path, file)
        except OSError:
            file.unlink(missing_ok=True)
            raise
        copy = _Copy(file, file.stat().st_size)
        with self._lock:
            if self._copies.setdefault(key, copy) is copy:
                self._bytes += copy.size
            else:
                file.unlink()

    def _trim(self) -> None:
        if self._bytes <= self._most_bytes:
            return
        in_use = [keys for thread, keys in self._in_use.items() if thread.is_alive()]
        for key in [key for key in self._copies if not any(key in keys for keys in in_use)]:
            copy = self._copies.pop(key)
            copy.file.unlink(missing_ok=True)
            self._bytes -= copy.size
            if self._bytes <= self._most_bytes:
                return


def _remove(folder: Path, descriptor: int, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def _remove_abandoned() -> None:
    """Those of processes that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            # A new one may not have its lock yet.
            if status.st_uid == os.geteuid() and status.st_mtime < time.time() - _YOUNG_SECONDS:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)


@cache
def _of_process(_pid: int) -> Copies:
    return Copies()


def copies() -> Copies:
    with _starting:
        return _of_process(os.getpid())
