"""What was read of one thread or task, before anything in it has a name."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cutaway.dump.result import State, Who
from cutaway.dump.variables import Variables
from cutaway.spool.records import Primitive


class Futex(NamedTuple):
    address: int
    operation: int
    expected: int
    has_timeout: bool


class GlobalName(NamedTuple):
    name: str
    place: int
    """A frame of the module that has it."""


@dataclass
class PythonWait:
    primitive: Primitive
    lock: int = 0
    """The object, if it is of a kind that has a holder."""
    is_reentrant: bool = False
    joined_tid: int = 0
    named: GlobalName | None = None


@dataclass(eq=False)
class Sighting:
    who: Who
    state: State
    stack: int = 0
    inner_tid: int = 0
    """As its own PID namespace has it, which is what its locks record."""
    handle: int = 0
    holds_gil: bool = False
    futex: Futex | None = None
    python_wait: PythonWait | None = None
    entered: set[int] = field(default_factory=set)
    """The locks whose `with` it is in, and that it has no way to have released."""
    variables: list[Variables] = field(default_factory=list)
    """Of each Python frame, innermost first."""
    owner: int = 0
    """What the awaited lock's own memory says: a handle for an RLock, and otherwise a tid."""
    rwlock_owner: int = 0
    """The same, should the futex prove to be part of an rwlock."""
    is_steady: bool = False
    """It was in this wait, and `owner` was so, at a moment that all steady threads share."""
    trio_runner: int = 0
    system_call: str | None = None
    note: str | None = None
