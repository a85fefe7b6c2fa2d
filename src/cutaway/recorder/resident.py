"""Reads the resident memory of a program's processes while they run."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.spool import PAGE_BYTES, RESIDENT_READING
from cutaway.recorder.descendants import children_of
from cutaway.recorder.spool import SpoolFolder

_SHORTEST_INTERVAL = 0.01


class ResidentWatch:
    """From outside, because a program can touch a gigabyte without calling anything."""

    def __init__(self, pid: int, spool: SpoolFolder) -> None:
        self._pids = {pid}
        self._descriptor, self._offset = spool.descriptor, spool.capacity
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_over.set()
        self._thread.join()

    def _watch(self) -> None:
        started = time.monotonic()
        with suppress(OSError):
            while True:
                before = time.thread_time()
                readings = b"".join(map(self._read, list(self._pids)))
                self._offset += os.pwrite(self._descriptor, readings, self._offset)
                cost, age = time.thread_time() - before, time.monotonic() - started
                if self._is_over.wait(max(_SHORTEST_INTERVAL, age / 200, 50 * cost)):
                    return

    def _read(self, pid: int) -> bytes:
        try:
            _, resident, of_files = map(int, Path(f"/proc/{pid}/statm").read_bytes().split()[:3])
        except OSError:
            self._pids.remove(pid)
            return b""
        self._pids.update(children_of(pid))
        return RESIDENT_READING.pack(time.monotonic_ns(), pid, (resident - of_files) * PAGE_BYTES)
