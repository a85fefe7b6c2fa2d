"""What each thread and task waits for, by name, and who holds it where that is certain."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import islice

from cutaway.dump import native_locks
from cutaway.dump.library import library
from cutaway.dump.reading import ProcessReader
from cutaway.dump.result import State, Wait
from cutaway.dump.sighting import Futex, PythonWait, Sighting
from cutaway.dump.stacks import Stacks
from cutaway.methods.contention.resource_names import Resource, ResourceNamer
from cutaway.model.profile import Kind, Role
from cutaway.spool.facts import NativeResource, PythonResource
from cutaway.spool.records import Primitive
from cutaway.symbols.python_code import decode_lines, instructions

_FRAMES_OF_GLIBC = 8
_OF_FUTURE = re.compile(r"concurrent\.futures\._base\.Future\.(result|exception)")
_OF_STATIC_GLIBC = re.compile(r"_*(pthread_|lll_|futex|(internal_)?syscall_cancel)")


@dataclass
class Waiting:
    wait: Wait
    holder: Sighting | None


class Waits:
    def __init__(self, stacks: Stacks, readers: list[ProcessReader]) -> None:
        self._stacks, self._namer = stacks, ResourceNamer(stacks.known, stacks.rows)
        self._readers = readers
        self._innermost = cache(self._innermost_native)
        self.of: dict[Sighting, Waiting] = {}
        for reader in readers:
            self._reader, everyone = reader, reader.threads + reader.tasks
            self._by_tid = {each.inner_tid: each for each in reader.threads}
            self._by_handle = {each.handle: each for each in reader.threads if each.handle}
            self._inside = defaultdict[int, list[Sighting]](list)
            for each in everyone:
                for lock in each.entered:
                    self._inside[lock].append(each)
            self._gil_holders = [each for each in reader.threads if each.holds_gil]
            self.of |= {each: found for each in everyone if (found := self._waiting(each))}

    def _waiting(self, seen: Sighting) -> Waiting | None:
        row = self._stacks.row_of[seen.stack]
        if seen.state == State.GIL:
            holders = [each for each in self._gil_holders if each is not seen]
            holder = holders[0] if len(holders) == 1 else None
            return self._found(seen, self._namer.by_use(Primitive.GIL, row), holder)
        if seen.python_wait:
            return self._in_python(seen, seen.python_wait, row)
        return self._in_native(seen, seen.futex, row) if seen.futex else None

    def _in_python(self, seen: Sighting, wait: PythonWait, row: int) -> Waiting:
        key = id(seen)
        if wait.named:
            fact = PythonResource(0, key, wait.named.place, wait.named.name)
            self._stacks.known.by(PythonResource, "resource")[key] = fact
        resource = self._namer.name(key, wait.primitive, row)
        if wait.primitive == Primitive.JOIN:
            return self._found(seen, resource, self._by_tid.get(wait.joined_tid))
        if wait.primitive == Primitive.PYTHON_CONDITION and self._awaits_future(row):
            return self._found(seen, resource._replace(kind="future"), None)
        if wait.is_reentrant:
            holder = self._by_handle.get(seen.owner)
            # A thread of a native library has a handle here only while it is in Python.
            has_owner = bool(seen.owner) and len(self._by_handle) == len(self._by_tid)
            return self._found(seen, resource, holder, has_owner)
        inside = self._inside.get(wait.lock, [])
        holder = inside[0] if len(inside) == 1 else None
        # To acquire a lock again, and have another thread release it, is a way to park.
        is_parking = holder is seen and not self._enters_with(row)
        return self._found(seen, resource, None if is_parking else holder)

    def _awaits_future(self, row: int) -> bool:
        places = self._stacks.rows.places(row)
        in_python = (each.function for each in places if each.function["kind"] == Kind.PYTHON)
        return any(_OF_FUTURE.fullmatch(function["name"]) for function in islice(in_python, 2))

    def _enters_with(self, row: int) -> bool:
        places = self._stacks.rows.places(row)
        place = next(each for each in places if each.function["kind"] == Kind.PYTHON)
        function = place.function
        minor = function["python_minor"]
        ends = decode_lines(function["line_table"], function["first_line"], minor).ends
        listing = instructions(function["bytecode"], minor, ends)
        *_, previous, current = "", "", *(name for at, name, _ in listing if at <= place.address)
        return (
            current in ("SETUP_WITH", "BEFORE_WITH")
            or previous == "LOAD_SPECIAL"
            or function["name"].endswith(("__enter__", "__aenter__"))
        )

    def _innermost_native(self, row: int) -> tuple[list[str], bool]:
        """The names of the frames that may be glibc's, and whether the interpreter called those."""
        names: list[str] = []
        for place in islice(self._stacks.rows.places(row), _FRAMES_OF_GLIBC):
            name, role = place.function["name"], place.function["role"]
            is_of_library = role == Role.LIBRARY and place.function["kind"] == Kind.NATIVE
            if not (is_of_library or _OF_STATIC_GLIBC.match(name)):
                return names, role == Role.INTERPRETER
            names.append(name)
        return names, False

    def _in_native(self, seen: Sighting, futex: Futex, row: int) -> Waiting | None:
        names, is_of_interpreter = self._innermost(row)
        primitive = native_locks.primitive_of(futex, names, seen.owner)
        if primitive in (None, Primitive.SEMAPHORE) and is_of_interpreter:
            return self._found(seen, self._namer.by_use(Primitive.INTERPRETER, row), None)
        if primitive is None:
            return None
        is_rwlock = primitive == Primitive.RWLOCK
        start = native_locks.rwlock_start(futex) if is_rwlock else futex.address
        resource = self._namer.name(self._variable(seen, start, primitive), primitive, row)
        owner = seen.rwlock_owner if is_rwlock else seen.owner * (primitive == Primitive.MUTEX)
        if owner and native_locks.is_shared(futex):
            return self._found(seen, resource, self._anywhere(owner))
        return self._found(seen, resource, self._by_tid.get(owner), has_owner=bool(owner))

    def _anywhere(self, tid: int) -> Sighting | None:
        """In several PID namespaces, the number could mean any of several threads."""
        threads = [each for reader in self._readers for each in reader.threads]
        found = [each for each in threads if each.inner_tid == tid]
        return found[0] if len(found) == 1 else None

    def _variable(self, seen: Sighting, address: int, primitive: Primitive) -> int:
        """Tells the namer of the global that a lock lies in, under the key that is returned."""
        key = id(seen)
        found = library().cutaway_dump_variable(self._reader.objects.process, address)
        fact = NativeResource(0, key, found.module, found.address)
        if primitive == Primitive.CONDITION:  # Where in it the futex lies differs by version.
            variable = self._stacks.rows.names.native.variable_at(found.module, found.address)
            if not variable or variable[1] >= native_locks.CONDITION_BYTES:
                return key
            fact = fact._replace(address=found.address - variable[1])
        self._stacks.known.by(NativeResource, "resource")[key] = fact
        return key

    def _found(
        self, seen: Sighting, resource: Resource, holder: Sighting | None, has_owner: bool = False
    ) -> Waiting:
        """With `has_owner`, the lock names a thread which would be known if it were alive."""
        is_certain = seen.is_steady and not self._reader.has_new_threads
        wait = Wait(
            resource.name,
            resource.kind,
            holder.who if holder else None,
            is_abandoned=has_owner and is_certain and not holder,
            has_timeout=bool(seen.futex and seen.futex.has_timeout),
        )
        return Waiting(wait, holder)


def deadlocks(waits: dict[Sighting, Waiting]) -> list[list[Sighting]]:
    """Cycles of threads that were all in their waits at one moment, with no time-out to end one."""
    holder_of = {
        seen: waiting.holder
        for seen, waiting in waits.items()
        if seen.is_steady and waiting.holder and not waiting.wait.has_timeout
    }
    cycles = []
    while holder_of:
        path: dict[Sighting, int] = {}
        seen = next(iter(holder_of))
        while seen in holder_of:
            path[seen] = len(path)
            seen = holder_of.pop(seen)
        if seen in path:
            cycles.append(list(path)[path[seen] :])
    return cycles
