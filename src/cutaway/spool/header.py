"""The spool's first bytes, and the extents that follow them.

The file has, in this order: the `Header`; an area for what processes tell each other; a queue of
`FreeExtents` for each size; the table of known code; `Presence`s; `Handover`s; extents, up to
`capacity`; and the recorder's own `ResidentReading`s.
"""

import ctypes
import os
from ctypes import c_char, c_int16, c_int32, c_int64, c_uint8, c_uint32, c_uint64
from enum import IntEnum, IntFlag
from typing import Self

SPOOL_MAGIC = b"CWSPOOL5"
EXTENT_MAGIC = b"CWEXTENT"
SHARED_AREA_OFFSET, SHARED_AREA_BYTES = 2048, 2048
FREE_EXTENTS_OFFSET = 4096
SMALLEST_EXTENT = 4096
"""Every extent's size is this times a power of two, and its offset a multiple of this."""
EXTENT_SIZE_COUNT = 14
PATTERN_BYTES, SPAN_PATTERN_BYTES = 1440, 320
MOST_CORE_KINDS = 4
PASSWORD_BYTES = 16
FIRST_EXEC_ID = 1
FIRST_KNOWN_ID = 2
"""The id of the first 64-bit slot in the table of known code. Fresh ids follow the last slot's."""


class MethodFlag(IntFlag):
    CPU = 1
    CONTENTION = 2
    CALLS = 4
    MEMORY = 8
    WALL = 16


class Verdict(IntEnum):
    """Whether the agent can be loaded into a program, and if not, why."""

    FOLLOWED = 0
    STATIC = 1
    PRIVILEGED = 2
    FOREIGN = 3
    GO = 4
    UNREADABLE = 5
    OUT_OF_REACH = 6
    MISSING = 7
    NO_ROOM = 8


class AgentSettings(ctypes.Structure):
    """What the recorder asks for."""

    _fields_ = (
        ("capacity", c_uint64),
        ("first_extent", c_uint64),
        ("free_extent_slots", c_uint32),  # in each queue
        ("known_code_slots", c_uint32),
        ("presence_slots", c_uint32),
        ("handover_slots", c_uint32),
        ("deadline", c_uint64),  # on the monotonic clock, or 0
        ("period", c_uint64),
        ("sample_bytes", c_uint64),
        # The event to count in each call, as each kind of core knows it.
        ("call_event_configs", c_uint64 * MOST_CORE_KINDS),
        ("call_event_types", c_uint32 * MOST_CORE_KINDS),
        ("call_event_count", c_uint32),
        ("methods", c_uint32),
        ("may_use_perf", c_uint32),
        ("may_see_kernel", c_uint32),
        ("may_copy_memory", c_uint32),  # with process_vm_readv
        ("may_use_counter", c_uint32),  # the processor's own clock
        ("nonce", c_uint32),
        ("most_paths", c_uint32),
        ("is_endless", c_uint32),  # Ingest forgets, and asks to be told again.
        # Requests are not followed, and tasks and pools only in a program that imports cutaway.
        ("is_frugal", c_uint32),
        ("steps_down", c_uint64),  # A thread's period grows as its samples pile up.
        ("owner", c_uint64),  # the recorder's user id
        # By these, a process that has the spool and the recorder know each other.
        ("password", c_uint8 * PASSWORD_BYTES),
        ("countersign", c_uint8 * PASSWORD_BYTES),
        # Each starts with + or - and ends with a zero. An empty one ends the list.
        ("patterns", c_uint8 * PATTERN_BYTES),
        # Likewise: @ before one of --span, and = before an installed package that is the user's.
        ("span_patterns", c_uint8 * SPAN_PATTERN_BYTES),
    )


