"""What this machine and user allow."""

import ctypes
import errno
import os
import platform
import re
import resource
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

from cutaway.model import processor
from cutaway.model.living import status_of
from cutaway.recorder.perf import Flag, refusal_of
from cutaway.recorder.perf_events import KNOWN, Event

OLDEST_KERNEL = (5, 10)
CAP_IPC_LOCK, CAP_SYS_PTRACE, CAP_SYS_ADMIN = 14, 19, 21
_HIGHEST_USUAL_PARANOIA = 2
_YAMA_FORBIDS_ALL = 3
_PTRACE_SEIZE = 0x4206


def unsupported_reason() -> str | None:
    if platform.system() != "Linux" or platform.machine() != processor.MACHINE:
        here = f"{platform.system()} on {platform.machine()}"
        return f"recording needs Linux on x86-64 or aarch64, not {here}"
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        # Before that, a CPU timer's signal can interrupt a system call.
        return f"recording needs Linux 5.10 or later, not {platform.release()}; upgrade the kernel"
    return None


def is_confined() -> bool:
    return status_of("self").get("Seccomp") != "0"


def has(capability: int) -> bool:
    """Root may lack one, as in a container, and another user may have it."""
    effective = int(status_of("self")["CapEff"], 16)
    return bool(effective & (1 << capability))


def _safely(attempt: Callable[[], int]) -> int:
    """The errno that it gives. A seccomp filter may kill whoever asks, so then a child does."""
    if not is_confined():
        return attempt()
    # Python warns of forks among threads, but this child takes no lock.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os._exit(attempt())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.EPERM if status < 0 else status


@cache
def perf_refusal(event: Event = KNOWN["task-clock"], flags: Flag = Flag.USER_ONLY) -> int:
    """The errno with which the kernel refuses an event for this process, or 0."""
    return _safely(lambda: refusal_of([event._replace(period=event.period or 10**6)], flags))


@cache
def may_copy_own_memory() -> bool:
    copy, nothing = ctypes.CDLL(None).process_vm_readv, ctypes.c_ulong(0)
    return not _safely(lambda: errno.EPERM * (copy(os.getpid(), *[nothing] * 5) != 0))


@cache
def may_call_ptrace() -> bool:
    """Whether the call gets as far as to look for a process. There is none with the id 0."""

    def attempt() -> int:
        ctypes.CDLL(None, use_errno=True).ptrace(_PTRACE_SEIZE, 0, None, None)
        return ctypes.get_errno()

    return _safely(attempt) == errno.ESRCH


def may_see_kernel() -> bool:
    return not perf_refusal(flags=Flag(0))


def _setting(name: str) -> int | None:
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else None


def perf_allowance() -> int:
    """The bytes of rings that a user may lock for each processor, beside `ulimit -l`."""
    return (_setting("perf_event_mlock_kb") or 0) << 10


def perf_remedy(level: int) -> str:
    """The step that allows what perf_event_paranoid allows at a level."""
    paranoid = _setting("perf_event_paranoid")
    if paranoid is None:
        return "use a kernel built with CONFIG_PERF_EVENTS"
    refusal, by_setting = perf_refusal(), f"`sudo sysctl kernel.perf_event_paranoid={level}`"
    # At their own levels above 2, Debian and Ubuntu refuse all events, even with CAP_PERFMON.
    # Other kernels take those levels for 2.
    needs_admin = paranoid > _HIGHEST_USUAL_PARANOIA and refusal and not has(CAP_SYS_ADMIN)
    # The setting refuses with EACCES, and filters with something else.
    if is_confined() and refusal and not (needs_admin and refusal == errno.EACCES):
        step = "allow perf_event_open in the seccomp filter (Docker: `--cap-add PERFMON`)"
        return f"{step}, and run {by_setting} on the host" if needs_admin else step
    if paranoid > level and (needs_admin or not refusal):
        return f"run with {'CAP_SYS_ADMIN' if needs_admin else 'CAP_PERFMON'}, or {by_setting}"
    if refusal not in (0, errno.EACCES, errno.EPERM):
        return f"use a kernel that has them; this one answers '{os.strerror(refusal)}'"
    return "perf_event_paranoid allows it, so look for a security policy (SELinux, AppArmor)"


def ptrace_scope() -> int:
    return _setting("yama/ptrace_scope") or 0


def may_read_others() -> bool:
    """Whether Yama lets this user read processes that the recorder did not start."""
    scope = ptrace_scope()
    return scope == 0 or (scope < _YAMA_FORBIDS_ALL and has(CAP_SYS_PTRACE))


def ptrace_remedy() -> str:
    if ptrace_scope() >= _YAMA_FORBIDS_ALL:
        return "boot with a kernel.yama.ptrace_scope below 3"
    by_setting = ", or `sudo sysctl kernel.yama.ptrace_scope=0`" if ptrace_scope() else ""
    return f"run as its user with no fewer privileges, or with CAP_SYS_PTRACE{by_setting}"


def attach_refusal() -> str | None:
    """Why no running process can be sampled here, with the remedy."""
    if not perf_refusal() or may_call_ptrace():
        return None
    return (
        "the kernel refuses both perf events and ptrace, and --pid needs one of them; allow ptrace "
        "in the seccomp filter (Docker: `--cap-add SYS_PTRACE`), or start the program with "
        "`cutaway record`"
    )


def available_events() -> list[str]:
    return [name for name, event in KNOWN.items() if not event_refusal(event, lists_others=False)]


def event_refusal(event: Event, lists_others: bool = True) -> str | None:
    """Why an event cannot be recorded here, with the remedy."""
    if perf_refusal():
        return f"the kernel refuses perf events; {perf_remedy(2)}"
    if event.needs_kernel and not may_see_kernel():
        return (
            f"{event.name} happen in the kernel, which this user may not sample; {perf_remedy(1)}"
        )
    if not (refusal := perf_refusal(event)):
        return None
    if refusal == errno.EBUSY:
        reason = "another program has taken the counters for itself"
    elif refusal in (errno.EACCES, errno.EPERM):
        reason = "a security policy forbids it"
    elif not event.is_hardware or not perf_refusal(KNOWN["instructions"]):
        reason = "this processor lacks that event"
    elif not _safely(lambda: refusal_of([event._replace(period=0)], Flag.USER_ONLY)):
        reason = "this machine's counters cannot interrupt, which sampling needs"
    else:
        reason = "this machine has no hardware counters (a virtual one needs a PMU from its host)"
    return (
        f"cannot record {event.name}: {reason}; it has: "
        f"{', '.join(available_events()) if lists_others else ''}"
    )


def may_try_perf() -> bool:
    """Unless a filter could kill it for asking, the agent finds out for itself."""
    return not is_confined() or not perf_refusal()
