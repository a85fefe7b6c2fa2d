"""Drives the sampler that works from outside a program. native/outside/outside.h declares it."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import signal
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.spool import PAGE_BYTES
from cutaway.recorder import capabilities
from cutaway.recorder.agent import library_path
from cutaway.recorder.events import KNOWN, MOST_EVENTS, Event
from cutaway.recorder.perf import Flag, open_event
from cutaway.recorder.processors import processor_times
from cutaway.recorder.settings import Settings

_REQUEST = struct.Struct(f"<{5 + 3 * MOST_EVENTS}Q")
_SET_OUTPUT, _GET_ID = 0x2405, 0x80082407
_ALL_RINGS, _LARGEST_RING, _SMALLEST_RING = 256 << 20, 32 << 20, 128 << 10
_STACK_BYTES, _STACK_BYTES_IF_FREQUENT = 48 << 10, 16 << 10


class OutsideSampler:
    """There can be one in a process's life."""

    def __init__(self, settings: Settings, has_agent: bool) -> None:
        self._settings, self._has_agent = settings, has_agent
        clock = KNOWN["cpu-clock" if settings.is_wide else "task-clock"]
        self.events = settings.sampled_events or (
            () if has_agent else (clock._replace(period=settings.period),)
        )
        for event in self.events:
            if refusal := capabilities.event_refusal(event):
                raise CutawayError(refusal)
        self._library = ctypes.CDLL(str(library_path("outside")))
        self._rings: dict[int, tuple[int, mmap.mmap]] = {}
        self._descriptors: list[int] = []
        self._thread = threading.Thread(target=self._library.cutaway_run, daemon=True)

    def watch_next_child(self) -> None:
        self._watch([threading.get_native_id()], Flag.INHERIT | Flag.DISABLED | Flag.START_AT_EXEC)

    def watch_threads(self, tids: Sequence[int]) -> None:
        _allow_many_descriptors()
        try:
            self._watch(tids, Flag.INHERIT)
        except PermissionError as error:
            raise CutawayError(
                f"the kernel refuses to sample that process; {capabilities.ptrace_remedy()}"
            ) from error

    def watch_everything(self, cgroup: Path | None) -> None:
        task = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY) if cgroup else -1
        try:
            self._watch([task], Flag.NOT_IDLE, is_cgroup=bool(cgroup))
        except PermissionError as error:
            raise CutawayError(
                f"the kernel refuses to sample other processes; {capabilities.perf_remedy(0)}"
            ) from error
        except OSError as error:
            if not cgroup or error.errno not in (errno.EBADF, errno.ENOENT, errno.EINVAL):
                raise
            raise CutawayError(
                f"{cgroup} is not a cgroup that perf events can follow; name a folder of the "
                "cgroup2 tree"
            ) from error

    def _watch(self, tasks: Sequence[int], flags: Flag, is_cgroup: bool = False) -> None:
        if self.events and not capabilities.may_see_kernel():
            flags |= Flag.USER_ONLY
        if not self._settings.is_wide:
            flags |= Flag.NO_KERNEL_FRAMES
        cpus = [int(cpu) for cpu in processor_times()]
        for task in tasks:
            with suppress(ProcessLookupError):
                for cpu in cpus:
                    for index, event in enumerate(self.events):
                        news = Flag(0) if index else Flag.NEWS
                        self._add(
                            open_event(
                                event, flags | news, task, cpu, _stack_bytes(event), is_cgroup
                            ),
                            index,
                            cpu,
                            len(cpus),
                        )

    def _add(self, descriptor: int, index: int, cpu: int, cpu_count: int) -> None:
        self._descriptors.append(descriptor)
        (event_id,) = struct.unpack("Q", fcntl.ioctl(descriptor, _GET_ID, bytes(8)))
        self._library.cutaway_add_event_id(ctypes.c_uint64(event_id), ctypes.c_uint64(index))
        if cpu in self._rings:
            fcntl.ioctl(descriptor, _SET_OUTPUT, self._rings[cpu][0])
            return
        ring = _map_ring(descriptor, cpu_count)
        self._rings[cpu] = descriptor, ring
        start = ctypes.byref(ctypes.c_char.from_buffer(ring))
        self._library.cutaway_add_ring(start, ctypes.c_uint64(len(ring) - PAGE_BYTES))

    def start(self, spool: Path, origin: int, pids: Sequence[int], child: int = 0) -> None:
        _allow_many_descriptors()
        numbers = [origin, child, self._has_agent, self._settings.is_wide, len(self.events)]
        numbers += [number for event in self.events for number in event[1:]]
        request = _REQUEST.pack(*numbers, *[0] * 3 * (MOST_EVENTS - len(self.events)))
        self._library.cutaway_begin(bytes(spool), request)
        for pid in pids:
            self._library.cutaway_follow(pid)
        if self.events and not child:  # A stopped tracer would hold up the program.
            signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        self._thread.start()

    def stop(self) -> None:
        self._library.cutaway_end()
        self._thread.join()
        while self._descriptors:
            os.close(self._descriptors.pop())


def _stack_bytes(event: Event) -> int:
    return _STACK_BYTES_IF_FREQUENT if event.period < 100 else _STACK_BYTES


def _map_ring(descriptor: int, cpu_count: int) -> mmap.mmap:
    """As large as the limit on locked memory allows."""
    budget = _ALL_RINGS
    if os.geteuid() and (limit := resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]) >= 0:
        budget = min(budget, limit + (512 << 10) * cpu_count)
    size = min(1 << (budget // cpu_count).bit_length() - 1, _LARGEST_RING)
    while size >= _SMALLEST_RING:
        with suppress(OSError):
            return mmap.mmap(descriptor, PAGE_BYTES + size)
        size //= 2
    raise CutawayError(
        "no memory can be locked for perf events; raise `ulimit -l` or kernel.perf_event_mlock_kb"
    )


def _allow_many_descriptors() -> None:
    """Only after the program has started, or it would inherit the limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
