"""Reads the threads and tasks of one process. What moved while it was read is read again."""

import ctypes
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from cutaway.dump import native_locks
from cutaway.dump.library import library
from cutaway.dump.objects import LiveFrame, Objects, live_frames
from cutaway.dump.python_locks import PythonLocks
from cutaway.dump.result import State, Who
from cutaway.dump.sighting import Futex, PythonWait, Sighting
from cutaway.dump.tasks import asyncio_tasks, greenlets, trio_tasks
from cutaway.dump.variables import variables_of
from cutaway.model.living import Stat, stat_of, threads_of
from cutaway.model.processor import SYSTEM_CALLS
from cutaway.model.text import decode
from cutaway.spool.dumping import Stack, StopOutcome
from cutaway.spool.records import Primitive

_ATTEMPTS, _ATTEMPTS_FOR_TASK, _ATTEMPTS_FOR_GIL = 20, 3, 3
_TIME_TO_SETTLE, _PATIENCE = 0.001, 0.4
_NAME_OF_CALL = {number: name for name, number in SYSTEM_CALLS.items()}
_WORD_32 = 1 << 32
_WITHOUT_STACK = {
    StopOutcome.NOT_RUNNING: "no stack: it moved each time that it was read",
    StopOutcome.REFUSED: "no stack: that takes ptrace, which is denied or in use by a debugger",
    StopOutcome.TOO_SLOW: "no stack: it stays in the kernel, or gets no processor",
}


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
        self._bystanders: list[int] = []
        self.threads: list[Sighting] = []
        self.tasks: list[Sighting] = []
        self.has_new_threads = False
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

    def _living_stat(self, tid: int) -> Stat | None:
        with suppress(OSError):
            return None if (stat := stat_of(self.objects.pid, tid)).has_ended else stat
        return None

    def _look(self, tid: int) -> _Look:
        return _Look(self._file(tid, "schedstat"), self._file(tid, "syscall"))

    def _has_stood_still(self, tid: int, look: _Look) -> bool:
        """In the opposite order, so that the two counts enclose all that was read."""
        return (
            self._file(tid, "syscall") == look.call
            and self._file(tid, "schedstat") == look.schedule
        )

    def read_threads(self) -> None:
        """Those that run come first, so that the rest are read before the GIL changes hands."""
        calls = {tid: self._file(tid, "syscall") for tid in threads_of(self.objects.pid)}
        running = [tid for tid, call in calls.items() if _Look(b"", call).is_running]
        self._bystanders = [
            tid
            for tid, call in calls.items()
            if tid in running or self._c.cutaway_dump_is_fragile(int(call.split()[0]))
        ]
        found = {tid: self._read_thread(tid) for tid in dict.fromkeys([*running, *calls])}
        for _ in range(_ATTEMPTS_FOR_GIL):
            contenders = _unsettled_contenders([each for each in found.values() if each])
            found |= {each.who.id: self._read_thread(each.who.id) for each in contenders}
        self.threads = list(filter(None, map(found.get, calls)))

    def _read_thread(self, tid: int) -> Sighting | None:
        outcome, deadline = StopOutcome.NOT_RUNNING, time.monotonic() + _PATIENCE
        for attempt in range(_ATTEMPTS):
            if not (stat := self._living_stat(tid)):
                return None
            known = self._c.cutaway_dump_thread(self.objects.process, tid)
            who = Who("thread", tid, decode(stat.name), self.objects.pid)
            blank = Sighting(who, State.RUNNING, inner_tid=known.inner_tid, handle=known.handle)
            look = self._looks[tid] = self._look(tid)
            if not look.is_running:
                seen = self._read_blocked(replace(blank), look, stat.is_stopped)
                if self._has_stood_still(tid, look):
                    return seen
                continue
            if outcome != StopOutcome.REFUSED and (not attempt or time.monotonic() < deadline):
                outcome = self._read_running(seen := replace(blank))
            if outcome == StopOutcome.MADE:
                return seen
            if outcome != StopOutcome.NOT_RUNNING:
                time.sleep(_TIME_TO_SETTLE)  # It may yet block.
        holds_gil = self._c.cutaway_dump_holds_gil(tid)
        return replace(blank, note=_WITHOUT_STACK[outcome], holds_gil=holds_gil)

    def _read_running(self, seen: Sighting) -> StopOutcome:
        others = [tid for tid in self._bystanders if tid != seen.who.id]
        named = (ctypes.c_int * len(others))(*others)
        stop = self._c.cutaway_dump_stop(seen.who.id, named, len(others))
        if stop.outcome != StopOutcome.MADE:
            return StopOutcome(stop.outcome)
        try:
            self._read_stack(seen, stop.stack)
        finally:
            was_in_force = self._c.cutaway_dump_release()
        if stop.waits_for_gil and not seen.holds_gil:
            seen.state = State.GIL
        return StopOutcome.MADE if was_in_force else StopOutcome.TOO_SLOW

    def _read_blocked(self, seen: Sighting, look: _Look, is_stopped: bool) -> Sighting:
        call, *_, sp, pc = (int(word, 0) for word in look.call.split())
        seen.system_call = _NAME_OF_CALL.get(call)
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
            wait = seen.python_wait
            if seen.state == State.GIL:
                seen.is_steady = self._still_waits_for_gil(seen.who.id)
            elif seen.futex and not (wait and wait.primitive == Primitive.PYTHON_CONDITION):
                seen.is_steady = self._owners(seen) == (seen.owner, seen.rwlock_owner)

    def confirm(self) -> None:
        known = {seen.who.id for seen in self.threads}
        self.has_new_threads = not known.issuperset(threads_of(self.objects.pid))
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
            self.tasks += self._read_task(self._c.cutaway_dump_coroutine, coroutine, name or "task")
        found_greenlets, is_whole = greenlets(self.objects)
        for each in found_greenlets:
            name = self.objects.type_name(each).rpartition(".")[2]
            self.tasks += self._read_task(self._c.cutaway_dump_greenlet, each, name)
        if not is_whole:
            self.notes.append("suspended greenlets may be missing")

    def _read_task(
        self, walk: Callable[[int, int], Stack], task: int, name: str
    ) -> Iterator[Sighting]:
        """Nothing for one that has ended, or that runs and so is on its thread's stack."""
        who = Who("task", len(self.tasks) + 1, name, self.objects.pid)
        for _ in range(_ATTEMPTS_FOR_TASK):
            if not (stack := walk(self.objects.process, task)).python_count:
                return
            frames = self._read_stack(seen := Sighting(who, State.AWAIT), stack)
            seen.python_wait = self._locks.wait_of_task(frames)
            if walk(self.objects.process, task).id == seen.stack:
                yield seen
                return
        yield Sighting(who, State.RUNNING, note=_WITHOUT_STACK[StopOutcome.NOT_RUNNING])


def _unsettled_contenders(threads: list[Sighting]) -> list[Sighting]:
    """Those to read again if the GIL changed hands meanwhile, the likeliest holders first."""
    contenders = [
        each
        for each in threads
        if each.stack and (each.holds_gil or each.state in (State.RUNNING, State.GIL))
    ]
    holder_count = sum(each.holds_gil for each in threads)
    is_wanted = any(each.state == State.GIL for each in contenders)
    is_settled = holder_count == 1 or not (holder_count or is_wanted)
    return [] if is_settled else sorted(contenders, key=lambda each: each.state == State.GIL)


def _futex_in(look: _Look) -> Futex | None:
    call, *arguments = (int(word, 0) for word in look.call.split())
    if call != SYSTEM_CALLS["futex"]:
        return None
    address, operation, expected, timeout, *_ = arguments
    futex = Futex(address, operation % _WORD_32, expected % _WORD_32, timeout != 0)
    return futex if native_locks.is_wait(futex) else None
