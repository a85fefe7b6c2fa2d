"""Stops one thread of another process for a moment, with ptrace."""

import ctypes
import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cutaway.recorder.agent import library_path
from cutaway.recorder.capabilities import ptrace_remedy
from cutaway.recorder.injection.refusal import NotNowError, RefusalError

_CONTINUE, _DETACH, _RUN_TO_CALL = 7, 17, 24
_GET_REGISTERS, _SET_REGISTERS, _GENERAL_SET = 0x4204, 0x4205, 1
_SEIZE, _INTERRUPT, _GET_FILTER = 0x4206, 0x4207, 0x420C
_EVENT_STOP, _EVENT_SHIFT, _ANY_THREAD = 128, 16, 0x40000000
_MARK_CALL_STOPS, _AT_CALL = 1, signal.SIGTRAP | 0x80
"""Unmarked, such a stop would become a SIGTRAP if this process died."""
_FILTER_STEP_BYTES = 8

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long


def _ptrace(request: int, tid: int, address: int = 0, data: Any = None) -> int:
    result: int = _libc.ptrace(request, tid, address, data)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def _repairs() -> ctypes.CDLL:
    return ctypes.CDLL(str(library_path("outside")))


class StoppedThread:
    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.pending_signal = 0
        """One that it was about to take, and still must."""

    def _exchange(self, request: int, number: int, content: ctypes.Array[ctypes.c_char]) -> bytes:
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(content), len(content))
        _ptrace(request, self.tid, number, vector)
        return content.raw[: vector[1]]

    def register_set(self, size: int, number: int = _GENERAL_SET) -> bytes:
        """Empty if this processor or kernel has no such set."""
        try:
            return self._exchange(_GET_REGISTERS, number, ctypes.create_string_buffer(size))
        except OSError as error:
            if error.errno == errno.EINVAL:
                return b""
            raise

    def store_registers(self, content: bytes) -> None:
        buffer = ctypes.create_string_buffer(content, len(content))
        self._exchange(_SET_REGISTERS, _GENERAL_SET, buffer)

    def repeat_failed_call(self) -> None:
        """If it was the stop that made it fail."""
        _repairs().cutaway_restart_if_interrupted(self.tid)

    def wait_for(self, wanted: int = _EVENT_STOP << 8 | signal.SIGTRAP) -> None:
        _, status = os.waitpid(self.tid, _ANY_THREAD)
        if os.WIFSTOPPED(status) and status >> 8 == wanted:
            return
        if os.WIFSTOPPED(status) and status >> _EVENT_SHIFT != _EVENT_STOP:
            self.pending_signal = os.WSTOPSIG(status)
        raise NotNowError("is stopped, or keeps getting signals")

    def stop_again_in_next_call(self) -> None:
        _ptrace(_RUN_TO_CALL, self.tid)
        self.wait_for(_AT_CALL)
        _ptrace(_INTERRUPT, self.tid)
        _ptrace(_CONTINUE, self.tid)
        self.wait_for()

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
    thread = StoppedThread(tid)
    try:
        _ptrace(_SEIZE, tid, data=_MARK_CALL_STOPS)
    except OSError as error:
        if error.errno == errno.ESRCH or not os.path.exists(f"/proc/{tid}/exe"):
            raise NotNowError("has no thread that lasts") from error
        raise RefusalError(f"may not be traced; {ptrace_remedy()}") from error
    try:
        _ptrace(_INTERRUPT, tid)
        thread.wait_for()
        yield thread
    except (ProcessLookupError, ChildProcessError) as error:
        raise NotNowError("has no thread that lasts") from error
    finally:
        _libc.ptrace(_DETACH, tid, 0, thread.pending_signal)
