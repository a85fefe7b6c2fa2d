"""What this machine and user allow."""

import ctypes
import errno
import os
import platform
import re
import resource
import struct
from pathlib import Path

OLDEST_KERNEL = (5, 10)
_PERF_EVENT_OPEN = 298


def unsupported_reason() -> str | None:
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        return f"recording needs Linux on x86-64, not {platform.system()} on {platform.machine()}"
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        # Before that, a CPU timer's signal can interrupt a system call.
        return f"recording needs Linux 5.10 or later, not {platform.release()}; upgrade the kernel"
    return None


def is_confined() -> bool:
    return b"Seccomp:\t0" not in Path("/proc/self/status").read_bytes()


def _open_task_clock() -> int:
    software, task_clock, size, disabled_and_user_only = 1, 1, 64, 0b1100001
    attributes = struct.pack(
        "<IIQQ16xQ16x", software, size, task_clock, 10**6, disabled_and_user_only
    )
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.syscall(_PERF_EVENT_OPEN, attributes, 0, -1, -1, ctypes.c_ulong(0))
    if descriptor < 0:
        return ctypes.get_errno()
    os.close(descriptor)
    return 0


def perf_refusal() -> int:
    """The errno with which the kernel refuses the sampler's perf event, or 0."""
    if not is_confined():
        return _open_task_clock()
    # A seccomp filter may kill whoever asks.
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os._exit(_open_task_clock())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.EPERM if status < 0 else status


def may_try_perf() -> bool:
    """Unless a filter could kill it for asking, the agent finds out for itself."""
    return not is_confined() or not perf_refusal()
