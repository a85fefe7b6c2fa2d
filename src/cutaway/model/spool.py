"""What the recorder and the reader of a spool agree on, after native/base/spool_format.h."""

import ctypes
import json
import os
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import Self

from cutaway.model.run import Run

MAGIC = b"CWSPOOL2"
PAGE_BYTES = 4096
PATTERN_BYTES = 1536
PASSWORD_BYTES = 16


class AgentSettings(ctypes.Structure):
    _fields_ = (
        ("capacity", ctypes.c_uint64),
        ("deadline", ctypes.c_uint64),
        ("period", ctypes.c_uint64),
        ("sample_bytes", ctypes.c_uint64),
        ("call_event_config", ctypes.c_uint64),
        ("call_event_type", ctypes.c_uint32),
        ("methods", ctypes.c_uint32),
        ("may_use_perf", ctypes.c_uint32),
        ("may_see_kernel", ctypes.c_uint32),
        ("nonce", ctypes.c_uint32),
        ("most_paths", ctypes.c_uint32),
        ("owner", ctypes.c_uint64),
        ("password", ctypes.c_uint8 * PASSWORD_BYTES),
        ("countersign", ctypes.c_uint8 * PASSWORD_BYTES),
        ("patterns", ctypes.c_uint8 * PATTERN_BYTES),
    )


class Header(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_char * len(MAGIC)),
        ("used", ctypes.c_uint64),
        ("lost_records", ctypes.c_uint64),
        ("last_id", ctypes.c_uint32),
        ("closed", ctypes.c_uint32),
        ("is_full", ctypes.c_uint32),
        ("lacked_memory", ctypes.c_uint32),
        ("started_samplers", ctypes.c_uint32),
        ("awaits_resume", ctypes.c_uint32),
        ("settings", AgentSettings),
    )

    @classmethod
    def read(cls, descriptor: int) -> Self:
        size = ctypes.sizeof(cls)
        return cls.from_buffer_copy(os.pread(descriptor, size, 0).ljust(size, b"\0"))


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


class ResidentReading(ctypes.Structure):
    """The recorder appends these to the spool's file, past its capacity."""

    _fields_ = (
        ("timestamp", ctypes.c_int64),
        ("pid", ctypes.c_int32),
        ("has_swapped", ctypes.c_int16),
        ("repeats_shared_pages", ctypes.c_int16),
        ("resident_bytes", ctypes.c_int64),
    )


CLOCK_EVENTS = ("task-clock", "cpu-clock")
EVENT_ALIASES = {"cpu-cycles": "cycles", "faults": "page-faults", "cs": "context-switches"}

FIRST_EXEC_ID = 1
SPOOL_FOLDER_PREFIX, SPOOL_PREFIX = "cutaway-", "cutaway-spool-"
SESSION_MARK = b"Cutaway recording in progress\n"


@dataclass
class Session:
    """A recording that is still a spool. It stands in the output file until that is written."""

    spool_path: str
    run: Run
    directory: str
    monotonic_start: int
    verdict: int | None
    """None if no program was launched."""
    sources_at_start: dict[str, str] = field(default_factory=dict)
    """Digests of the scripts on the command line, which may be edited while they run."""
    events: dict[str, int] = field(default_factory=dict)
    """The periods of those that were asked for."""
    mine: list[str] = field(default_factory=list)
    is_wide: bool = False
    is_paused: bool = False
    python_names: dict[str, str] | None = None
    """Of threads, by tid; set for a recording that began inside the program."""
    running_since: float | None = None
    """When the program that was attached to began, in seconds since 1970."""
    cpu_times: dict[str, list[int]] = field(default_factory=dict)
    """Each processor's busy and idle time over the run."""
    lacks_system_time: bool = False
    """The sampler outside was not allowed to see the kernel."""
    clocks_at_stop: dict[str, dict[str, int]] = field(default_factory=dict)
    """Of the threads that ran on after --duration, by pid and tid."""
    is_in_use: bool = False
    """Set by a reader that finds the recorder or the program still holding the spool."""

    def to_bytes(self) -> bytes:
        return SESSION_MARK + json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields = json.loads(content.removeprefix(SESSION_MARK))
        return cls(**{**fields, "run": Run(**fields["run"])})
