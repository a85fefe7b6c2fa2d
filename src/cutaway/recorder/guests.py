"""Samples from outside the children that the agent cannot enter, such as static and Go programs.

The agent waits at the door while this happens. Nothing is set up until the first comes.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.living import stat_of, status_of, threads_of
from cutaway.recorder.descendants import children_of, family_of
from cutaway.recorder.doorkeeper import Arrival, Stage
from cutaway.recorder.outside import OutsideSampler
from cutaway.recorder.outside_library import library
from cutaway.recorder.perf import Flag
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder
from cutaway.recorder.watches import Watches
from cutaway.spool.session import Session

_LONGEST_EXEC_SECONDS = 0.1


class Guests:
    def __init__(
        self,
        settings: Settings,
        spool: SpoolFolder,
        session: Session,
        sampler: OutsideSampler | None,
    ) -> None:
        """`sampler` is the one that works beside the agent anyway, if any."""
        self._settings, self._spool, self._session = settings, spool, session
        self._sampler, self._is_own_sampler = sampler, sampler is None
        self._expected: dict[int, int] = {}
        """The watch of each process that is about to exec."""
        self._is_over = False
        self._lock = threading.Lock()

    def receive(self, arrival: Arrival) -> None:
        """One that cannot be sampled is never heard from, and is reported for that."""
        self._spool.receive_guests()  # The agent takes that back if an answer is late.
        with self._lock, suppress(OSError, CutawayError):
            if self._is_over or not (sampler := self._ready_sampler()):
                return
            watches = sampler.watches_for_guests
            if arrival.stage == Stage.BEFORE_EXEC:
                self._expect(arrival, watches)
            elif arrival.stage == Stage.EXEC_FAILED:
                self._forget(arrival, watches)
            elif arrival.stage == Stage.SPAWNED:
                _adopt(arrival, watches)

    def _expect(self, arrival: Arrival, watches: Watches | None) -> None:
        tid = _own_id(arrival.task, threads_of(arrival.pid))
        if watches:
            watches.close_finished()
            self._expected = {pid: each for pid, each in self._expected.items() if each in watches}
            for number in watches.open([tid], Flag.INHERIT | Flag.START_AT_EXEC):
                self._expected[arrival.pid] = number
        library().cutaway_expect_guest(arrival.pid, arrival.exec_id)

    def _forget(self, arrival: Arrival, watches: Watches | None) -> None:
        if watches and (number := self._expected.pop(arrival.pid, 0)) in watches:
            watches.close(number)
        library().cutaway_expect_guest(arrival.pid, 0)

    def _ready_sampler(self) -> OutsideSampler | None:
        if not self._sampler:
            sampler = OutsideSampler(self._settings, has_agent=True)
            sampler.open_spool(self._spool.lasting_path, self._session.monotonic_start)
            sampler.start([])
            self._sampler = sampler
        if not self._sampler.admit_guests():
            return None
        self._session.lacks_system_time = self._sampler.lacks_system_time
        return self._sampler

    def stop(self) -> None:
        with self._lock:
            self._is_over = True
        if self._sampler and self._is_own_sampler:
            self._sampler.stop()


def _adopt(arrival: Arrival, watches: Watches | None) -> None:
    child = _own_id(arrival.task, children_of(arrival.pid))
    _await_exec(child)
    family = {pid: threads_of(pid) for pid in family_of(child)}
    library().cutaway_adopt_guest(child, arrival.exec_id)
    for pid in family:
        library().cutaway_follow_guest(pid)
    if watches:
        tids = [tid for threads in family.values() for tid in threads]
        watches.enable(watches.open(tids, Flag.INHERIT))
        watches.close_finished()


def _own_id(inner_id: int, candidates: Sequence[int]) -> int:
    """The recorder's id for a thread or a process, which may be in another PID namespace."""
    if len(candidates) == 1 and inner_id in candidates:
        return inner_id
    for each in sorted(candidates, key=lambda each: each != inner_id):
        with suppress(OSError):
            if status_of(each)["NSpid"].split()[-1] == str(inner_id):
                return each
    raise ProcessLookupError


def _await_exec(pid: int) -> None:
    """posix_spawn returns a little before the new program has its name and its arguments."""
    folder, deadline = Path(f"/proc/{pid}"), time.monotonic() + _LONGEST_EXEC_SECONDS
    while not (folder / "cmdline").read_bytes() and time.monotonic() < deadline:
        if stat_of(pid).has_ended:
            return
        time.sleep(0.0001)
