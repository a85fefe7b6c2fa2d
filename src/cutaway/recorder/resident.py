"""Reads the resident memory of a program's processes while they run."""

import ctypes
import fcntl
import os
import re
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from cutaway.recorder.descendants import children_of
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.header import Header, ResidentReading

_SHORTEST_INTERVAL = 0.01
_UNKNOWN = -1
_GET_SEALS = 1034  # conda's Pythons lack the name.
_AMOUNT = re.compile(rb"^(Rss(?:Anon|Shmem)|Pss_(?:Anon|Shmem)|VmSwap):\s*(\d+) kB", re.MULTILINE)
# native/base/pages.c gives the agent's mappings this advice, which programs have no use for.
_AGENTS_FLAGS = {b"rr", b"nh"} if os.path.exists("/sys/kernel/mm/transparent_hugepage") else {b"rr"}
_MAPPING = re.compile(rb"^\w+-\w+ \S+ \S+ \S+ (\d+).*?\nRss: *(\d+) kB\nPss: *(\d+)", re.M | re.S)
_SURVEYED_CHANGE, _IDLE_PER_BUSY = 500_000, 50
_ENDLESS_IDLE_PER_BUSY, _LONGEST_ENDLESS_INTERVAL = 1000, 1.0
_ENDLESS_BYTES = 16384 * ctypes.sizeof(ResidentReading)
"""Without an end, readings go round in so much room."""


class ResidentWatch:
    """From outside, because a program can touch a gigabyte without calling anything."""

    def __init__(self, pid: int, spool: SpoolFolder) -> None:
        self._pids = [pid]
        self._descriptor, self._start, self._written = spool.descriptor, spool.capacity, 0
        self._is_endless = bool(Header.read(spool.descriptor).settings.is_endless)
        self._idle_per_busy = _ENDLESS_IDLE_PER_BUSY if self._is_endless else _IDLE_PER_BUSY
        self._agents_bytes: dict[int, int] = {}
        self._inodes_in_ram = {0, *_inode_if_in_ram(spool.descriptor)}
        self._surveyed_at: dict[int, int] = {}
        """The resident bytes that each process had when the agent's part was last looked up."""
        self._next_survey = 0.0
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
                readings = self._read_all()
                cost, age = time.thread_time() - before, time.monotonic() - started
                self._survey(readings)
                self._write(readings)
                usual = min(age / 200, _LONGEST_ENDLESS_INTERVAL) if self._is_endless else age / 200
                if self._is_over.wait(max(_SHORTEST_INTERVAL, usual, self._idle_per_busy * cost)):
                    return

    def _write(self, readings: list[ResidentReading]) -> None:
        if self._is_endless:
            self._recall_agents(readings)
        content = b"".join(map(bytes, readings))
        if self._is_endless and self._written + len(content) > _ENDLESS_BYTES:
            self._written = 0
        self._written += os.pwrite(self._descriptor, content, self._start + self._written)

    def _recall_agents(self, readings: list[ResidentReading]) -> None:
        """The reading that had the agent's part may be written over. Until a new process has been
        surveyed, it is taken to be like the one before it."""
        earlier, self._agents_bytes, last = self._agents_bytes, {}, _UNKNOWN
        for each in readings:
            if each.agent_bytes == _UNKNOWN:
                each.agent_bytes = earlier.get(each.pid, last)
            last = self._agents_bytes[each.pid] = each.agent_bytes

    def _survey(self, readings: list[ResidentReading]) -> None:
        """Adds the agent's part. That takes the list of all mappings, so it is done less often."""
        if time.monotonic() < self._next_survey:
            return
        before = time.thread_time()
        for each in readings:
            if abs(each.resident_bytes - self._surveyed_at.get(each.pid, 0)) > _SURVEYED_CHANGE:
                self._surveyed_at[each.pid] = each.resident_bytes
                is_divided = len(readings) > 1 and not each.repeats_shared_pages
                each.agent_bytes = _agents_bytes(each.pid, self._inodes_in_ram, is_divided)
        self._next_survey = time.monotonic() + self._idle_per_busy * (time.thread_time() - before)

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
        # A process that maps shared pages meanwhile takes them from those that were read before it.
        for pid, first in shares.items():
            if first and first.get(b"Pss_Shmem", 0) > _SURVEYED_CHANGE:
                second = _amounts(pid, "smaps_rollup") or first
                shares[pid] = min(first, second, key=lambda each: sum(each.values()))
        now, readings = time.monotonic_ns(), []
        for pid in self._pids.copy():
            if (totals := _amounts(pid, "status")) is None:
                self._pids.remove(pid)
                self._surveyed_at.pop(pid, None)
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
                    agent_bytes=_UNKNOWN,
                )
            )
        return readings


def _inode_if_in_ram(descriptor: int) -> list[int]:
    """Only the files of tmpfs have seals, and only theirs count as a process's shared memory."""
    try:
        fcntl.fcntl(descriptor, _GET_SEALS)
    except OSError:
        return []
    return [os.fstat(descriptor).st_ino]


def _agents_bytes(pid: int, inodes: set[int], is_divided: bool) -> int:
    """Anonymous mappings have the inode 0."""
    try:
        text = Path(f"/proc/{pid}/smaps").read_bytes()
    except OSError:
        return _UNKNOWN
    # Each mapping's lines end with its flags, and a process that is ending gives only a part.
    if b"[stack]" not in text:
        return _UNKNOWN
    kibibytes = 0
    for lines, following in pairwise(text.split(b"\nVmFlags:")):
        flags = following.partition(b"\n")[0]
        if b" rr " in flags and set(flags.split()) >= _AGENTS_FLAGS:
            inode, whole, share = map(int, _MAPPING.findall(lines)[0])
            kibibytes += (share if is_divided else whole) * (inode in inodes)
    return kibibytes << 10


def _amounts(pid: int, name: str) -> dict[bytes, int] | None:
    try:
        text = Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return None
    return {key: int(kibibytes) << 10 for key, kibibytes in _AMOUNT.findall(text)}
