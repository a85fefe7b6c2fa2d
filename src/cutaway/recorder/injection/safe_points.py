"""Where a thread can be borrowed to start another.

That takes the allocator and a few of the C library's locks. So the thread must be waiting in a call
that holds none of them, or be running code that is neither; and it must be in no signal handler,
which could have interrupted anything.
"""

import errno
import os
import re
import struct
from enum import IntEnum
from pathlib import Path

from cutaway.model import processor
from cutaway.model.living import status_of, threads_of
from cutaway.recorder.injection.target import Target
from cutaway.recorder.injection.tracing import Registers

_NAMES = {number: name for name, number in processor.SYSTEM_CALLS.items()}
_RESUMED_CALLS = {
    *("read", "readv", "poll", "ppoll", "select", "pselect6", "nanosleep", "clock_nanosleep"),
    *("pause", "rt_sigsuspend", "wait4", "waitid", "flock", "restart_syscall"),
}
"""After a stop, the kernel goes on with these where they were."""
_SOCKET_CALLS = {"accept", "accept4", "recvfrom", "recvmsg"}
_REPEATED_CALLS = {"epoll_wait", "epoll_pwait", "rt_sigtimedwait"}
"""These fail after a stop, and can only be made again, with their whole time-out."""
_FUTEX_COMMAND, _FUTEX_WAIT_BITSET, _WAIT_ALL = 0x7F, 9, 0x100
_LONGEST_REPEATED_MILLISECONDS = 1000
# Results that only the kernel sees, and that make it restart a call.
_RESTART, _RESTART_UNLESS_HANDLED, _RESTART_BY_BLOCK = (512, 513, 514), 514, 516
_RUNTIME = re.compile(r"/(ld-linux|ld-\d|libpthread|libdl)")
_STACK_NEEDED, _STACK_SEARCHED = 24 << 10, 64 << 10
_MOST_CANDIDATES = 64


class Choice(IntEnum):
    """The lower, the less the thread can tell that it was borrowed."""

    WAITING = 0
    RUNNING = 1
    WAITING_AFRESH = 2
    INTERRUPTED = 3
    """Its wait ends early, as when the process is stopped and continued."""


def _choice_in_call(name: str | None, second: int, third: int, fourth: int) -> Choice | None:
    if name == "futex":  # The C library's own locks wait in another way.
        return Choice.WAITING if second & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET else None
    if name in _SOCKET_CALLS:  # Part of a message may have come.
        flags = {"recvfrom": fourth, "recvmsg": third}.get(name, 0)
        return None if flags & _WAIT_ALL else Choice.WAITING_AFRESH
    if name in _REPEATED_CALLS:
        return Choice.WAITING_AFRESH if _may_repeat(name, third, fourth) else Choice.INTERRUPTED
    return Choice.WAITING if name in _RESUMED_CALLS else None


def _may_repeat(name: str | None, third: int, fourth: int) -> bool:
    """Unless that would put a timer off for long."""
    if name == "rt_sigtimedwait":
        return not third
    (milliseconds,) = struct.unpack("<i", struct.pack("<I", fourth % 2**32))
    return name not in _REPEATED_CALLS or milliseconds <= _LONGEST_REPEATED_MILLISECONDS


def candidates(pid: int) -> list[tuple[Choice, int]]:
    """Threads that look as if they were at a safe point, the best first."""
    found = []
    for tid in threads_of(pid):
        try:
            words = Path(f"/proc/{pid}/task/{tid}/syscall").read_text().split()
        except OSError:
            continue
        choice: Choice | None = Choice.RUNNING if words == ["running"] else None
        if len(words) > 4:
            choice = _choice_in_call(_NAMES.get(int(words[0])), *(int(x, 16) for x in words[2:5]))
        if choice is not None:
            found.append((choice, tid))
        if sum(choice == Choice.WAITING for choice, _ in found) == _MOST_CANDIDATES:
            break
    return sorted(found)


def _is_call_cut_short(registers: Registers) -> bool:
    return registers.call >= 0 and -registers.result in (*_RESTART, _RESTART_BY_BLOCK, errno.EINTR)


def mend_interrupted_call(registers: Registers) -> bool:
    """Has the kernel restart a call that the stop made fail. Returns whether there was one."""
    name = _NAMES.get(registers.call)
    if registers.call < 0 or registers.result != -errno.EINTR:
        return False
    if not name or not _may_repeat(name, registers.third, registers.fourth):
        return False
    registers.result = -_RESTART_UNLESS_HANDLED
    return True


def resuming_point(registers: Registers) -> tuple[int, int]:
    """The address and the result register with which the kernel would have had it go on."""
    if registers.call < 0 or -registers.result not in (*_RESTART, _RESTART_BY_BLOCK):
        return registers.pc, registers.result
    is_by_block = -registers.result == _RESTART_BY_BLOCK
    call = processor.SYSTEM_CALLS["restart_syscall"] if is_by_block else registers.call
    return registers.pc - processor.CALL_INSTRUCTION_BYTES, call


def is_safe(target: Target, tid: int, registers: Registers) -> bool:
    """It reads no file of the program's, which would keep the thread stopped."""
    code, stack = target.mapping_at(registers.pc), target.mapping_at(registers.sp)
    if not code or not stack or stack.path not in ("", "[stack]"):
        return False
    if stack.path != "[stack]" and registers.sp - stack.start < _STACK_NEEDED:
        return False
    if _is_call_cut_short(registers):
        name = _NAMES.get(registers.call)
        choice = _choice_in_call(name, registers.second, registers.third, registers.fourth)
        if choice is None or code.path not in target.c_libraries:
            return False
    else:
        binary = target.binary(code.path) if target.is_examined(code.path) else None
        if not binary or "malloc" in binary.functions or _RUNTIME.search(code.path):
            return False
    return not _may_be_in_handler(target, tid, registers.sp, stack.end)


def _may_be_in_handler(target: Target, tid: int, sp: int, stack_end: int) -> bool:
    """A handler runs with its signal blocked. Its return address alone may be an old one."""
    status = status_of(target.pid, tid)
    if not int(status["SigBlk"], 16) & int(status["SigCgt"], 16):
        return False
    paths = target.c_libraries
    libraries = [each for each in target.mappings if each.path in paths and "x" in each.access]
    words = os.pread(target.memory, min(stack_end - sp, _STACK_SEARCHED) // 8 * 8, sp // 8 * 8)
    code = processor.SIGNAL_RETURN_CODE
    return any(
        os.pread(target.memory, len(code), word) == code
        for word in set(memoryview(words).cast("Q"))
        if any(each.start <= word < each.end - len(code) for each in libraries)
    )
