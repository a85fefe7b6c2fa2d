"""What comes in millions, and so is read as arrays: records of one size, and blocks of counters.

Times are nanoseconds on the monotonic clock unless they are said to be ticks. An event names its
`context`. A thread's id is also that of the context in which it does its own work, and a `Context`
tells of any other. The sampler outside does not know the agent's threads, and names a `tid`.
"""

import ctypes
from ctypes import c_double, c_int16, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum, IntFlag

RECORD_BYTES = 32
ID_LIMIT = 1 << 28
FIRST_PASSING_ID = 1 << 29
"""In a recording without end, contexts take ids from here up, which come round again."""
REMEMBERED_CONTEXTS = 128
"""There, a thread tells of a context again if it has told of so many others since."""
FRAME_KIND_SHIFT, FRAME_ID_SHIFT = 62, 34
WHOLE_FUNCTION = (1 << FRAME_ID_SHIFT) - 1
"""The offset of a frame that stands for a whole Python function."""
SPACE_TAG_SHIFT, KERNEL_TAG = 48, (1 << 14) - 1
"""A frame of kind ADDRESS has, above the address, its address space's tag or the kernel's."""
UNKNOWN_OFFSET = (1 << 32) - 1
EXTREME_COUNT = 5
"""Inclusive and exclusive, of elapsed and of application time; and latency."""


class FrameKind(IntEnum):
    """A frame is its kind in the top two bits, then a module or code id, then an offset."""

    ADDRESS = 0
    NATIVE = 1
    PYTHON = 2
    MARKER = 3


class FrameMarker(IntEnum):
    CUT = 1
    PATH_LIMIT = 2
    JIT = 3
    OTHER_THREAD = 4
    OTHER_PROCESS = 5


class SampleFlag(IntFlag):
    SYSTEM = 1
    TICK = 2
    COLLECTING = 4
    HELD_UP = 8
    # What the thread's rate has stepped down to.
    TWO_PERIODS = 16
    FOUR_PERIODS = 32
    SIXTEEN_PERIODS = 64


class ThreadState(IntEnum):
    RUNNING = 0
    RUNNABLE = 1
    GIL = 2
    LOCK = 3
    IO = 4
    SLEEP = 5


class ClockRole(IntEnum):
    PLAIN = 0
    LAST = 1
    STOPS_SAMPLER = 2
    """Until the thread's next reading."""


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
    TASK_LOCK = 9
    TASK_SEMAPHORE = 10
    FUTEX = 11
    """Ingest works out what it is used for, and then calls it one of the next five if it can."""
    FUTEX_LOCK = 12
    FUTEX_SEMAPHORE = 13
    FUTEX_CONDITION = 14
    FUTEX_EVENT = 15
    FUTEX_JOIN = 16
    ONCE = 17
    OMP_CRITICAL = 18
    OMP_ATOMIC = 19
    OMP_ORDERED = 20
    EMPTY_SEMAPHORE = 21
    """It was made without permits, so there is nothing to hold: it brings work, or a signal."""


class FutexWord(IntEnum):
    """A futex's value after a sleep, beside the one that was slept on."""

    UNKNOWN = 0
    NO_HIGHER = 1
    HIGHER = 2


class SpanStep(IntEnum):
    BEGINS = 0
    GETS_FALLBACK = 1
    """A name that serves unless it gets one by the next step."""
    GETS_NAME = 2
    ENDS = 3


class SpanKind(IntEnum):
    REQUEST = 0
    JOB = 1
    TEST = 2
    CALL = 3
    BLOCK = 4


class WaitOutcome(IntEnum):
    ACQUIRED = 0
    TIMED_OUT = 1
    INTERRUPTED = 2
    REFUSED = 3


class Allocator(IntEnum):
    """Stands for the type of a block that is not a Python object."""

    MALLOC = ID_LIMIT
    CALLOC = ID_LIMIT + 1
    REALLOC = ID_LIMIT + 2
    MEMALIGN = ID_LIMIT + 3
    NEW = ID_LIMIT + 4
    MMAP = ID_LIMIT + 5
    PYMEM = ID_LIMIT + 6
    PYOBJECT = ID_LIMIT + 7
    RESERVATION = ID_LIMIT + 8
    """A mapping with MAP_NORESERVE."""
    ATTRIBUTES = ID_LIMIT + 9
    """An instance's values, whatever its class."""


class HeapStep(IntEnum):
    ALLOCATED = 0
    CORRECTED = 1
    """An earlier allocation is taken back, or given again with another type."""
    FREED = 2


