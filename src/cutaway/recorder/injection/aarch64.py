"""Reads a stopped thread's registers on aarch64, and plans its way through the loader.

By the time of a stop, the kernel has stepped back onto a call that it will restart.
"""

import ctypes
import errno
import os
import struct
from contextlib import suppress

from cutaway.recorder.injection.position import CALL_NAMES, Call, Detour, Position
from cutaway.recorder.injection.refusal import RefusalError
from cutaway.recorder.injection.tracing import StoppedThread

_CALL_INSTRUCTION = bytes.fromhex("010000d4")
_CALL_NUMBER, _LINK = 8, 30
_BRANCH_TYPE_FLAGS, _ALIGNMENT = 0xC00, 16
_RESTARTED_BY_BLOCK = ("nanosleep", "clock_nanosleep")
"""Made again as they are, these would sleep for their whole time."""

# Sets of registers, and how ptrace gives them.
_VECTORS, _SCALABLE, _STREAMING, _MATRIX, _SHADOW_STACK = 2, 0x405, 0x40B, 0x40C, 0x410
_VECTOR_SET = struct.Struct("<512s8s8x")
_SET_HEADER = struct.Struct("<I4xH2xH2x")
"""Its size, the length of a vector, and flags."""
_IN_USE = 1

# The kernel's struct rt_sigframe, and its records.
_FRAME_HEAD = struct.Struct("<Q304x272s8x")
"""A word for the loader, and the general registers."""
_RECORDS_BYTES, _LAST_RECORD_BYTES = 4096, 16
_VECTOR_RECORD, _VECTOR_MAGIC = struct.Struct("<II8s512s"), 0x46508001
_SCALABLE_RECORD, _SCALABLE_MAGIC = struct.Struct("<IIH6x"), 0x53564501


class _Registers(ctypes.Structure):
    _fields_ = (
        ("x", ctypes.c_int64 * 31),
        *((name, ctypes.c_int64) for name in ("sp", "pc", "flags")),
    )


def _registers_of(thread: StoppedThread) -> _Registers:
    size = ctypes.sizeof(_Registers)
    return _Registers.from_buffer_copy(thread.register_set(size).ljust(size, b"\0"))


def _is_call_at(memory: int, address: int) -> bool:
    with suppress(OSError):
        return os.pread(memory, len(_CALL_INSTRUCTION), address) == _CALL_INSTRUCTION
    return False


def _read_position(thread: StoppedThread, memory: int) -> Position:
    now, call = _registers_of(thread), None
    x, before = now.x, now.pc - len(_CALL_INSTRUCTION)
    has_failed = x[0] == -errno.EINTR and _is_call_at(memory, before)
    if has_failed or _is_call_at(memory, now.pc):
        call = Call(CALL_NAMES.get(x[_CALL_NUMBER]), x[1], x[2], x[3], has_failed)
    return Position(now.pc, now.sp, call, x[_LINK])


def position_of(thread: StoppedThread, memory: int) -> Position:
    position = _read_position(thread, memory)
    call = position.call
    if not call or call.has_failed or call.name not in _RESTARTED_BY_BLOCK:
        return position
    # Only as the thread goes on does the kernel turn the call into restart_syscall, if it is to.
    thread.stop_again_in_next_call()
    return _read_position(thread, memory)


def _header_of(thread: StoppedThread, number: int) -> tuple[int, int, int]:
    content = thread.register_set(_SET_HEADER.size, number)
    return _SET_HEADER.unpack(content) if content else (0, 0, 0)


def _vector_records(thread: StoppedThread) -> bytes:
    vectors, controls = _VECTOR_SET.unpack(thread.register_set(_VECTOR_SET.size, _VECTORS))
    records = _VECTOR_RECORD.pack(_VECTOR_MAGIC, _VECTOR_RECORD.size, controls, vectors)
    _, length, flags = _header_of(thread, _SCALABLE)
    if not flags & _IN_USE:
        return records
    vector_count, predicate_count = 32, 17
    size = _SCALABLE_RECORD.size + vector_count * length + predicate_count * length // 8
    size += -size % _ALIGNMENT
    content = thread.register_set(size, _SCALABLE)[_SET_HEADER.size :]
    return records + _SCALABLE_RECORD.pack(_SCALABLE_MAGIC, size, length) + content


def _uses_matrices(thread: StoppedThread) -> bool:
    (_, _, flags), (size, _, _) = _header_of(thread, _STREAMING), _header_of(thread, _MATRIX)
    return bool(flags & _IN_USE) or size > _SET_HEADER.size


def plan_detour(thread: StoppedThread, at: Position, entry: int, order: bytes) -> Detour | None:
    """None if the thread has registers in use that the frame has no room for."""
    if int.from_bytes(thread.register_set(8, _SHADOW_STACK), "little") & _IN_USE:
        raise RefusalError("has a shadow stack, which keeps a thread from being borrowed")
    registers, records = _registers_of(thread), _vector_records(thread)
    fits = len(records) + _LAST_RECORD_BYTES <= _RECORDS_BYTES
    if not fits or _uses_matrices(thread) or registers.sp % _ALIGNMENT:
        return None
    jumps_back = bool(at.call and at.call.name == "restart_syscall" and not at.call.has_failed)
    head = _FRAME_HEAD.pack(jumps_back, bytes(registers))
    stack = head + records.ljust(_RECORDS_BYTES, b"\0") + order
    registers.sp -= len(stack)
    registers.pc = entry
    registers.flags &= ~_BRANCH_TYPE_FLAGS  # Or the loader would have to begin as a jump's target.
    return Detour(registers.sp, stack, bytes(registers))
