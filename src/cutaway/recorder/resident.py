"""Reads the resident memory of a program's processes while they run."""

import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from cutaway.recorder.descendants import children_of
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.header import ResidentReading

_SHORTEST_INTERVAL = 0.01
_AMOUNT = re.compile(rb"^(Rss(?:Anon|Shmem)|Pss_(?:Anon|Shmem)|VmSwap):\s*(\d+) kB", re.MULTILINE)


class ResidentWatch:
    """From outside, because a program can touch a gigabyte without calling anything."""

    def __init__(self, pid: int, spool: SpoolFolder) -> None:
        self._pids = [pid]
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
                readings = b"".join(map(bytes, self._read_all()))
                self._offset += os.pwrite(self._descriptor, readings, self._offset)
                cost, age = time.thread_time() - before, time.monotonic() - started
                if self._is_over.wait(max(_SHORTEST_INTERVAL, age / 200, 50 * cost)):
                    return

    def _read_all(self) -> list[ResidentReading]:
        """A page that several processes share is divided among them. Shares change with each fork
        and exit, so the order matters: the processes are listed first, and one that has let go of
        its pages by the end counts for none. The sum is then never too high."""
        known = set(self._pids)
        for pid in self._pids:
            children = set(children_of(pid)) - known
            self._pids += children
            known |= children
        is_several = len(self._pids) > 1
        # Shares take a walk over the page tables, which the totals do not.
        shares = {pid: _amounts(pid, "smaps_rollup") for pid in self._pids if is_several}
        now, readings = time.monotonic_ns(), []
        for pid in self._pids.copy():
            if (totals := _amounts(pid, "status")) is None:
                self._pids.remove(pid)
                continue
            whole = totals.get(b"RssAnon", 0) + totals.get(b"RssShmem", 0)
            share = shares.get(pid)
            readings.append(
                ResidentReading(
                    timestamp=now,
                    pid=pid,
                    has_swapped=bool(totals.get(b"VmSwap")),
                    repeats_shared_pages=is_several and not share and whole > 0,
                    resident_bytes=min(whole, sum(share.values())) if share else whole,
                )
            )
        return readings


def _amounts(pid: int, name: str) -> dict[bytes, int] | None:
    try:
        text = Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return None
    return {key: int(kibibytes) << 10 for key, kibibytes in _AMOUNT.findall(text)}
