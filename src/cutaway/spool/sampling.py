"""What the recorder asks of the sampler outside."""

import ctypes
from ctypes import c_bool, c_uint32, c_uint64
from enum import IntEnum

MOST_EVENTS = 8


class Stops(IntEnum):
    """When CPU time is sampled by stopping threads, and not with perf events."""

    NEVER = 0
    IF_MUCH_IS_MISSED = 1
    """See native/outside/system_time.h."""
    ALWAYS = 2


class AskedEvent(ctypes.Structure):
    _fields_ = (("type", c_uint64), ("config", c_uint64), ("period", c_uint64))


class Request(ctypes.Structure):
    _fields_ = (
        ("start", c_uint64),  # the monotonic clock when the recording began
        ("has_agent", c_bool),  # which then records the processes and threads themselves
        ("is_wide", c_bool),  # No thread is held, and stacks go on into the kernel.
        ("watches_idleness", c_bool),  # Waits are polled too, until there is CPU time to show.
        ("reads_ahead", c_bool),  # with process_vm_readv, for which a seccomp filter might kill
        ("is_for_guests", c_bool),  # The events and the stops are for guests alone.
        ("stops", c_uint32),  # a Stops
        ("event_count", c_uint32),
        ("events", AskedEvent * MOST_EVENTS),
    )
