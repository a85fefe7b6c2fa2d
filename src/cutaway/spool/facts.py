"""What comes seldom, and may have text: processes, threads, code and names.

A fact is a `FactRecord`, whose data holds the fields after `timestamp` in their order. A number is
8 bytes. `bytes` is a 32-bit length and that many bytes. `str` is a Python string: the width of a
character as a number, and the characters as `bytes`. A list comes last, and runs to the data's end.
"""

import ctypes
from ctypes import c_int64, c_uint8, c_uint32, c_uint64
from enum import IntEnum
from typing import NamedTuple


class FactRecord(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("timestamp", c_int64),
        ("data_offset", c_uint32),  # in the extent
        ("data_size", c_uint32),
        ("padding", c_uint64),
    )


class ModuleRole(IntEnum):
    LIBRARY = 0
    INTERPRETER = 1
    AGENT = 2


class PauseScope(IntEnum):
    RECORDING = 0
    PROCESS = 1
    THREAD = 2


class NoticeKind(IntEnum):
    NO_TIMER = 1
    SECCOMP = 2
    TOO_MANY_TASKS = 3
    NO_MONITORING = 4
    NO_STOPS = 5
    NO_READING = 6
    SAMPLES_LOST = 7
    NO_COUNTER = 8
    TOO_DEEP = 9
    THROTTLED = 10
    SANITIZED_LOCKS = 11
    OWN_MALLOC = 12
    FREE_LISTS = 13
    NO_RESIDENCE = 14
    OLD_WAITS = 15
    STOPS_REFUSED = 16
    NO_SAMPLED_WAITS = 17
    GO_LOCKS = 18
    WIDE_ADDRESSES = 24
    COUNTER_TAKEN = 25
    SKID = 26


class PatchOutcome(IntEnum):
    DONE = 0
    NOT_ASKED = 1
    """Nothing is recorded of such a library."""
    PASSED_BY = 2
    """A program that is taken to be on the way to the user's."""
    REFUSED = 3
    NO_PLAN = 4
    DENIED = 5
    SHADOW_STACK = 6
    NO_SITES = 7
    CALLS_LOST = 8


class Process(NamedTuple):
    timestamp: int
    id: int
    pid: int
    exec_id: int
    """Of the Exec that began it, or 0 after a fork."""
    forked_from: int
    arguments: list[bytes]


class ProcessEnd(NamedTuple):
    timestamp: int
    process: int
    cpu_time: int


class Killed(NamedTuple):
    """A parent saw its child die of a signal."""

    timestamp: int
    pid: int


class Title(NamedTuple):
    timestamp: int
    process: int
    title: bytes


class AddressSpace(NamedTuple):
    """How the sampler outside finds a process's files."""

    timestamp: int
    process: int
    inner_pid: int
    root: bytes


class Exec(NamedTuple):
    """An attempt, so that a program that is never heard from can be reported."""

    timestamp: int
    id: int
    process: int
    verdict: int
    cpu_time: int
    """The thread's so far, if the program takes the process's place."""
    path: bytes


class ExecFailed(NamedTuple):
    timestamp: int
    exec_id: int


class Thread(NamedTuple):
    timestamp: int
    id: int
    process: int
    tid: int
    cpu_time: int
    was_running: int
    """Before the recording began."""


class ThreadEnd(NamedTuple):
    timestamp: int
    thread: int


class KernelThreadName(NamedTuple):
    timestamp: int
    thread: int
    name: bytes


class PythonThreadName(NamedTuple):
    timestamp: int
    thread: int
    name: str


class Interpreter(NamedTuple):
    timestamp: int
    process: int
    minor: int
    is_known: int


class Module(NamedTuple):
    """Processes give one id to the same module, code, built-in or type, and only the first tells
    of it. Several may do so at once, alike."""

    timestamp: int
    id: int
    role: int
    modified_at: int
    """Nanoseconds since 1970."""
    path: bytes
    build_id: bytes
    handle: bytes
    """From the sampler outside: a path that reaches a deleted file, or one in a container."""


class Code(NamedTuple):
    timestamp: int
    id: int
    minor: int
    first_line: int
    name: str
    file: str
    line_table: bytes
    bytecode: bytes


