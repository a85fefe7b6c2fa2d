"""Stops one thread of another process for a moment, with ptrace."""

import ctypes
import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cutaway.model import processor
from cutaway.recorder.capabilities import ptrace_remedy
from cutaway.recorder.injection.refusal import NotNowError, RefusalError

_GET_REGISTERS, _SET_REGISTERS, _DETACH = 12, 13, 17
_SEIZE, _INTERRUPT, _GET_FILTER = 0x4206, 0x4207, 0x420C
_EVENT_STOP, _EVENT_SHIFT, _ANY_THREAD = 128, 16, 0x40000000
_FILTER_STEP_BYTES = 8

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long


class Registers(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in processor.GENERAL_REGISTERS)


def _ptrace(request: int, tid: int, address: int = 0, data: Any = None) -> int:
    result: int = _libc.ptrace(request, tid, address, data)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class StoppedThread:
    def __init__(self, tid: int) -> None:
        self.tid, self.registers = tid, Registers()
        _ptrace(_GET_REGISTERS, tid, data=ctypes.addressof(self.registers))

    def store_registers(self) -> None:
        _ptrace(_SET_REGISTERS, self.tid, data=ctypes.addressof(self.registers))

    def seccomp_filters(self, count: int) -> list[bytes]:
        """The kernel tells only one who has CAP_SYS_ADMIN, and no filter."""
        filters = []
        for index in range(count):
            length = _ptrace(_GET_FILTER, self.tid, index)
            program = ctypes.create_string_buffer(length * _FILTER_STEP_BYTES)
            _ptrace(_GET_FILTER, self.tid, index, program)
            filters.append(program.raw)
        return filters


@contextmanager
def stopped(tid: int) -> Iterator[StoppedThread]:
    """If this process dies meanwhile, the kernel lets the thread go on."""
    pending = 0
    try:
        _ptrace(_SEIZE, tid)
    except OSError as error:
        if error.errno == errno.ESRCH or not os.path.exists(f"/proc/{tid}/exe"):
            raise NotNowError("has no thread that lasts") from error
        raise RefusalError(f"may not be traced; {ptrace_remedy()}") from error
    try:
        _ptrace(_INTERRUPT, tid)
        _, status = os.waitpid(tid, _ANY_THREAD)
        is_event = status >> _EVENT_SHIFT == _EVENT_STOP
        if os.WIFSTOPPED(status) and not is_event:
            pending = os.WSTOPSIG(status)  # It was about to take this signal, and still must.
        if not is_event or os.WSTOPSIG(status) != signal.SIGTRAP:
            raise NotNowError("is stopped, or keeps getting signals")
        yield StoppedThread(tid)
    except (ProcessLookupError, ChildProcessError) as error:
        raise NotNowError("has no thread that lasts") from error
    finally:
        _libc.ptrace(_DETACH, tid, 0, pending)
