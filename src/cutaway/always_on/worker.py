"""The process that takes a slice whenever one is due, and gives it to the courier.

always_on/foreman.py starts it. It reads a line with its orders, and later one with the session
as it ended. It prints a line of JSON for each thing that the user should hear.
"""

import json
import os
import shutil
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cutaway.always_on.checkpoints import Checkpoints
from cutaway.always_on.courier import Courier
from cutaway.always_on.foreman import CHOKED, WORN
from cutaway.always_on.orders import Orders
from cutaway.always_on.own_memory import OwnMemory
from cutaway.fleet.place_names import place_named
from cutaway.ingest.endless import GATHERED_BYTES, EndlessSlicer
from cutaway.model.time_slice import TimeSlice
from cutaway.recorder.pidfd import wait_for_any
from cutaway.recorder.processors import processor_times, times_between
from cutaway.spool.extents import WRITING_DELAY
from cutaway.spool.journal_files import JournalFiles
from cutaway.spool.session import Session

_LOOK_INTERVAL = 500_000_000


class _End(NamedTuple):
    """Of a slice that is taken once all who were writing then have done so."""

    moment: int
    processors: dict[str, list[int]]


class Worker:
    def __init__(self, given: dict[str, Any]) -> None:
        orders = Orders(**given["orders"])
        self._session = Session.from_bytes(given["session"].encode())
        self._is_next_damaged = given["has_choked"]
        self._slice_length = round(orders.slice_seconds * 1e9)
        self._checkpoints = Checkpoints(JournalFiles(**given["checkpoints"]))
        place = place_named(orders.store) if orders.store else None
        host = self._session.run.host or ""
        self._courier = Courier(
            place, host, given["recorder"], orders.keep_seconds, orders.push, _tell
        )
        self._memory = OwnMemory()
        self._processors = processor_times()
        if latest := self._checkpoints.latest():
            self._slicer = latest.slicer
            if latest.unsent:
                self._send(latest.unsent)
        else:
            self._slicer = EndlessSlicer(self._session, given["spool"], orders.embeds_sources)
        self._ends = deque[_End]()
        self._last_end = self._session.monotonic_start + self._slicer.begin
        self._bytes_taken = 0

    def work_until_readable(self, descriptor: int) -> None:
        while not self._slicer.is_finished and not wait_for_any([descriptor], self._step() / 1e9):
            if self._memory.has_grown and not self._ends and self._courier.is_idle:
                os._exit(WORN)

    def _step(self) -> int:
        """Does what is due. Gives the nanoseconds until more may be."""
        slicer, ends, now = self._slicer, self._ends, time.monotonic_ns()
        since_start = self._last_end - self._session.monotonic_start
        due = self._last_end + self._slice_length - since_start % self._slice_length
        taken = slicer.spool.bytes_taken()
        can_gather = slicer.can_gather and not self._is_next_damaged
        new_bytes = taken - self._bytes_taken
        if now >= due or (not can_gather and new_bytes > GATHERED_BYTES):
            self._bytes_taken, self._last_end = taken, time.monotonic_ns()
            ends.append(_End(self._last_end, processor_times()))
        if ends and now >= ends[0].moment + WRITING_DELAY:
            self._take_latest(now)
        elif not ends and can_gather and (new_bytes > GATHERED_BYTES or slicer.spool.has_backlog):
            self._bytes_taken = taken
            slicer.gather(self._session)
            self._checkpoints.save(slicer, None)
            slicer.spool.hand_back()
        else:
            ripe = ends[0].moment + WRITING_DELAY if ends else due
            return max(min(due, ripe, now + _LOOK_INTERVAL) - now, 0)
        return 0

    def _take_latest(self, now: int) -> None:
        ends = self._ends
        while len(ends) > 1 and now >= ends[1].moment + WRITING_DELAY:
            ends.popleft()  # Slices are asked for faster than they can be made.
        self._take(self._session, *ends[0])
        has_backlog = self._session.monotonic_start + self._slicer.begin < ends[0].moment
        if not has_backlog:
            ends.popleft()
        self._memory.tidy()

    def finish(self, session: Session) -> None:
        while not self._slicer.is_finished:
            self._take(session, None, processor_times())
        self._courier.close()

    def finish_as_orphan(self) -> None:
        """The recorder was killed. The program runs on, and is no longer recorded."""
        session = self._session
        self._slicer.spool.set_in_header("closed", True)
        wall_time = time.monotonic_ns() - session.monotonic_start
        with suppress(OSError):  # If the program deleted it, this may be someone else's.
            if (folder := Path(session.spool_path).parent).lstat().st_uid == os.geteuid():
                shutil.rmtree(folder)
        self.finish(replace(session, run=replace(session.run, wall_time=wall_time)))

    def _take(self, session: Session, until: int | None, processors: dict[str, list[int]]) -> None:
        cpu_times, self._processors = times_between(self._processors, processors), processors
        piece = self._slicer.take(
            replace(session, cpu_times=cpu_times), until, self._is_next_damaged
        )
        self._is_next_damaged = False
        self._checkpoints.save(self._slicer, piece)
        self._slicer.spool.hand_back()
        self._send(piece)

    def _send(self, piece: TimeSlice) -> None:
        self._courier.send(piece)
        self._checkpoints.note_sent()


def _tell(message: str) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


def main() -> None:
    commands = os.fdopen(sys.stdin.fileno(), "rb", buffering=0)
    try:
        worker = Worker(json.loads(commands.readline()))
        worker.work_until_readable(commands.fileno())
        if ending := commands.readall():
            worker.finish(Session.from_bytes(json.loads(ending).encode()))
        else:
            worker.finish_as_orphan()
    except Exception as error:
        _tell(f"a slice could not be made ({type(error).__name__}: {str(error)[:100]})")
        os._exit(1 if isinstance(error, OSError | MemoryError) else CHOKED)
    os._exit(0)  # A thread may hang on the store.


if __name__ == "__main__":
    main()
