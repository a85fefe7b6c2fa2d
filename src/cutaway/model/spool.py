"""What the recorder and the reader of a spool agree on, after native/base/spool_format.h."""

import json
import struct
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

from cutaway.model.run import Run

MAGIC = b"CWSPOOL1"
PAGE_BYTES = 4096
PATTERN_BYTES = 1536
HEADER = struct.Struct(f"<8sQQQIIIIQI4xQIIQII{PATTERN_BYTES}s")
CLOSED_OFFSET = 36


class Header(NamedTuple):
    magic: bytes
    capacity: int
    used: int
    lost_records: int
    last_id: int
    closed: int
    methods: int
    may_use_perf: int
    period: int
    nonce: int
    sample_bytes: int
    most_paths: int
    call_event_type: int
    call_event_config: int
    may_see_kernel: int
    awaits_resume: int
    patterns: bytes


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


RESIDENT_SUFFIX = ".resident"
RESIDENT_READING = struct.Struct("<qqq")
"""In a file beside the spool: the monotonic clock, a pid, and its bytes."""

CLOCK_EVENTS = ("task-clock", "cpu-clock")
EVENT_ALIASES = {"cpu-cycles": "cycles", "faults": "page-faults", "cs": "context-switches"}

FIRST_EXEC_ID = 1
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
    is_wide: bool = False
    is_paused: bool = False
    python_names: dict[str, str] | None = None
    """Of threads, by tid; set for a recording that began inside the program."""
    running_since: float | None = None
    """When the program that was attached to began, in seconds since 1970."""
    cpu_times: dict[str, list[int]] = field(default_factory=dict)
    """Each processor's busy and idle time over the run."""

    def to_bytes(self) -> bytes:
        return SESSION_MARK + json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields = json.loads(content.removeprefix(SESSION_MARK))
        return cls(**{**fields, "run": Run(**fields["run"])})
