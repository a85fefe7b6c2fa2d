"""Opens the kernel's perf events. native/outside/rings.c reads what they deliver."""

import ctypes
import os
import struct
import time
from enum import IntFlag

from cutaway.model import processor
from cutaway.recorder.perf_events import Event

_ATTRIBUTES = struct.Struct("<IIQQQQQI28xQIi32x")
_IDENTIFIER, _TID, _TIME, _CALLCHAIN, _CPU, _REGISTERS, _STACK = (
    1 << bit for bit in (16, 1, 2, 5, 7, 12, 13)
)
_FIELDS = _IDENTIFIER | _TID | _TIME | _CALLCHAIN | _CPU | _REGISTERS | _STACK
_IS_CGROUP, _CLOSE_ON_EXEC = 4, 8


class Flag(IntFlag):
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    NO_KERNEL_FRAMES = 1 << 21
    USER_ONLY = 1 << 5 | 1 << 6 | NO_KERNEL_FRAMES
    """Asking for the kernel's frames takes privileges, even if no sample would have any."""
    NOT_IDLE = 1 << 7
    START_AT_EXEC = 1 << 12
    NEWS = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24
    """Of mappings, names, forks, exits and execs."""
    SWITCHES = 1 << 26
    """A record whenever a thread comes onto a processor or leaves it."""
    ALWAYS = 1 << 18 | 1 << 25
    """Every record has a time, on our clock."""


def open_event(
    event: Event,
    flags: Flag,
    task: int = 0,
    cpu: int = -1,
    stack_bytes: int = 0,
    is_cgroup: bool = False,
    wakes_reader: bool = False,
) -> int:
    """A descriptor. `task` is a thread, -1 for all, or a cgroup's descriptor."""
    attributes = _ATTRIBUTES.pack(
        event.type,
        _ATTRIBUTES.size,
        event.config,
        event.period,
        _FIELDS,
        0,
        flags | Flag.ALWAYS,
        wakes_reader,
        processor.SAMPLED_REGISTERS,
        stack_bytes,
        time.CLOCK_MONOTONIC,
    )
    options = ctypes.c_ulong(_CLOSE_ON_EXEC | (_IS_CGROUP if is_cgroup else 0))
    buffer = ctypes.create_string_buffer(attributes)
    descriptor: int = _libc.syscall(processor.PERF_EVENT_OPEN, buffer, task, cpu, -1, options)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


_libc = ctypes.CDLL(None, use_errno=True)