class Node(ctypes.Structure):
    """A stack's id is a hash of its frames, so threads and processes agree on it."""

    _fields_ = (
        ("type", c_uint8),
        ("offset_in_function", c_uint32),
        ("stack", c_uint64),
        ("parent", c_uint64),
        ("frame", c_uint64),
    )


class Sample(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("flags", c_uint8),  # SampleFlag
        ("cpu", c_int16),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("weight", c_int64),
    )


class OutsideSample(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("event", c_uint8),  # its place in the request
        ("cpu", c_int16),
        ("tid", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("periods", c_int64),
    )


class CounterTimes(ctypes.Structure):
    """Of a hardware event on a processor, since its last such record."""

    _fields_ = (
        ("type", c_uint8),
        ("event", c_uint8),  # its place in the request
        ("cpu", c_int16),
        ("core_kind", c_uint32),
        ("timestamp", c_int64),
        ("wanted", c_int64),  # how long it should have counted
        ("missed", c_int64),  # how much of that it had no counter
    )


class OffCpu(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("state", c_uint8),  # ThreadState
        ("has_context", c_uint8),
        ("who", c_uint32),  # a context, or else a tid
        ("timestamp", c_int64),  # of the stretch's end
        ("stack", c_uint64),  # 0 for wherever the thread was last sampled
        ("length", c_int64),
    )


class LoopTurn(ctypes.Structure):
    """An event loop was seen in a callback, or in a task's step."""

    _fields_ = (
        ("type", c_uint8),
        ("tid", c_uint32),
        ("timestamp", c_int64),
        ("turn", c_int64),  # only tells the turns apart
        ("padding", c_uint64),
    )


class ThreadClock(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("role", c_uint8),  # ClockRole
        ("thread", c_uint32),
        ("timestamp", c_int64),
        ("cpu_time", c_int64),
        ("padding", c_uint64),
    )


class Runnable(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("thread", c_uint32),
        ("timestamp", c_int64),
        ("waited", c_int64),  # for a processor, so far
        ("padding", c_uint64),
    )


class Pace(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("timestamp", c_int64),
        ("duration", c_int64),  # of a fixed piece of work
        ("padding", c_uint64),
    )


class Ticks(ctypes.Structure):
    """Both clocks at one moment, so that ticks can be turned into time."""

    _fields_ = (
        ("type", c_uint8),
        ("timestamp", c_int64),
        ("ticks", c_int64),
        ("padding", c_uint64),
    )


class TableBytes(ctypes.Structure):
    """The size of the agent's table of blocks, which is no part of the program's memory."""

    _fields_ = (
        ("type", c_uint8),
        ("process", c_uint32),
        ("timestamp", c_int64),
        ("bytes", c_int64),
        ("padding", c_uint64),
    )


class ResidentGrowth(ctypes.Structure):
    """A stack brought so many bytes into RAM."""

    _fields_ = (
        ("type", c_uint8),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("bytes", c_int64),
    )


class HeapChange(ctypes.Structure):
    """In a recording without end, these take the place of HeapTotals. A HeapBlock follows at
    once."""

    _fields_ = (
        ("type", c_uint8),
        ("step", c_uint8),  # HeapStep
        ("context", c_uint32),  # in which the block was allocated
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("bytes", c_int64),  # what the live bytes rose by
    )


class HeapBlock(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("timestamp", c_int64),  # as in its HeapChange
        ("birth", c_int64),  # only tells the blocks apart
        ("block_type", c_uint32),
        ("allocations", c_int32),  # what the live blocks rose by
    )


class Wait(ctypes.Structure):
    """A thread goes to sleep on a channel, through which releases wake it. A WaitObject follows
    at once."""

    _fields_ = (
        ("type", c_uint8),
        ("primitive", c_uint8),  # Primitive
        ("is_sampled", c_uint8),  # by the sampler outside, which gives a tid for the context
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("channel", c_int64),
    )


class WaitObject(ctypes.Structure):
    """What the user knows: a Queue is one resource, but has a new channel for each wait."""

    _fields_ = (
        ("type", c_uint8),
        ("continues", c_uint8),  # an acquisition that has slept before
        ("operation", c_uint16),  # of a futex call
        ("expected", c_uint32),  # the value that a futex is slept on
        ("resource", c_int64),
        ("task", c_int64),  # as in Await, or 0 if it is the thread that sleeps
        ("word_before", c_uint32),  # what lies in front of a futex
        ("seen_after", c_uint32),  # microseconds from a sampled wait's timestamp to the poll
    )


class WaitEnd(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("outcome", c_uint8),  # WaitOutcome
        ("is_sampled", c_uint8),  # as in its Wait
        ("word", c_uint8),  # FutexWord
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("began_at", c_int64),  # the timestamp of its Wait
        ("task", c_int64),  # as in its WaitObject
    )


class Release(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("channel", c_int64),
    )


class Owner(ctypes.Structure):
    """A thread was seen to hold a channel's lock."""

    _fields_ = (
        ("type", c_uint8),
        ("tid", c_uint32),
        ("timestamp", c_int64),
        ("channel", c_int64),
        ("padding", c_uint64),
    )


class Context(ctypes.Structure):
    """A thread works for someone. A field that does not apply is 0."""

    _fields_ = (
        ("type", c_uint8),
        ("span_kind", c_uint8),  # SpanKind
        ("has_single_span", c_uint8),
        ("id", c_uint32),
        ("timestamp", c_int64),
        ("thread", c_uint32),
        ("task", c_uint32),  # the id of the code or built-in that names it
        ("span", c_uint32),  # one span's number, or else the name of many, as in SpanEvent
        ("labels", c_uint32),  # the id of a Label
    )


class SpanEvent(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("step", c_uint8),  # SpanStep
        ("kind", c_uint8),  # SpanKind
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("span", c_uint32),  # Spans are numbered from 1, in all processes together.
        ("name", c_uint32),  # the id of code, a built-in or a SpanTitle, or 0
        ("parent", c_uint32),
        ("padding", c_uint32),
    )


class TaskStart(ctypes.Structure):
    _fields_ = (
        ("type", c_uint8),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("padding", c_uint64 * 2),
    )


class Await(ctypes.Structure):
    """Where a task is suspended, from now until its next such record."""

    _fields_ = (
        ("type", c_uint8),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),  # 0 if it runs, has ended, or has others count in its place
        ("task", c_int64),  # only tells the tasks apart
    )


