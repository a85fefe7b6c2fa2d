"""Where a stopped thread is, whatever its processor."""

from typing import NamedTuple

from cutaway.model import processor

CALL_NAMES = {number: name for name, number in processor.SYSTEM_CALLS.items()}


class Call(NamedTuple):
    """A system call that a stop has cut short, and some of its arguments."""

    name: str | None
    second: int
    third: int
    fourth: int
    has_failed: bool = False
    """With EINTR. Otherwise it will be made again."""


class Position(NamedTuple):
    pc: int
    sp: int
    call: Call | None
    link_register: int = 0


class Detour(NamedTuple):
    """What sends a thread through the loader and back. native/arch/*/borrowing.h reads it."""

    sp: int
    stack: bytes
    registers: bytes
