"""Taking blocked signals and sending them on, with the value that Python's own calls drop."""

import ctypes
import os
import signal
from contextlib import suppress
from typing import NamedTuple

RELAYED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_FROM_SIGQUEUE = -1

_libc = ctypes.CDLL(None)
_RELAYED_SET = ctypes.create_string_buffer(128)
for _number in RELAYED:
    _libc.sigaddset(_RELAYED_SET, _number)


class Received(NamedTuple):
    number: int
    code: int
    sender: int
    value: int


class _Information(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("padding", ctypes.c_int),
        ("pid", ctypes.c_int),
        ("uid", ctypes.c_uint),
        ("value", ctypes.c_uint64),
        ("rest", ctypes.c_char * 96),
    )


def take(seconds: float) -> Received | None:
    """Waits less than a second for one."""
    found, timeout = _Information(), (ctypes.c_long * 2)(0, round(seconds * 1e9))
    if _libc.sigtimedwait(_RELAYED_SET, ctypes.byref(found), timeout) < 0:
        return None
    return Received(found.number, found.code, found.pid, found.value)


def take_pending() -> list[Received]:
    # The kernel signals a group's members one by one, under a lock that setpgid waits for. So a
    # signal that any member has had is pending here too.
    with suppress(OSError):
        os.setpgid(0, os.getpgrp())
    return list(iter(lambda: take(0), None))


def send(pid: int, received: Received) -> None:
    if received.code == _FROM_SIGQUEUE:
        _libc.sigqueue(pid, received.number, ctypes.c_void_p(received.value))
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, received.number)