class SeenAwait(ctypes.Structure):
    """So much time of suspended tasks was sampled on a stack."""

    _fields_ = (
        ("type", c_uint8),
        ("context", c_uint32),
        ("timestamp", c_int64),
        ("stack", c_uint64),
        ("length", c_int64),
    )


class CallTotals(ctypes.Structure):
    """One call path in one context, for one slice of time. Times are in ticks."""

    _fields_ = (
        ("stack", c_uint64),
        ("context", c_uint32),
        ("transitions", c_uint32),
        ("first", c_int64),
        ("last", c_int64),  # odd while the path is the one that runs
        ("calls", c_int64),
        ("resumes", c_int64),
        ("elapsed", c_int64),  # with the overhead
        ("overhead", c_int64),
        ("switched", c_int64),  # the intervals that held a transition, less their overhead
        ("off_cpu", c_int64),  # nanoseconds
        ("events", c_int64),
        ("suspended", c_int64),
        ("ended_calls", c_int64),
        ("latencies", c_int64),  # of those
        ("inverted_shortest", c_uint64 * EXTREME_COUNT),
        ("longest", c_int64 * EXTREME_COUNT),
    )


class HeapTotals(ctypes.Structure):
    """What happened in one slice of time to the blocks of one stack, type and allocating context.
    Times are in ticks."""

    _fields_ = (
        ("stack", c_uint64),
        ("context", c_uint32),
        ("type", c_uint32),
        ("cohort", c_int64),  # no ticks: the timestamp of the stretch in which they were born
        ("first", c_int64),
        ("last", c_int64),
        ("allocations", c_int64),
        ("bytes", c_int64),
        ("freed_allocations", c_int64),
        ("freed_bytes", c_int64),
        ("lifetimes", c_double),
        ("longest_lifetime", c_int64),
        # The process's latest peak when this was last updated. The next two are as of that peak.
        ("peak", c_int64),
        ("bytes_at_peak", c_int64),
        ("untouched_at_peak", c_int64),
        ("untouched_at_end", c_int64),
    )


Layout = type[ctypes.Structure]
RECORDS: dict[int, Layout] = dict(
    enumerate(
        (
            *(Node, Sample, OutsideSample, OffCpu, LoopTurn, ThreadClock, Runnable, Pace, Ticks),
            *(TableBytes, Wait, WaitObject, WaitEnd, Release, Owner),
            *(Context, SpanEvent, TaskStart, Await, SeenAwait, ResidentGrowth),
            *(HeapChange, HeapBlock, CounterTimes),
        ),
        start=1,
    )
)
"""By their `type`."""
BLOCKS: dict[int, Layout] = {1: CallTotals, 2: HeapTotals}
"""By an extent's `block_type`. The agent updates them in place, so a kill loses nothing."""
