"""The kind and the name of what a wait was for."""

import re
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from cutaway.ingest.frame_names import Place
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.stacks import StackRows
from cutaway.methods.contention.futexes import Caller, use_by_names
from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind, Marker, ResourceKind
from cutaway.model.sites import is_machinery
from cutaway.model.text import storable
from cutaway.spool.decoding import owner_of
from cutaway.spool.facts import NativeResource, PythonResource
from cutaway.spool.records import Primitive
from cutaway.symbols import disassembly, lock_names
from cutaway.symbols.critical_sections import critical_sections
from cutaway.symbols.rust import is_built_from_rust
from cutaway.symbols.sources import split_lines

_OPENMP_NAMES = {
    Primitive.OMP_CRITICAL: "omp critical",
    Primitive.OMP_ATOMIC: "omp atomic",
    Primitive.OMP_ORDERED: "omp ordered",
}
_CRITICAL_VARIABLE = re.compile(r"\.gomp_critical_user_(\w*)")
# The first pattern that fits the library functions under a wait gives its kind.
_JOINS = (r"threading\.(Thread\.(join|_wait_for_tstate_lock)|_shutdown)", ResourceKind.JOIN)
_KINDS = {
    Primitive.MUTEX: [("", ResourceKind.LOCK)],
    Primitive.RWLOCK: [("", ResourceKind.LOCK)],
    Primitive.CONDITION: [("", ResourceKind.CONDITION)],
    Primitive.JOIN: [("", ResourceKind.JOIN)],
    Primitive.GIL: [("", ResourceKind.GIL)],
    Primitive.ONCE: [("", ResourceKind.LOCK)],
    **{primitive: [("", ResourceKind.LOCK)] for primitive in _OPENMP_NAMES},
    Primitive.FUTEX: [("", ResourceKind.FUTEX)],
    Primitive.FUTEX_LOCK: [("", ResourceKind.LOCK)],
    Primitive.FUTEX_SEMAPHORE: [("", ResourceKind.SEMAPHORE)],
    Primitive.FUTEX_CONDITION: [("", ResourceKind.CONDITION)],
    Primitive.FUTEX_EVENT: [("", ResourceKind.EVENT)],
    Primitive.EMPTY_SEMAPHORE: [("", ResourceKind.EVENT)],
    Primitive.FUTEX_JOIN: [("", ResourceKind.JOIN)],
    Primitive.TASK_LOCK: [("", ResourceKind.LOCK)],
    Primitive.TASK_SEMAPHORE: [("", ResourceKind.SEMAPHORE)],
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
_ENTERS_WITH = (
    "SETUP_WITH",
    "BEFORE_WITH",
    "LOAD_SPECIAL 0",
    "BEFORE_ASYNC_WITH",
    "LOAD_SPECIAL 2",
)
_MOST_FRAMES_OF_LOCKING = 24
_PARKING = re.compile(r"ThreadParker|thread::(\w+::)?park\b|thread_parker")
_POOL_OF_WAITERS = re.compile(r"__waiter_pool|_S_for|__waitable_state")
# How a semaphore was made is not known after an attach.
_AWAITS_SIGNAL = re.compile(r"^uv_+(custom_)?sem_wait|^node::inspector::")
_MODULES_OF_SIGNALS = re.compile(r"libjvm\.|(_|lib)?duckdb\b")
_JAVA_MONITOR = re.compile(r"ObjectMonitor::(enter|EnterI|ReenterI)")
_NOWHERE = Place({"name": Marker.CUT, "kind": Kind.MARKER}, Marker.CUT, NONE, NONE, NONE)


class Resource(NamedTuple):
    name: str
    kind: str
    source: int = NONE
    line: int = NONE


class ResourceNamer:
    def __init__(self, known: KnownFacts, stacks: StackRows) -> None:
        self._stacks, self.names = stacks, stacks.names
        self._in_python = known.by(PythonResource, "resource")
        self._in_native = known.by(NativeResource, "resource")
        self._file = cache(lambda source: lock_names.PythonFile(self._content(source)))
        self._lines = cache(lambda source: split_lines(self._content(source)))
        self._sections = cache(lambda source: critical_sections(self._content(source)))
        self._is_rust = cache(is_built_from_rust)
        self.by_use = cache(self._name_by_use)
        self.caller_of_futex = cache(self._caller_of_futex)

    def forget_stacks(self) -> None:
        self.by_use.cache_clear()
        self.caller_of_futex.cache_clear()

    def _caller_of_futex(self, stack: int, may_be_rust: bool) -> Caller:
        places = list(islice(self._stacks.places(stack), _MOST_FRAMES_OF_LOCKING)) or [_NOWHERE]
        use, innermost = use_by_names(places), places[0]
        names = " ".join(place.function["name"] for place in places)
        module = innermost.function.get("module", NONE)
        path = self.names.code.modules.rows[module]["path"] if module != NONE else None
        return Caller(
            use,
            is_rust=may_be_rust and use == Primitive.FUTEX and bool(path and self._is_rust(path)),
            is_openmp=innermost.module.startswith("libgomp"),
            sleeps_on_own_word=use == Primitive.FUTEX_LOCK and bool(_PARKING.search(names)),
        )

    def site_key(self, primitive: int, stack: int) -> int:
        """The same for all stacks whose waiting lines give the same name and place."""
        digest = blake2b(repr(self.by_use(primitive, stack)).encode(), digest_size=7).digest()
        return int.from_bytes(digest)

    def _content(self, source: int) -> bytes:
        return (source != NONE and self.names.sources.content(source)) or b""

    def name(self, key: int, primitive: int, stack: int) -> Resource:
        """A name that the agent found beats one that is read from the waiting line."""
        resource = self.by_use(primitive, stack)
        if in_python := self._in_python.get(key):
            source = self.names.python.source_of(owner_of(in_python.frame))
            named = self._file(source).global_named(in_python.name)
            resource = resource._replace(name=storable(named.name))
            return (
                resource._replace(source=source, line=named.made_at) if named.made_at else resource
            )
        fact = self._in_native.get(key)
        if fact and (variable := self.names.native.variable_at(fact.module, fact.address)):
            name, offset = variable
            if name == "_PyRuntime":  # Any line may come to wait there, whatever lock it names.
                return Resource("interpreter lock", resource.kind)
            if section := _CRITICAL_VARIABLE.match(name):
                return resource._replace(name=f"omp critical({section[1]})".removesuffix("()"))
            if resource.name == name.rpartition("::")[2]:
                offset = 0  # The futex is somewhere inside what the line names.
            if not _POOL_OF_WAITERS.search(name) and not (
                offset and re.match(rf"{re.escape(name.rpartition('::')[2])}\.", resource.name)
            ):
                return resource._replace(name=f"{name}+{offset:#x}" if offset else name)
        return resource

    def is_held_in_section(self, waiter_stack: int, holder_stack: int) -> bool:
        """Whether the waiter is entering a critical section of a lock, and the holder is inside
        another. Each will release the lock itself, so no third thread can be meant to."""
        locks: set[str] = set()
        for place in self._python_places(waiter_stack):
            locks = {
                each.lock for each in self._sections(place.source) if place.line in each.taking
            }
            # A Condition takes its lock on its caller's behalf.
            if locks or place.module != "threading":
                break
        return any(
            each.lock in locks and place.line in each.holding and place.line not in each.taking
            for place in self._python_places(holder_stack)
            for each in self._sections(place.source)
        )

    def _python_places(self, stack: int) -> Iterator[Place]:
        for place in self._stacks.places(stack):
            if place.function["kind"] == Kind.PYTHON and place.source != NONE:
                yield place

    def _of_runtime(self, primitive: int, stack: int, site: Place) -> Resource | None:
        """The JVM, Node and DuckDB use the C library's primitives for unusual ends."""
        is_jvm, function = site.module.startswith("libjvm."), site.function["name"]
        is_signal = _MODULES_OF_SIGNALS.match(site.module) or _AWAITS_SIGNAL.search(function)
        if primitive == Primitive.SEMAPHORE and is_signal:
            return Resource(f"event in {function}", ResourceKind.EVENT.value)
        if primitive == Primitive.CONDITION and is_jvm:
            places = islice(self._stacks.places(stack), _MOST_FRAMES_OF_LOCKING)
            if any(_JAVA_MONITOR.match(each.function["name"]) for each in places):
                return Resource("synchronized", ResourceKind.LOCK.value)
        return None

    def _name_by_use(self, primitive: int, stack: int) -> Resource:
        if primitive == Primitive.GIL:
            return Resource("GIL", ResourceKind.GIL.value)
        evidence, place = [], _NOWHERE
        for place in self._stacks.places(stack):
            function = place.function
            is_users = not is_machinery(function["name"], place.module, function["role"])
            # The user's own names say nothing of the kind.
            if not is_users or place.module.startswith("multiprocessing."):
                evidence.append(f"{place.module} {function['name']}")
            if is_users:
                break
        if place.module.startswith("libc."):  # Where the thread began says nothing.
            places = self._stacks.places(stack)
            place = next((each for each in places if not each.module.startswith("libc.")), place)
        if of_runtime := self._of_runtime(primitive, stack, place):
            return of_runtime
        # The agent cannot tell whose a semaphore is that was made before it came.
        if primitive == Primitive.SEMAPHORE and "PyThread_acquire_lock" in " ".join(evidence):
            primitive = Primitive.INTERPRETER
        source, line, named = place.source, place.line, None
        if place.function["kind"] == Kind.PYTHON:
            named = self._file(source).used_at(line, _earlier_withs(place))
        elif 0 < line <= len(self._lines(source)):
            name = lock_names.in_native_line(self._lines(source)[line - 1])
            named = lock_names.Named(name) if name else None
        if primitive in _OPENMP_NAMES:
            named = lock_names.Named(_OPENMP_NAMES[Primitive(primitive)])
        elif primitive == Primitive.FUTEX_EVENT and re.search(r"gomp[-._]", " ".join(evidence)):
            named = lock_names.Named("omp barrier")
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
            named = lock_names.Named(f"{noun} in {place.function['name']}")
        return Resource(storable(named.name), kind.value, source, named.made_at or line)


def _earlier_withs(place: Place) -> int:
    function = place.function
    listing = disassembly.of_python(
        function["bytecode"],
        function["line_table"],
        function["first_line"],
        function["python_minor"],
    )
    entered = sum(
        text.startswith(_ENTERS_WITH)
        for address, line, text in listing
        if line == place.line and address <= place.address
    )
    return max(entered - 1, 0)
