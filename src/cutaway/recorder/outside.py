"""Drives the sampler that works from outside a program. native/outside/outside.h declares it."""

import ctypes
import errno
import fcntl
import os
import resource
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.recorder import capabilities
from cutaway.recorder.agent import library_path
from cutaway.recorder.perf import Flag, open_event
from cutaway.recorder.perf_events import KNOWN, MOST_EVENTS, Event
from cutaway.recorder.processors import processor_times
from cutaway.recorder.rings import Ring, map_rings
from cutaway.recorder.settings import Settings

_REQUEST = struct.Struct(f"<{8 + 3 * MOST_EVENTS}Q")
_ENABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2405, 0x80082407
_STACK_BYTES_IF_FREQUENT, _HIGHEST_SPARSE_RATE = 16 << 10, 100
_SPARE_DESCRIPTORS, _DESCRIPTORS_FOR_FILES = 16, 128


class OutsideSampler:
    """There can be one in a process's life."""

    def __init__(self, settings: Settings, has_agent: bool, uses_stops: bool = False) -> None:
        self._settings, self._has_agent, self._uses_stops = settings, has_agent, uses_stops
        clock = KNOWN["cpu-clock" if settings.is_wide else "task-clock"]
        self.events = settings.sampled_events or (
            () if has_agent or uses_stops else (clock._replace(period=settings.period),)
        )
        for event in self.events:
            if refusal := capabilities.event_refusal(event):
                raise CutawayError(refusal)
        self.lacks_system_time = bool(self.events) and not capabilities.may_see_kernel()
        self._library = ctypes.CDLL(str(library_path("outside")))
        self._reads_ahead = not has_agent and capabilities.may_copy_own_memory()
        self._opened = ExitStack()
        self._descriptors: list[int] = []
        self.ended_at = 0
        """On the monotonic clock. To close thousands of events takes a while more."""
        self._thread = threading.Thread(target=self._library.cutaway_run, daemon=True)

    def watch_next_child(self) -> None:
        flags = Flag.INHERIT | Flag.DISABLED | Flag.START_AT_EXEC
        self._watch([threading.get_native_id()], flags)

    def watch_threads(self, tids: Sequence[int]) -> None:
        try:
            # Opening thousands takes a while, in which nobody would read the samples.
            self._watch(tids, Flag.INHERIT | Flag.DISABLED)
        except PermissionError as error:
            raise CutawayError(
                f"the kernel refuses to sample that process; {capabilities.ptrace_remedy()}"
            ) from error
        for descriptor in self._descriptors:
            fcntl.ioctl(descriptor, _ENABLE, 0)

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
        if not self.events:
            return
        if not capabilities.may_see_kernel():
            flags |= Flag.USER_ONLY
        if not self._settings.is_wide:
            flags |= Flag.NO_KERNEL_FRAMES
        is_sparse = self._settings.is_endless and self._settings.rate <= _HIGHEST_SPARSE_RATE
        with _many_descriptors():
            rings = map_rings(self._opened, is_sparse)
            for ring in rings:
                start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(ring.memory)))
                size = ctypes.c_uint64(ring.size)
                self._library.cutaway_add_ring(start, size, ring.cpu, ring.descriptor)
            for task in tasks:
                with suppress(ProcessLookupError):
                    for ring in rings:
                        self._open_events(task, ring, flags, is_cgroup)

    def _open_events(self, task: int, ring: Ring, flags: Flag, is_cgroup: bool) -> None:
        holds_threads = not self._settings.is_wide  # See native/outside/holders.h.
        news = Flag.NEWS | Flag.SWITCHES if holds_threads else Flag.NEWS
        for index, event in enumerate(self.events):
            descriptor = open_event(
                event,
                flags if index else flags | news,
                task,
                ring.cpu,
                _stack_bytes(event, ring),
                is_cgroup,
                # To hold a thread is itself a context switch, which must not lead to the next.
                wakes_reader=holds_threads and not event.needs_kernel,
            )
            self._opened.callback(os.close, descriptor)
            self._descriptors.append(descriptor)
            (event_id,) = struct.unpack("Q", fcntl.ioctl(descriptor, _GET_ID, bytes(8)))
            self._library.cutaway_add_event_id(
                ctypes.c_uint64(event_id), ctypes.c_uint64(index), descriptor
            )
            fcntl.ioctl(descriptor, _SET_OUTPUT, ring.descriptor)

    def start(
        self,
        spool: Path,
        origin: int,
        pids: Sequence[int],
        child: int = 0,
        watches_idleness: bool = False,
        may_turn_to_stops: bool = False,
    ) -> None:
        _allow_many_descriptors()
        request = request_bytes(
            origin,
            self._has_agent,
            self._settings.is_wide,
            self.events,
            uses_stops=self._uses_stops,
            may_turn_to_stops=may_turn_to_stops and self.lacks_system_time,
            watches_idleness=watches_idleness,
            reads_ahead=self._reads_ahead,
        )
        self._library.cutaway_begin(bytes(spool), request)
        for pid in pids:
            self._library.cutaway_follow(pid)
        self._thread.start()

    def stop(self) -> None:
        self._library.cutaway_end()
        self._thread.join()
        self.ended_at = time.monotonic_ns()
        self._opened.close()

    @property
    def saw_only_waits(self) -> bool:
        self._library.cutaway_saw_only_waits.restype = ctypes.c_bool
        return bool(self._library.cutaway_saw_only_waits())


def has_descriptors_for(thread_count: int) -> bool:
    """A perf event takes one for each thread on each processor."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    return thread_count * len(processor_times()) + _DESCRIPTORS_FOR_FILES < most


def request_bytes(
    origin: int,
    has_agent: bool,
    is_wide: bool,
    events: Sequence[Event],
    *,
    uses_stops: bool = False,
    may_turn_to_stops: bool = False,
    watches_idleness: bool = False,
    reads_ahead: bool = False,
) -> bytes:
    numbers = [origin, has_agent, is_wide, uses_stops, may_turn_to_stops, watches_idleness]
    numbers += [reads_ahead, len(events)]
    numbers += [number for event in events for number in event[1:]]
    return _REQUEST.pack(*numbers, *[0] * 3 * (MOST_EVENTS - len(events)))


def _stack_bytes(event: Event, ring: Ring) -> int:
    is_frequent = event.period < 100
    return min(ring.stack_bytes, _STACK_BYTES_IF_FREQUENT) if is_frequent else ring.stack_bytes


@contextmanager
def _many_descriptors() -> Iterator[None]:
    """Lifts the limit for a while. Some low numbers stay free, to start the program with."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as cleanup:
        _allow_many_descriptors()
        cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(_SPARE_DESCRIPTORS):
            cleanup.callback(os.close, os.open("/", os.O_PATH))
        yield


def _allow_many_descriptors() -> None:
    """Not while the program starts, or it would inherit the limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
