"""Reads the threads and tasks of one process. What moved while it was read is read again."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from cutaway.dump import native_locks
from cutaway.dump.library import Stack, library
from cutaway.dump.objects import LiveFrame, Objects, live_frames
from cutaway.dump.python_locks import PythonLocks
from cutaway.dump.result import State, Who
from cutaway.dump.sighting import Futex, PythonWait, Sighting
from cutaway.dump.tasks import asyncio_tasks, trio_tasks
from cutaway.dump.variables import variables_of
from cutaway.model.living import threads_of
from cutaway.model.processor import SYSTEM_CALLS
from cutaway.model.text import decode
from cutaway.spool.records import Primitive

_ATTEMPTS, _ATTEMPTS_FOR_TASK = 20, 3
_TIME_TO_SETTLE = 0.0005
_WORD_32 = 1 << 32
_STOPPED, _ENDED = (b"T", b"t"), (b"Z", b"X", b"")


class _Look(NamedTuple):
    """If two are equal and the thread is not running, it has not run between them."""

    schedule: bytes
    call: bytes

    @property
    def is_running(self) -> bool:
        return not self.call or self.call.startswith(b"running")


class ProcessReader:
    def __init__(self, objects: Objects, reads_variables: bool) -> None:
        self.objects, self._reads_variables = objects, reads_variables
        self._c, self._locks = library(), PythonLocks(objects)
        self._has_trio = bool(objects.module("trio"))
        self._looks: dict[int, _Look] = {}
        self.threads: list[Sighting] = []
        self.tasks: list[Sighting] = []
        self.notes: list[str] = []

    def _file(self, tid: int, name: str) -> bytes:
        try:
            descriptor = os.open(f"/proc/{self.objects.pid}/task/{tid}/{name}", os.O_RDONLY)
        except OSError:
            return b""
        try:
            return os.read(descriptor, 1024)
        except OSError:
            return b""
        finally:
            os.close(descriptor)

    def _look(self, tid: int) -> _Look:
        return _Look(self._file(tid, "schedstat"), self._file(tid, "syscall"))

    def _has_stood_still(self, tid: int, look: _Look) -> bool:
        """In the opposite order, so that the two counts enclose all that was read."""
        return (
            self._file(tid, "syscall") == look.call
            and self._file(tid, "schedstat") == look.schedule
        )

    def read_threads(self) -> None:
        self.threads = list(filter(None, map(self._read_thread, threads_of(self.objects.pid))))

    def _read_thread(self, tid: int) -> Sighting | None:
        note = "It moved each time that it was read."
        for _ in range(_ATTEMPTS):
            head, _, tail = self._file(tid, "stat").rpartition(b") ")
            if tail[:1] in _ENDED:
                return None
            known = self._c.cutaway_dump_thread(self.objects.process, tid)
            who = Who("thread", tid, decode(head.partition(b"(")[2]), self.objects.pid)
            blank = Sighting(who, State.RUNNING, inner_tid=known.inner_tid, handle=known.handle)
            look = self._looks[tid] = self._look(tid)
            if not look.is_running:
                seen = self._read_blocked(replace(blank), look, tail[:1] in _STOPPED)
                if self._has_stood_still(tid, look):
                    return seen
        return replace(blank, note=note, holds_gil=self._c.cutaway_dump_holds_gil(tid))

    def _read_blocked(self, seen: Sighting, look: _Look, is_stopped: bool) -> Sighting:
        *_, sp, pc = (int(word, 0) for word in look.call.split())
        frames = self._read_stack(seen, self._c.cutaway_dump_blocked(seen.who.id, sp, pc))
        futex = _futex_in(look)
        if is_stopped or not futex:
            seen.state = State.STOPPED if is_stopped else State.BLOCKED
        elif self._c.cutaway_dump_is_in_gil(self.objects.process, futex.address):
            seen.state = State.GIL
        else:
            seen.state, seen.futex = State.LOCK, futex
            seen.python_wait = self._locks.wait_of_thread(frames, futex, sp) if frames else None
            if not seen.python_wait and (tid := native_locks.joined_tid(self.objects, futex)):
                seen.python_wait = PythonWait(Primitive.JOIN, joined_tid=tid)
            seen.owner, seen.rwlock_owner = self._owners(seen)
        return seen

    def _read_stack(self, seen: Sighting, stack: Stack) -> list[LiveFrame]:
        objects, frames = self.objects, live_frames(stack)
        seen.stack, seen.entered = stack.id, self._locks.entered_in(frames)
        if self._reads_variables:
            seen.variables = [variables_of(objects, frame) for frame in frames]
        if seen.who.kind == "thread":
            seen.handle = self._c.cutaway_dump_thread(objects.process, seen.who.id).handle
            seen.holds_gil = self._c.cutaway_dump_holds_gil(seen.who.id)
            if frames and (name := objects.thread_name(frames[-1])):
                seen.who = replace(seen.who, name=name)
            runners = (objects.local(frame, "runner") for frame in frames if self._has_trio)
            seen.trio_runner = next((each for each in runners if objects.slot(each, "tasks")), 0)
        return frames

    def _owners(self, seen: Sighting) -> tuple[int, int]:
        if wait := seen.python_wait:
            return self._locks.owner_of(wait.lock) if wait.is_reentrant else wait.joined_tid, 0
        if not seen.futex:
            return 0, 0
        return (
            native_locks.mutex_owner(self.objects, seen.futex),
            native_locks.rwlock_owner(self.objects, seen.futex),
        )

    def read_again(self) -> None:
        """Call it once all threads of all processes have been read, and `confirm` after that."""
        for seen in self.threads:
            if seen.state == State.GIL:
                seen.is_steady = self._still_waits_for_gil(seen.who.id)
            elif seen.state in (State.LOCK, State.BLOCKED):
                seen.is_steady = self._owners(seen) == (seen.owner, seen.rwlock_owner)

    def confirm(self) -> None:
        for seen in self.threads:
            if seen.state != State.GIL and seen.is_steady:
                seen.is_steady = self._has_stood_still(seen.who.id, self._looks[seen.who.id])

    def _still_waits_for_gil(self, tid: int) -> bool:
        """Such a thread keeps waking. It cannot leave while the GIL's holder is steady."""
        if not any(each.holds_gil and each.state == State.LOCK for each in self.threads):
            return False
        for _ in range(_ATTEMPTS):
            if not (look := self._look(tid)).is_running:
                futex = _futex_in(look)
                return bool(
                    futex and self._c.cutaway_dump_is_in_gil(self.objects.process, futex.address)
                )
            time.sleep(_TIME_TO_SETTLE)
        return False

    def read_tasks(self) -> None:
        runners = {seen.trio_runner for seen in self.threads} - {0}
        found = dict(chain(asyncio_tasks(self.objects), trio_tasks(self.objects, runners)))
        for coroutine, name in found.items():
            self.tasks += self._read_task(coroutine, name)

    def _read_task(self, coroutine: int, name: str | None) -> Iterator[Sighting]:
        """Nothing for one that has ended, or that runs and so is on its thread's stack."""
        who = Who("task", len(self.tasks) + 1, name or "task", self.objects.pid)
        for _ in range(_ATTEMPTS_FOR_TASK):
            stack = self._c.cutaway_dump_coroutine(self.objects.process, coroutine)
            if not stack.python_count:
                return
            frames = self._read_stack(seen := Sighting(who, State.AWAIT), stack)
            seen.python_wait = self._locks.wait_of_task(frames)
            if self._c.cutaway_dump_coroutine(self.objects.process, coroutine).id == seen.stack:
                yield seen
                return


def _futex_in(look: _Look) -> Futex | None:
    call, *arguments = (int(word, 0) for word in look.call.split())
    if call != SYSTEM_CALLS["futex"]:
        return None
    address, operation, expected, timeout, *_ = arguments
    futex = Futex(address, operation % _WORD_32, expected % _WORD_32, timeout != 0)
    return futex if native_locks.is_wait(futex) else None
