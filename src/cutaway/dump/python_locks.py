"""The Python locks that a thread or task waits for, and those that it is sure to hold."""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile

from cutaway.dump.objects import WORD, LiveFrame, Objects
from cutaway.dump.sighting import Futex, GlobalName, PythonWait
from cutaway.dump.with_blocks import WithBlocks
from cutaway.spool.records import Primitive

_PLAIN, _REENTRANT = "_thread.lock", "_thread.RLock"
_C_STACK_WORDS, _FRAME_WORDS, _LARGEST_PARKING_DISTANCE = 160, 64, 4096
_OWNER_WORD, _COUNT_WORD = 1, 2


class PythonLocks:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._blocks = objects, WithBlocks(objects)
        self._globals = cache(
            lambda globals_: {value: key for key, value in [*objects.dict_items(globals_)][::-1]}
        )
        main = objects.attributes(objects.module("__main__")) if objects.minor else ()
        self._main_globals = {value: key for key, value in main}
        self._known_locks: dict[int, int] = {}

    def entered_in(self, frames: list[LiveFrame]) -> set[int]:
        entered = set()
        for index, frame in enumerate(frames):
            locks = set(filter(None, map(self._lock_behind, self._blocks.entered_by(frame))))
            if locks and not any(map(self._blocks.may_release, self._own(frames[: index + 1]))):
                entered |= locks
        # Condition.wait has let go of its lock.
        for frame in frames if entered else []:
            if frame.is_of_lock and self._is_waiting_on_condition(frame):
                entered.discard(self._lock_behind(self._objects.local(frame, "self")))
        return entered

    @staticmethod
    def _own(frames: list[LiveFrame]) -> Iterator[LiveFrame]:
        return (frame for frame in frames if not frame.is_of_lock)

    def _is_waiting_on_condition(self, frame: LiveFrame) -> bool:
        return bool(self._objects.local(frame, "waiter") or self._objects.local(frame, "fut"))

    def _lock_behind(self, manager: int) -> int:
        objects = self._objects
        if objects.built_in_type(manager) == _PLAIN:
            return manager
        name = objects.type_name(manager)
        if name not in ("Lock", "Condition") or not objects.attribute(manager, "_waiters"):
            return 0
        return manager if name == "Lock" else objects.attribute(manager, "_lock")

    def wait_of_thread(self, frames: list[LiveFrame], futex: Futex, sp: int) -> PythonWait | None:
        objects, innermost = self._objects, frames[0]
        lock = self._lock_at(futex.address, innermost, sp)
        helpers = list(takewhile(lambda frame: frame.is_of_lock, frames))
        if helpers and lock and lock == objects.local(innermost, "waiter"):
            # A thread's first frames belong to it, and lead to its target.
            owners = [objects.local(frame, "self") for frame in helpers]
            outermost = next(filter(None, owners[::-1]), 0)
            return PythonWait(Primitive.PYTHON_CONDITION, named=self._name(frames, outermost))
        thread = objects.local(innermost, "self") if helpers else 0
        if tid := objects.integer(objects.attribute(thread, "_native_id")):
            is_join = (
                lock == objects.attribute(thread, "_tstate_lock")
                if objects.minor < 13
                else bool(objects.local(innermost, "timeout"))
            )
            if is_join:
                return PythonWait(Primitive.JOIN, joined_tid=tid, named=self._name(frames, thread))
        if not lock:
            return None
        named = self._name(frames, lock) or self._name(frames, thread)
        return PythonWait(
            Primitive.PYTHON_LOCK, lock, objects.built_in_type(lock) == _REENTRANT, named=named
        )

    def wait_of_task(self, frames: list[LiveFrame]) -> PythonWait | None:
        helpers = list(takewhile(lambda frame: frame.is_of_lock, frames))
        awaited = self._objects.local(helpers[-1], "self") if helpers else 0
        name, named = self._objects.type_name(awaited), self._name(frames, awaited)
        if name == "Lock":
            return PythonWait(Primitive.TASK_LOCK, awaited, named=named)
        return PythonWait(Primitive.TASK_SEMAPHORE, named=named) if "Semaphore" in name else None

    def owner_of(self, reentrant: int) -> int:
        """A thread's handle, or 0. From 3.14, the count leaves out the first acquisition."""
        is_taken = self._objects.minor >= 14 or self._objects.body(reentrant, _COUNT_WORD)
        return self._objects.body(reentrant, _OWNER_WORD) if is_taken else 0

    def _is_lock(self, address: int) -> bool:
        return self._objects.built_in_type(address) in (_PLAIN, _REENTRANT)

    def _lock_at(self, futex: int, innermost: LiveFrame, sp: int) -> int:
        objects = self._objects
        if objects.minor >= 13 and 0 < futex - sp < _LARGEST_PARKING_DISTANCE:
            # A parked thread sleeps on its own stack, right after the address of the PyMutex.
            lock = objects.number(futex - WORD) - objects.layout("object_length")
            return lock if self._is_lock(lock) else 0
        # Otherwise the lock points at its semaphore, and is itself somewhere near the call.
        for value in self._values_near(futex, innermost, sp):
            if objects.body(value, 0) == futex and self._is_lock(value):
                self._known_locks[futex] = value
                return value
        return 0

    def _values_near(self, futex: int, innermost: LiveFrame, sp: int) -> Iterator[int]:
        objects = self._objects
        yield self._known_locks.get(futex, 0)
        slots = innermost.address + objects.layout("frame_locals")
        values = objects.references(sp, _C_STACK_WORDS) + objects.references(slots, _FRAME_WORDS)
        yield from dict.fromkeys(values)
        yield from (objects.body(value, 1) for value in values)  # a bound method's object

    def _name(self, frames: list[LiveFrame], value: int) -> GlobalName | None:
        objects = self._objects
        for frame in self._own(frames) if value else ():
            key = self._globals(objects.member(frame.address, "frame_globals")).get(value)
            if key and (name := objects.text(key)):
                return GlobalName(name, frame.place)
        # A thread whose target is `jobs.get` has no frame of the program's.
        name = objects.text(self._main_globals.get(value, 0))
        return GlobalName(name, frames[0].place) if name else None
