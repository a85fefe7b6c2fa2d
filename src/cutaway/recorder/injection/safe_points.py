"""Where a thread can be borrowed to start another.

That takes the allocator and a few of the C library's locks. So the thread must be waiting in a call
that holds none of them, or be running code that is neither; and it must be in no signal handler,
which could have interrupted anything.
"""

import os
import re
import struct
from enum import IntEnum
from pathlib import Path

from cutaway.model import processor
from cutaway.model.living import status_of, threads_of
from cutaway.recorder.injection.position import CALL_NAMES, Call, Position
from cutaway.recorder.injection.target import Target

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


def _choice_in_call(call: Call) -> Choice | None:
    if call.name == "futex":  # The C library's own locks wait in another way.
        return Choice.WAITING if call.second & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET else None
    if call.name in _SOCKET_CALLS:  # Part of a message may have come.
        flags = {"recvfrom": call.fourth, "recvmsg": call.third}.get(call.name, 0)
        return None if flags & _WAIT_ALL else Choice.WAITING_AFRESH
    if call.name in _REPEATED_CALLS:
        return Choice.WAITING_AFRESH if may_repeat(call) else Choice.INTERRUPTED
    return Choice.WAITING if call.name in _RESUMED_CALLS else None


def may_repeat(call: Call) -> bool:
    """Unless that would put a timer off for long."""
    if call.name == "rt_sigtimedwait":
        return not call.third
    (milliseconds,) = struct.unpack("<i", struct.pack("<I", call.fourth % 2**32))
    return call.name not in _REPEATED_CALLS or milliseconds <= _LONGEST_REPEATED_MILLISECONDS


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
            second, third, fourth = (int(word, 16) for word in words[2:5])
            choice = _choice_in_call(Call(CALL_NAMES.get(int(words[0])), second, third, fourth))
        if choice is not None:
            found.append((choice, tid))
        if sum(choice == Choice.WAITING for choice, _ in found) == _MOST_CANDIDATES:
            break
    return sorted(found)


def is_safe(target: Target, tid: int, at: Position) -> bool:
    """It reads no file of the program's, which would keep the thread stopped."""
    code, stack = target.mapping_at(at.pc), target.mapping_at(at.sp)
    if not code or not stack or stack.path not in ("", "[stack]"):
        return False
    if stack.path != "[stack]" and at.sp - stack.start < _STACK_NEEDED:
        return False
    if at.call:
        if _choice_in_call(at.call) is None or code.path not in target.c_libraries:
            return False
    else:
        binary = target.binary(code.path) if target.is_examined(code.path) else None
        if not binary or "malloc" in binary.functions or _RUNTIME.search(code.path):
            return False
    return not _may_be_in_handler(target, tid, at, stack.end)


def _may_be_in_handler(target: Target, tid: int, at: Position, stack_end: int) -> bool:
    """A handler runs with its signal blocked. Its return address alone may be an old one."""
    status = status_of(target.pid, tid)
    if not int(status["SigBlk"], 16) & int(status["SigCgt"], 16):
        return False
    homes = [each for each in target.mappings if each.path in (*target.c_libraries, "[vdso]")]
    stack = os.pread(
        target.memory, min(stack_end - at.sp, _STACK_SEARCHED) // 8 * 8, at.sp // 8 * 8
    )
    # The bits above the highest address may hold a signature.
    address_limit = 1 << (target.mappings[-1].end - 1).bit_length()
    words = {word % address_limit for word in (at.link_register, *memoryview(stack).cast("Q"))}
    code = processor.SIGNAL_RETURN_CODE
    return any(
        os.pread(target.memory, len(code), word) == code
        for home in homes
        if "x" in home.access
        for word in words
        if home.start <= word <= home.end - len(code)
    )
