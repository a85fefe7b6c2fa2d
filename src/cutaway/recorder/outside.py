"""Drives the sampler that works from outside a program. native/outside/outside.h declares it."""

import ctypes
import errno
import fcntl
import itertools
import os
import resource
import select
import struct
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.recorder import capabilities
from cutaway.recorder.agent import library_path
from cutaway.recorder.counter_times import Counted, CounterTimesReader, Place
from cutaway.recorder.counters import SamplingPlan
from cutaway.recorder.perf import Flag, Precision, open_event
from cutaway.recorder.perf_events import KNOWN, MOST_EVENTS, NOTHING, Event
from cutaway.recorder.processors import processor_times
from cutaway.recorder.rings import Ring, map_rings
from cutaway.recorder.settings import Settings

_REQUEST = struct.Struct(f"<{9 + 3 * MOST_EVENTS}Q")
_ENABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2405, 0x80082407
_STACK_BYTES_IF_FREQUENT, _HIGHEST_SPARSE_RATE = 16 << 10, 100
_SPARE_DESCRIPTORS, _DESCRIPTORS_FOR_FILES = 16, 128


class _Watch(NamedTuple):
    """The events that were opened on one thread. Its later threads and children inherit them."""

    task: int
    descriptors: list[int]
    places: list[Place]


