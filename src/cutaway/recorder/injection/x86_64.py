"""Reads a stopped thread's registers on x86-64, and plans its way through the loader."""

import ctypes
import errno
import struct

from cutaway.model import processor
from cutaway.recorder.injection.position import CALL_NAMES, Call, Detour, Position
from cutaway.recorder.injection.tracing import StoppedThread

_CALL_INSTRUCTION_BYTES, _RED_ZONE_BYTES = 2, 128
# Results that only the kernel sees, and that make it restart a call.
_RESTART_BY_BLOCK = 516
_RESTART = (512, 513, 514, _RESTART_BY_BLOCK)
_NAMES = (
    *("r15", "r14", "r13", "r12", "bp", "bx", "r11", "fourth", "r9", "r8", "result", "cx"),
    *("third", "second", "first", "call", "pc", "cs", "flags", "sp", "ss"),
    *("fs_base", "gs_base", "ds", "es", "fs", "gs"),
)
"""As ptrace has them. Those of a system call go by their part in it."""


class _Registers(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in _NAMES)


def _registers_of(thread: StoppedThread) -> _Registers:
    size = ctypes.sizeof(_Registers)
    return _Registers.from_buffer_copy(thread.register_set(size).ljust(size, b"\0"))


def position_of(thread: StoppedThread, _memory: int) -> Position:
    now, call = _registers_of(thread), None
    if now.call >= 0 and -now.result in (*_RESTART, errno.EINTR):
        has_failed = -now.result == errno.EINTR
        call = Call(CALL_NAMES.get(now.call), now.second, now.third, now.fourth, has_failed)
    return Position(now.pc, now.sp, call)


def plan_detour(thread: StoppedThread, _at: Position, entry: int, order: bytes) -> Detour | None:
    registers = _registers_of(thread)
    if registers.call >= 0 and -registers.result in _RESTART:  # As the kernel would have done.
        is_by_block = -registers.result == _RESTART_BY_BLOCK
        registers.result = (
            processor.SYSTEM_CALLS["restart_syscall"] if is_by_block else registers.call
        )
        registers.pc -= _CALL_INSTRUCTION_BYTES
    stack = struct.pack("<q", registers.pc) + order
    registers.sp -= _RED_ZONE_BYTES + len(stack)
    registers.pc, registers.call = entry, -1
    return Detour(registers.sp, stack, bytes(registers))