class Builtin(NamedTuple):
    timestamp: int
    id: int
    module: bytes
    name: bytes


class ObjectType(NamedTuple):
    timestamp: int
    id: int
    name: bytes


class GeneratedMethod(NamedTuple):
    """Code with no file turned out to be a method of a class."""

    timestamp: int
    code: int
    owner: str
    name: str
    module: str
    file: str


class NotebookCell(NamedTuple):
    timestamp: int
    code: int
    number: int


class GeneratedText(NamedTuple):
    timestamp: int
    code: int
    digest: int


class GeneratedLines(NamedTuple):
    """Some of the text that linecache has."""

    timestamp: int
    digest: int
    first_index: int
    lines: list[str]


class NativeResource(NamedTuple):
    """A lock lies in a module's data."""

    timestamp: int
    resource: int
    module: int
    address: int


class PythonResource(NamedTuple):
    """A lock is a global of a frame's module."""

    timestamp: int
    resource: int
    frame: int
    name: str


class Patching(NamedTuple):
    """What became of a binary whose functions were to be patched."""

    timestamp: int
    outcome: int
    patched_count: int
    unsafe_count: int
    tid: int
    asked_at: int
    waited: int
    """Which thread asked for the plan, when, and how long that took."""
    path: bytes
    note: bytes


class Census(NamedTuple):
    """What a process had in RAM, without the agent's part."""

    timestamp: int
    process: int
    is_at_end: int
    resident_bytes: int
    heap_bytes: int
    """On pages that have had recorded blocks."""
    block_bytes: int
    """In live blocks, which mappings are not."""
    block_count: int


class MappedPages(NamedTuple):
    """Part of the Census that has its timestamp: of the mappings that a stack made."""

    timestamp: int
    process: int
    stack: int
    allocator: int
    resident_bytes: int


class Notice(NamedTuple):
    timestamp: int
    kind: int
    process: int
    lost_count: int


class CompiledFunction(NamedTuple):
    """One that LLVM has compiled into memory."""

    timestamp: int
    start: int
    """As a frame, which tells the process too."""
    size: int
    symbol: bytes
    lifted_from: bytes
    """If numba made it of a loop or an expression: the symbol of the function that has that."""
    module_parts: int
    """How many parts of that name are its Python module's."""
    file: str


class Mark(NamedTuple):
    timestamp: int
    context: int
    name: bytes


class Pause(NamedTuple):
    timestamp: int
    scope: int
    owner: int
    """The id of the process or thread."""
    is_on: int


class SpanTitle(NamedTuple):
    """The name that the program gave to a block."""

    timestamp: int
    id: int
    code: int
    """That which has the block."""
    title: bytes


class Label(NamedTuple):
    """It stands for a set of labels: this one, and those of `outer` that have other keys."""

    timestamp: int
    id: int
    outer: int
    key: bytes
    value: bytes


class GraphPiece(NamedTuple):
    """Some of the bytes of one of a HeapGraph's arrays."""

    timestamp: int
    graph: int
    array: int
    offset: int
    content: bytes


class HeapGraph(NamedTuple):
    """What refers to what in a process, as spool/graph.py lays it out. It follows its pieces."""

    timestamp: int
    id: int
    process: int
    began_at: int
    outcome: int
    size: int
    """Of all its pieces."""
    main_file: str


FIRST_FACT_TYPE = 64
FACTS: dict[int, type] = dict(
    enumerate(
        (
            *(Process, ProcessEnd, Killed, Title, AddressSpace, Exec, ExecFailed),
            *(Thread, ThreadEnd, KernelThreadName, PythonThreadName, Interpreter),
            *(Module, Code, Builtin, ObjectType),
            *(GeneratedMethod, NotebookCell, GeneratedText, GeneratedLines),
            *(Census, MappedPages),
            *(NativeResource, PythonResource, Notice, Mark, Pause, SpanTitle, Label),
            *(GraphPiece, HeapGraph),
            CompiledFunction,
            Patching,
        ),
        start=FIRST_FACT_TYPE,
    )
)
"""By their record's `type`."""
