"""Whether a process's seccomp filters would kill it for a system call that the agent makes."""

import struct
from collections.abc import Callable, Iterable

from cutaway.model import processor

_STEP = struct.Struct("<HBBI")
_LOAD, _AND, _JUMP, _RETURN = 0x20, 0x54, 0x05, 0x06
_TESTS: dict[int, Callable[[int, int], bool]] = {
    0x15: int.__eq__,
    0x25: int.__gt__,
    0x35: int.__ge__,
    0x45: lambda value, mask: bool(value & mask),
}
_ACTION_BITS = 0xFFFF0000
_ALLOW, _LOG, _FAIL = 0x7FFF0000, 0x7FFC0000, 0x00050000
AGENTS_CALLS = (
    *("socket", "bind", "setsockopt", "recvmsg", "recvfrom", "sendto", "ppoll", "close", "read"),
    *("openat", "fstat", "newfstatat", "pread64", "readlinkat", "getdents64", "mmap", "mremap"),
    *("munmap", "mprotect", "madvise", "mincore", "clone", "clone3", "exit", "futex", "gettid"),
    *("rt_sigaction", "rt_sigprocmask", "sigaltstack", "prctl", "prlimit64", "getrusage"),
    *("timer_create", "timer_settime", "timer_delete", "clock_gettime", "nanosleep"),
    *("restart_syscall", "rt_sigreturn", "process_vm_readv"),
)


def fatal_call(filters: list[bytes], names: Iterable[str]) -> str | None:
    for name in names:
        if not all(_is_survived(program, processor.SYSTEM_CALLS[name]) for program in filters):
            return name
    return None


def _is_survived(program: bytes, number: int) -> bool:
    """A filter that looks at the arguments counts as fatal if any of their values could be."""
    known = {0: number, 4: processor.SECCOMP_ARCH}
    steps = list(_STEP.iter_unpack(program))
    ways: list[tuple[int, int | None]] = [(0, None)]
    seen = set(ways)
    while ways:
        place, value = ways.pop()
        code, if_true, if_false, operand = steps[place]
        skips = [0]
        if code == _RETURN:
            if operand & _ACTION_BITS not in (_ALLOW, _LOG, _FAIL):
                return False
            continue
        if code == _LOAD:
            value = known.get(operand)
        elif code == _AND:
            value = None if value is None else value & operand
        elif code == _JUMP:
            skips = [operand]
        elif code in _TESTS and value is not None:
            skips = [if_true if _TESTS[code](value, operand) else if_false]
        elif code in _TESTS:
            skips = [if_true, if_false]
        else:
            return False
        fresh = {(place + 1 + skip, value) for skip in skips} - seen
        seen |= fresh
        ways += fresh
    return True
