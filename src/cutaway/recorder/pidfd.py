"""Descriptors that become readable when a process ends."""

import ctypes
import os
import select
from collections.abc import Iterable

from cutaway.model import processor

_LONGEST_POLL = 86_400  # seconds; poll takes milliseconds in 32 bits
_libc = ctypes.CDLL(None, use_errno=True)


def open_pidfd(pid: int) -> int:
    """A Python that was built against old headers, as conda's are, has no `os.pidfd_open`."""
    descriptor: int = _libc.syscall(processor.PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def wait_for_any(descriptors: Iterable[int], seconds: float | None) -> bool:
    """Whether one became readable in time. `select` would refuse descriptors above 1023."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    while seconds is not None and seconds > _LONGEST_POLL:
        if poller.poll(_LONGEST_POLL * 1000):
            return True
        seconds -= _LONGEST_POLL
    return bool(poller.poll(None if seconds is None else seconds * 1000))


def copy_descriptor(pid: int, number: int) -> int:
    """Of another process, which takes the right to trace it."""
    process = open_pidfd(pid)
    descriptor: int = _libc.syscall(processor.PIDFD_GETFD, process, number, 0)
    error = ctypes.get_errno()
    os.close(process)
    if descriptor < 0:
        raise OSError(error, os.strerror(error))
    return descriptor
