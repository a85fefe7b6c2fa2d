"""A dump, as the terminal and JSON show it. Nothing in it is ever stored."""

from dataclasses import dataclass, field
from enum import StrEnum


class State(StrEnum):
    RUNNING = "running"
    GIL = "gil"
    LOCK = "lock"
    BLOCKED = "blocked"
    """In the kernel for anything else: I/O, a sleep, a child."""
    STOPPED = "stopped"
    AWAIT = "await"


@dataclass(frozen=True)
class Who:
    kind: str
    """thread or task"""
    id: int
    """A thread's tid. Tasks are numbered from 1 in each process."""
    name: str
    pid: int


@dataclass(frozen=True)
class Frame:
    function: str
    kind: str
    module: str
    is_mine: bool
    file: str | None = None
    line: int | None = None
    source: str | None = None
    locals: tuple[tuple[str, str], ...] | None = None


@dataclass(frozen=True)
class Wait:
    name: str
    kind: str
    holder: Who | None = None
    is_abandoned: bool = False
    """Its holder has ended, or was left behind by a fork."""
    has_timeout: bool = False


@dataclass(frozen=True)
class Activity:
    """What the members of a group have in common."""

    state: State
    holds_gil: bool
    waits_for: Wait | None
    stack: tuple[Frame, ...]
    """Innermost first."""
    note: str | None = None
    system_call: str | None = None
    """The one that it is blocked in, if that is a usual one."""


@dataclass(frozen=True)
class Link:
    waiter: Who
    waits_for: Wait
    place: Frame | None


@dataclass
class ProcessDump:
    pid: int
    command: str
    python: str | None = None
    gil_holder: Who | None = None
    groups: dict[Activity, list[Who]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Dump:
    processes: list[ProcessDump]
    deadlocks: list[list[Link]]
    """Each link's holder is the next one's waiter."""