class OutsideSampler:
    """There can be one in a process's life."""

    def __init__(self, settings: Settings, has_agent: bool, uses_stops: bool = False) -> None:
        self._settings, self._has_agent, self._uses_stops = settings, has_agent, uses_stops
        clock = KNOWN["cpu-clock" if settings.is_wide else "task-clock"]
        needs_clock = settings.is_sampled and not has_agent and not uses_stops
        self.events = settings.sampled_events or (
            (clock._replace(period=settings.period),) if needs_clock else ()
        )
        for event in self.events:
            if refusal := capabilities.event_refusal(event):
                raise CutawayError(refusal)
        self.lacks_system_time = bool(self.events) and not capabilities.may_see_kernel()
        self._plan = self._plan_events()
        self.warnings = self._plan.warnings()
        self._times_reader: CounterTimesReader | None = None
        self._library = ctypes.CDLL(str(library_path("outside")))
        self._reads_ahead = not has_agent and capabilities.may_copy_own_memory()
        self._opened = ExitStack()
        self._rings: list[Ring] = []
        self._watches: dict[int, _Watch] = {}
        self._watch_numbers = itertools.count(1)
        self._expected: dict[int, list[int]] = {}
        self._is_for_guests = False
        self._origin = 0
        self.ended_at = 0
        """On the monotonic clock. To close thousands of events takes a while more."""
        self._thread = threading.Thread(target=self._library.cutaway_run, daemon=True)

    def _plan_events(self) -> SamplingPlan:
        return SamplingPlan(self.events, Flag.USER_ONLY if self.lacks_system_time else Flag(0))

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
        except OSError as error:
            if error.errno != errno.EMFILE:
                raise
            raise CutawayError(
                f"each event takes a descriptor for each of {len(tids):,} threads on each "
                "processor; raise `ulimit -n`, or record fewer events"
            ) from error
        self._enable(list(self._watches))

    def _enable(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            # A group's leader comes after its members, and a reference after what it times.
            for descriptor in reversed(self._watches[number].descriptors):
                fcntl.ioctl(descriptor, _ENABLE, 0)

    def admit_guests(self) -> bool:
        """Whether they can be sampled. Call it before each; see guests.py."""
        if self._is_for_guests or self.events or not self._settings.is_sampled:
            return True
        if not capabilities.perf_refusal():
            self._map_rings()
            self.events = (KNOWN["task-clock"]._replace(period=self._settings.period),)
            self.lacks_system_time = not capabilities.may_see_kernel()
            self._plan = self._plan_events()
        elif capabilities.may_call_ptrace():
            self._uses_stops = True
        else:
            return False
        self._is_for_guests = True
        request = request_bytes(
            self._origin,
            has_agent=True,
            is_wide=False,
            events=self.events,
            uses_stops=self._uses_stops,
            is_for_guests=True,
        )
        self._library.cutaway_admit_guests(request)
        return True

    def expect_guest(self, pid: int, tid: int, exec_id: int) -> None:
        if self._is_for_guests:
            self._close_finished()
            flags = Flag.INHERIT | Flag.DISABLED | Flag.START_AT_EXEC
            self._expected[pid] = self._watch([tid], flags)
        self._library.cutaway_expect_guest(pid, exec_id)

    def forget_guest(self, pid: int) -> None:
        for number in self._expected.pop(pid, []):
            self._close(number)
        self._library.cutaway_expect_guest(pid, 0)

    def adopt_guest(self, family: Mapping[int, Sequence[int]], exec_id: int) -> None:
        """The threads of each process, with the spawned one first."""
        self._library.cutaway_adopt_guest(next(iter(family)), exec_id)
        for pid in family:
            self._library.cutaway_follow_guest(pid)
        if self._is_for_guests:
            tids = [tid for threads in family.values() for tid in threads]
            self._enable(self._watch(tids, Flag.INHERIT | Flag.DISABLED))
            self._close_finished()

    def _close_finished(self) -> None:
        """An event hangs up once its thread has ended, and all that inherited it."""
        poll, number_of = select.poll(), {}
        for number, watch in self._watches.items():
            for descriptor in watch.descriptors[:1]:
                poll.register(descriptor, 0)
                number_of[descriptor] = number
        for descriptor, _ in poll.poll(0):
            self._close(number_of[descriptor])
        self._expected = {
            pid: numbers
            for pid, numbers in self._expected.items()
            if any(number in self._watches for number in numbers)
        }

    def _close(self, number: int) -> None:
        self._library.cutaway_forget_watch(ctypes.c_uint64(number))
        for descriptor in self._watches.pop(number).descriptors:
            os.close(descriptor)

    def watch_everything(self, cgroup: Path | None) -> None:
        task = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY) if cgroup else -1
        try:
            self._enable(self._watch([task], Flag.NOT_IDLE | Flag.DISABLED, bool(cgroup)))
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

    def _watch(self, tasks: Sequence[int], flags: Flag, is_cgroup: bool = False) -> list[int]:
        """Returns the numbers of the new watches."""
        if not self.events:
            return []
        if not capabilities.may_see_kernel():
            flags |= Flag.USER_ONLY
        if not self._settings.is_wide:
            flags |= Flag.NO_KERNEL_FRAMES
        numbers = []
        with nullcontext() if self._is_for_guests else _many_descriptors():
            self._map_rings()
            for task in tasks:
                numbers.append(number := next(self._watch_numbers))
                self._watches[number] = _Watch(task, [], [])
                try:
                    for ring in self._rings:
                        self._open_events(number, ring, flags, is_cgroup)
                except OSError as error:
                    self._close(numbers.pop())
                    if not isinstance(error, ProcessLookupError):
                        raise
        return numbers

    def _map_rings(self) -> None:
        if self._rings:
            return
        is_sparse = self._settings.is_endless and self._settings.rate <= _HIGHEST_SPARSE_RATE
        self._rings = map_rings(self._opened, is_sparse)
        for ring in self._rings:
            start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(ring.memory)))
            size = ctypes.c_uint64(ring.size)
            self._library.cutaway_add_ring(start, size, ring.cpu, ring.descriptor)

    def _open_events(self, number: int, ring: Ring, flags: Flag, is_cgroup: bool) -> None:
        task, descriptors, places = self._watches[number]
        holds_threads = not self._settings.is_wide  # See native/outside/holders.h.
        news = Flag.NEWS | Flag.SWITCHES if holds_threads else Flag.NEWS
        indexes = {event.name: index for index, event in enumerate(self.events)}
        earlier_count = len(descriptors)

        def add(event: Event, leader: int = -1, precision: Precision = Precision.SKID) -> int:
            descriptor = open_event(
                event,
                flags | news if len(descriptors) == earlier_count else flags,
                task,
                ring.cpu,
                _stack_bytes(event, ring),
                is_cgroup,
                # To hold a thread is itself a context switch, which must not lead to the next.
                wakes_reader=holds_threads and not event.needs_kernel,
                leader=leader,
                precision=precision,
            )
            descriptors.append(descriptor)
            (event_id,) = struct.unpack("Q", fcntl.ioctl(descriptor, _GET_ID, bytes(8)))
            self._library.cutaway_add_event_id(
                ctypes.c_uint64(event_id),
                ctypes.c_uint64(indexes.get(event.name, 0)),
                descriptor,
                ctypes.c_uint64(number),
            )
            fcntl.ioctl(descriptor, _SET_OUTPUT, ring.descriptor)
            return descriptor

        if ring.cpu in self._plan.kind_of:
            places.append(Place(ring.cpu, self._plan.kind_of[ring.cpu], reference=add(NOTHING)))
        for group in self._plan.groups_on(ring.cpu):
            leader = -1
            for event in group.events:
                descriptor = add(event, leader, group.precision)
                leader = descriptor if leader < 0 else leader
                if event.is_hardware:
                    places[-1].counted.append(Counted(indexes[event.name], descriptor))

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
        self._origin = origin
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
        if places := [place for watch in self._watches.values() for place in watch.places]:
            self._times_reader = CounterTimesReader(
                places, lambda times: self._library.cutaway_note_counter_times(ctypes.byref(times))
            )

    def stop(self) -> None:
        if self._times_reader:
            self._times_reader.stop()
        self._library.cutaway_end()
        self._thread.join()
        self.ended_at = time.monotonic_ns()
        for watch in self._watches.values():
            for descriptor in watch.descriptors:
                os.close(descriptor)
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
    is_for_guests: bool = False,
) -> bytes:
    numbers = [origin, has_agent, is_wide, uses_stops, may_turn_to_stops, watches_idleness]
    numbers += [reads_ahead, is_for_guests, len(events)]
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
