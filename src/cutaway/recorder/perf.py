"""Opens the kernel's perf events. native/outside/rings.c reads what they deliver."""

import ctypes
import errno
import os
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack
from enum import IntEnum, IntFlag

from cutaway.model import processor
from cutaway.recorder.perf_events import Event

_ATTRIBUTES = struct.Struct("<IIQQQQQI28xQIi32x")
_IDENTIFIER, _ADDRESS, _TID, _TIME, _CALLCHAIN, _CPU, _REGISTERS, _STACK = (
    1 << bit for bit in (16, 0, 1, 2, 5, 7, 12, 13)
)
_FIELDS = _IDENTIFIER | _ADDRESS | _TID | _TIME | _CALLCHAIN | _CPU | _REGISTERS | _STACK
_IS_CGROUP, _CLOSE_ON_EXEC = 4, 8
_READING = struct.Struct("<3Q")
"""The count, the time enabled and the time running."""
_READ_WITH_TIMES = 1 | 2
_PRECISION_SHIFT = 15


class Flag(IntFlag):
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    NO_GUESTS = 1 << 20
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


class Precision(IntEnum):
    """The kernel's `precise_ip`."""

    SKID = 0
    CONSTANT_SKID = 1
    EXACT = 2
    UNBIASED = 3


def open_event(
    event: Event,
    flags: Flag,
    task: int = 0,
    cpu: int = -1,
    stack_bytes: int = 0,
    is_cgroup: bool = False,
    wakes_reader: bool = False,
    leader: int = -1,
    precision: Precision = Precision.SKID,
) -> int:
    """A descriptor. `task` is a thread, -1 for all, or a cgroup's descriptor."""
    if event.is_hardware:
        # Arm's counters refuse to leave out the idle task, and Apple's to take in guests.
        flags = flags & ~Flag.NOT_IDLE | Flag.NO_GUESTS
    attributes = _ATTRIBUTES.pack(
        event.type,
        _ATTRIBUTES.size,
        event.config,
        event.period,
        _FIELDS,
        _READ_WITH_TIMES,
        int(flags | Flag.ALWAYS) | precision << _PRECISION_SHIFT,
        wakes_reader,
        processor.SAMPLED_REGISTERS,
        stack_bytes,
        time.CLOCK_MONOTONIC,
    )
    options = ctypes.c_ulong(_CLOSE_ON_EXEC | (_IS_CGROUP if is_cgroup else 0))
    buffer = ctypes.create_string_buffer(attributes)
    descriptor: int = _libc.syscall(processor.PERF_EVENT_OPEN, buffer, task, cpu, leader, options)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def refusal_of(
    group: Sequence[Event], flags: Flag, cpu: int = -1, precision: Precision = Precision.SKID
) -> int:
    """The errno with which the kernel refuses these events for this thread, or 0."""
    # Arm's kernel checks that a group fits only for events that are to start by themselves.
    flags |= Flag.DISABLED | Flag.START_AT_EXEC
    leader = -1
    with ExitStack() as cleanup:
        for event in group:
            try:
                descriptor = open_event(event, flags, cpu=cpu, leader=leader, precision=precision)
            except OSError as error:
                return error.errno or errno.EPERM
            cleanup.callback(os.close, descriptor)
            leader = descriptor if leader < 0 else leader
    return 0


def time_running(descriptor: int) -> int:
    """The nanoseconds for which an event has counted, in all threads that inherited it."""
    _, _, running = _READING.unpack(os.read(descriptor, _READING.size))
    return int(running)


_libc = ctypes.CDLL(None, use_errno=True)
