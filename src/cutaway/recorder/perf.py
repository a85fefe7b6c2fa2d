"""Opens the kernel's perf events. native/outside/rings.c reads what they deliver."""

import ctypes
import errno
import os
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import c_int32, c_uint32, c_uint64
from enum import IntEnum, IntFlag

from cutaway.model import processor
from cutaway.recorder.perf_events import Event

_IS_CGROUP, _CLOSE_ON_EXEC = 4, 8
_READING = struct.Struct("<3Q")
"""The count, the time enabled and the time running."""
_READ_TIME_ENABLED, _READ_TIME_RUNNING = 1, 2
_PRECISION_SHIFT = 15
"""Where `precise_ip` lies among the flags."""


class _Attributes(ctypes.Structure):
    """The kernel's perf_event_attr, with its names."""

    _fields_ = (
        ("type", c_uint32),
        ("size", c_uint32),
        ("config", c_uint64),
        ("sample_period", c_uint64),
        ("sample_type", c_uint64),
        ("read_format", c_uint64),
        ("flags", c_uint64),
        ("wakeup_events", c_uint32),
        ("bp_type", c_uint32),
        ("config1", c_uint64),
        ("config2", c_uint64),
        ("branch_sample_type", c_uint64),
        ("sample_regs_user", c_uint64),
        ("sample_stack_user", c_uint32),
        ("clockid", c_int32),
        ("unused", c_uint64 * 4),
    )


class _SampleField(IntFlag):
    """A sample has all of these."""

    ADDRESS = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    CALLCHAIN = 1 << 5
    CPU = 1 << 7
    REGISTERS = 1 << 12
    STACK = 1 << 13
    IDENTIFIER = 1 << 16


class Flag(IntFlag):
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    NO_KERNEL = 1 << 5
    NO_HYPERVISOR = 1 << 6
    NOT_IDLE = 1 << 7
    MAPPINGS = 1 << 8
    NAMES = 1 << 9
    START_AT_EXEC = 1 << 12
    FORKS_AND_EXITS = 1 << 13
    TIME_IN_EVERY_RECORD = 1 << 18
    NO_GUESTS = 1 << 20
    NO_KERNEL_FRAMES = 1 << 21
    INODES_OF_MAPPINGS = 1 << 23
    EXECS = 1 << 24
    CHOSEN_CLOCK = 1 << 25
    SWITCHES = 1 << 26
    """A record whenever a thread comes onto a processor or leaves it."""
    USER_ONLY = NO_KERNEL | NO_HYPERVISOR | NO_KERNEL_FRAMES
    """Asking for the kernel's frames takes privileges, even if no sample would have any."""
    NEWS = MAPPINGS | INODES_OF_MAPPINGS | NAMES | FORKS_AND_EXITS | EXECS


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
    flags |= Flag.TIME_IN_EVERY_RECORD | Flag.CHOSEN_CLOCK
    attributes = _Attributes(
        type=event.type,
        size=ctypes.sizeof(_Attributes),
        config=event.config,
        sample_period=event.period,
        sample_type=sum(_SampleField),
        read_format=_READ_TIME_ENABLED | _READ_TIME_RUNNING,
        flags=int(flags) | precision << _PRECISION_SHIFT,
        wakeup_events=wakes_reader,
        sample_regs_user=processor.SAMPLED_REGISTERS,
        sample_stack_user=stack_bytes,
        clockid=time.CLOCK_MONOTONIC,
    )
    options = ctypes.c_ulong(_CLOSE_ON_EXEC | (_IS_CGROUP if is_cgroup else 0))
    descriptor: int = _libc.syscall(
        processor.PERF_EVENT_OPEN, ctypes.byref(attributes), task, cpu, leader, options
    )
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
