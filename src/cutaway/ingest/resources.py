"""The kind and the name of what a wait was for."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from cutaway.ingest.native_frames import NativeFrames
from cutaway.ingest.python_frames import PythonFrames
from cutaway.ingest.spool_file import Record, Spool, split_frame
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, Profile, ResourceKind
from cutaway.model.sites import is_machinery
from cutaway.model.text import storable
from cutaway.symbols import disassembly, lock_names
from cutaway.symbols.critical_sections import critical_sections
from cutaway.symbols.sources import find_content, split_lines


class Primitive(IntEnum):
    MUTEX = 0
    RWLOCK = 1
    SEMAPHORE = 2
    CONDITION = 3
    JOIN = 4
    GIL = 5
    PYTHON_LOCK = 6
    PYTHON_CONDITION = 7
    INTERPRETER = 8


# The first pattern that fits the library functions under a wait gives its kind.
_JOINS = (r"threading\.(Thread\.(join|_wait_for_tstate_lock)|_shutdown)", ResourceKind.JOIN)
_KINDS = {
    Primitive.MUTEX: [("", ResourceKind.LOCK)],
    Primitive.RWLOCK: [("", ResourceKind.LOCK)],
    Primitive.CONDITION: [("", ResourceKind.CONDITION)],
    Primitive.JOIN: [("", ResourceKind.JOIN)],
    Primitive.GIL: [("", ResourceKind.GIL)],
    Primitive.PYTHON_LOCK: [_JOINS, ("", ResourceKind.LOCK)],
    Primitive.PYTHON_CONDITION: [
        (r"Semaphore\.", ResourceKind.SEMAPHORE),
        (r"\bqueue\.", ResourceKind.QUEUE),
        (r"Event\.", ResourceKind.EVENT),
        ("", ResourceKind.CONDITION),
    ],
    Primitive.INTERPRETER: [
        _JOINS,
        (r"\b_queue|SimpleQueue|(?i:queue\w*\.get\()", ResourceKind.QUEUE),
        (r"Thread\.start", ResourceKind.EVENT),
        ("", ResourceKind.LOCK),
    ],
    Primitive.SEMAPHORE: [
        (r"multiprocessing\.queues\.\w+\.(get|join)|queues\.Queue\.put", ResourceKind.QUEUE),
        (r"synchronize\.Event\.wait", ResourceKind.EVENT),
        (r"synchronize\.Condition\.(wait|notify)", ResourceKind.CONDITION),
        (r"Semaphore\(", ResourceKind.SEMAPHORE),
        (r"multiprocessing|semlock", ResourceKind.LOCK),
        ("", ResourceKind.SEMAPHORE),
    ],
}
_ENTERS_WITH = ("SETUP_WITH", "BEFORE_WITH", "LOAD_SPECIAL 0")


class Resource(NamedTuple):
    name: str
    kind: str
    source: int = NONE
    line: int = NONE


class ResourceNamer:
    def __init__(
        self, spool: Spool, profile: Profile, python: PythonFrames, native: NativeFrames
    ) -> None:
        self._profile, self._python, self._native = profile, python, native
        self._facts = {fact.value: fact for fact in reversed(spool.facts[Record.RESOURCE])}
        self._is_machinery = is_machinery(profile)
        self._file = cache(lambda source: lock_names.PythonFile(self._content(source)))
        self._lines = cache(lambda source: split_lines(self._content(source)))
        self._sections = cache(lambda source: critical_sections(self._content(source)))
        self.by_use = cache(self._name_by_use)

    def _content(self, source: int) -> bytes:
        sources = self._profile.sources
        return (
            source != NONE and find_content(sources.path[source], sources.digest[source])
        ) or b""

    def name(self, key: int, primitive: int, stack: int) -> Resource:
        """A name that the agent found beats one that is read from the waiting line."""
        resource, fact = self.by_use(primitive, stack), self._facts.get(key)
        if fact and fact.flags:
            source = self._python.source_of(split_frame(fact.number(2))[1])
            named = self._file(source).global_named(fact.python_text(0))
            resource = resource._replace(name=storable(named.name))
            return (
                resource._replace(source=source, line=named.made_at) if named.made_at else resource
            )
        if fact and (variable := self._native.variable_at(fact.id, fact.number(0))):
            name, offset = variable
            if not (
                offset and re.match(rf"{re.escape(name.rpartition('::')[2])}\.", resource.name)
            ):
                return resource._replace(name=f"{name}+{offset:#x}" if offset else name)
        return resource

    def is_held_in_section(self, waiter_stack: int, holder_stack: int) -> bool:
        """Whether the waiter is entering a critical section of a lock, and the holder is inside
        another. Each will release the lock itself, so no third thread can be meant to."""
        locks: set[str] = set()
        for source, line in self._python_lines(waiter_stack):
            locks = {section.lock for section in self._sections(source) if line in section.taking}
            # A Condition takes its lock on its caller's behalf.
            if locks or not self._profile.sources.path[source].endswith("/threading.py"):
                break
        return any(
            section.lock in locks and line in section.holding and line not in section.taking
            for source, line in self._python_lines(holder_stack)
            for section in self._sections(source)
        )

    def _python_lines(self, stack: int) -> Iterator[tuple[int, int]]:
        """Sources and lines, innermost first."""
        stacks, frames = self._profile.stacks, self._profile.frames
        while stack != NONE:
            frame, stack = stacks.frame[stack], stacks.parent[stack]
            is_python = self._profile.functions.kind[frames.function[frame]] == Kind.PYTHON
            if is_python and frames.source[frame] != NONE:
                yield int(frames.source[frame]), int(frames.line[frame])

    def _name_by_use(self, primitive: int, stack: int) -> Resource:
        if primitive == Primitive.GIL:
            return Resource("GIL", ResourceKind.GIL.value)
        profile = self._profile
        functions, frames = profile.functions, profile.frames
        evidence = []
        while True:
            frame = int(profile.stacks.frame[stack])
            function, stack = frames.function[frame], profile.stacks.parent[stack]
            module = profile.modules.name[functions.module[function]]
            evidence.append(f"{module} {functions.name[function]}")
            if stack == NONE or not self._is_machinery[function]:
                break
        if not module.startswith("multiprocessing.") and not self._is_machinery[function]:
            evidence.pop()  # The user's own names say nothing of the kind.
        source, line = int(frames.source[frame]), int(frames.line[frame])
        named = None
        if functions.kind[function] == Kind.PYTHON:
            named = self._file(source).used_at(line, self._earlier_withs(frame))
        elif 0 < line <= len(self._lines(source)):
            name = lock_names.in_native_line(self._lines(source)[line - 1])
            named = lock_names.Named(name) if name else None
        noun = "interpreter lock" if primitive == Primitive.INTERPRETER else ""
        text = " ".join(
            [*evidence, f"{named.maker}( {named.name}.{named.method}(" if named else ""]
        )
        kind = next(k for pattern, k in _KINDS[Primitive(primitive)] if re.search(pattern, text))
        if "threading.Thread.start" in text:
            named = lock_names.Named("thread start")
        # Such a lock is inside whatever the line calls, and is not what the line names.
        if not named or (noun and kind == ResourceKind.LOCK):
            noun = noun if noun and kind == ResourceKind.LOCK else kind.value
            named = lock_names.Named(f"{noun} in {functions.name[function]}")
        return Resource(storable(named.name), kind.value, source, named.made_at or line)

    def _earlier_withs(self, frame: int) -> int:
        functions, frames = self._profile.functions, self._profile.frames
        function = frames.function[frame]
        listing = disassembly.of_python(
            functions.bytecode[function],
            functions.line_table[function],
            int(functions.first_line[function]),
            int(functions.python_minor[function]),
        )
        entered = sum(
            text.startswith(_ENTERS_WITH)
            for address, line, text in listing
            if line == frames.line[frame] and address <= frames.address[frame]
        )
        return max(entered - 1, 0)