class Header(ctypes.Structure):
    _fields_ = (
        ("magic", c_char * len(SPOOL_MAGIC)),
        ("used", c_uint64),  # where the next fresh extent begins
        ("lost_records", c_uint64),
        ("last_id", c_uint32),
        ("last_span", c_uint32),
        ("closed", c_uint32),
        ("is_full", c_uint32),
        ("lacked_memory", c_uint32),  # in some process, under that process's limits
        ("started_samplers", c_uint32),
        ("awaits_resume", c_uint32),  # All processes are paused until one resumes.
        # Endless ingest raises it. A stack that is used after that must be told of again.
        ("stack_edition", c_uint32),
        ("last_passing_id", c_uint32),  # counts round and round, from 0
        # So many have places in the table of known code.
        ("label_count", c_uint32),
        ("title_count", c_uint32),
        # The recorder wants to hear of programs that the agent cannot enter, and answers in time.
        ("receives_guests", c_uint64),
        ("settings", AgentSettings),
    )

    @classmethod
    def read(cls, descriptor: int) -> Self:
        size = ctypes.sizeof(cls)
        return cls.from_buffer_copy(os.pread(descriptor, size, 0).ljust(size, b"\0"))


class FreeExtents(ctypes.Structure):
    """A ring of extents of one size that ingest has done with. `free_extent_slots` 32-bit slots
    follow it, each an offset in units of SMALLEST_EXTENT.

    Ingest alone fills slots and then raises `offered`. A writer reads the slot of `taken`, and has
    that extent if it is the one who raises `taken`. Neither count wraps.
    """

    _fields_ = (("taken", c_uint64), ("offered", c_uint64))


class Presence(ctypes.Structure):
    """Whom a thread works for at the moment, for the sampler outside. Its tid picks the slot."""

    _fields_ = (
        ("tid", c_uint32),
        ("context", c_uint32),
        ("base", c_uint64),  # the stack that its frames stand under
        ("root_frame", c_uint64),  # the address of the outermost frame that counts
        ("waiting_tid", c_uint32),  # set while a hook times the thread's wait
        ("padding", c_uint32),
    )


class Handover(ctypes.Structure):
    """Who asked for some jobs of a pool, for a worker in another process."""

    _fields_ = (
        ("check", c_uint32),  # of the pool and the first job's number
        ("job_count", c_uint8),
        ("span_kind", c_uint8),
        ("depth", c_uint8),
        ("task", c_uint32),
        ("span", c_uint32),
        ("span_name", c_uint32),
        ("labels", c_uint32),
        ("stack", c_uint64),
    )


class ExtentHeader(ctypes.Structure):
    """One writer has an extent at a time. Records grow from its front, and the bytes of facts or
    blocks from its back. It keeps its place and size for good."""

    _fields_ = (
        ("magic", c_char * len(EXTENT_MAGIC)),
        ("size", c_uint32),
        ("record_count", c_uint32),
        ("data_start", c_uint32),
        ("process", c_uint32),  # the writer's, or 0 for the sampler outside
        ("block_type", c_uint32),  # 0 if it holds records
        ("padding", c_uint32),
        # On the monotonic clock. The writer sets it last, and ingest sets it to 0 to free it.
        ("begun_at", c_int64),
        # When the writer left it for good, or 0.
        ("sealed_at", c_int64),
        ("more_padding", c_uint64 * 2),
    )


class ResidentReading(ctypes.Structure):
    _fields_ = (
        ("timestamp", c_int64),
        ("pid", c_int32),
        ("has_swapped", c_int16),
        ("repeats_shared_pages", c_int16),
        ("resident_bytes", c_int64),
        ("agent_bytes", c_int64),  # Its part of those, or -1 where that was not looked up.
    )


def free_extents_at(settings: AgentSettings, size_index: int) -> int:
    """The offset of the queue for extents of SMALLEST_EXTENT << size_index bytes. The table of
    known code begins where a queue past the last would."""
    queue_bytes = ctypes.sizeof(FreeExtents) + settings.free_extent_slots * ctypes.sizeof(c_uint32)
    return int(FREE_EXTENTS_OFFSET + size_index * queue_bytes)
