"""The perf events that the sampler outside reads, for each thread on each processor."""

import ctypes
import fcntl
import itertools
import os
import select
import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from cutaway.recorder import capabilities
from cutaway.recorder.counter_times import Counted, Place
from cutaway.recorder.counters import SamplingPlan
from cutaway.recorder.outside_library import library
from cutaway.recorder.perf import Flag, Precision, open_event
from cutaway.recorder.perf_events import NOTHING, Event
from cutaway.recorder.rings import Ring, map_rings
from cutaway.recorder.settings import Settings

_ENABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2405, 0x80082407
_STACK_BYTES_IF_FREQUENT, _HIGHEST_SPARSE_RATE = 16 << 10, 100


class _Watch(NamedTuple):
    """The events that were opened on one thread. Its later threads and children inherit them."""

    task: int
    descriptors: list[int]
    places: list[Place]


class Watches:
    """Each goes by a number above 0."""

    def __init__(self, settings: Settings, events: Sequence[Event]) -> None:
        self._settings, self.events = settings, events
        self.lacks_system_time = bool(events) and not capabilities.may_see_kernel()
        self._flags = Flag.USER_ONLY if self.lacks_system_time else Flag(0)
        self._plan = SamplingPlan(events, self._flags)
        self.warnings = self._plan.warnings()
        self._opened = ExitStack()
        self._rings: list[Ring] = []
        self._watches: dict[int, _Watch] = {}
        self._numbers = itertools.count(1)

    def __contains__(self, number: int) -> bool:
        return number in self._watches

    @property
    def places(self) -> list[Place]:
        return [place for watch in self._watches.values() for place in watch.places]

    def map_rings(self) -> None:
        if self._rings:
            return
        is_sparse = self._settings.is_endless and self._settings.first_rate <= _HIGHEST_SPARSE_RATE
        self._rings = map_rings(self._opened, is_sparse)
        for ring in self._rings:
            start = ctypes.addressof(ctypes.c_char.from_buffer(ring.memory))
            library().cutaway_add_ring(start, ring.size, ring.cpu, ring.descriptor)

    def open(self, tasks: Sequence[int], flags: Flag, is_cgroup: bool = False) -> list[int]:
        """They are not enabled yet. A thread that has ended gets none."""
        self.map_rings()
        flags |= self._flags | Flag.DISABLED
        if not self._settings.is_wide:
            flags |= Flag.NO_KERNEL_FRAMES
        numbers = []
        for task in tasks:
            numbers.append(number := next(self._numbers))
            self._watches[number] = _Watch(task, [], [])
            try:
                for ring in self._rings:
                    self._open_events(number, ring, flags, is_cgroup)
            except OSError as error:
                self.close(numbers.pop())
                if not isinstance(error, ProcessLookupError):
                    raise
        return numbers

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
            library().cutaway_add_event_id(event_id, indexes.get(event.name, 0), descriptor, number)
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

    def enable(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            # A group's leader comes after its members, and a reference after what it times.
            for descriptor in reversed(self._watches[number].descriptors):
                fcntl.ioctl(descriptor, _ENABLE, 0)

    def close(self, number: int) -> None:
        library().cutaway_forget_watch(number)
        for descriptor in self._watches.pop(number).descriptors:
            os.close(descriptor)

    def close_finished(self) -> None:
        """An event hangs up once its thread has ended, and all that inherited it."""
        poll, number_of = select.poll(), {}
        for number, watch in self._watches.items():
            for descriptor in watch.descriptors[:1]:
                poll.register(descriptor, 0)
                number_of[descriptor] = number
        for descriptor, _ in poll.poll(0):
            self.close(number_of[descriptor])

    def close_all(self) -> None:
        """Once the sampler has ended."""
        for watch in self._watches.values():
            for descriptor in watch.descriptors:
                os.close(descriptor)
        self._opened.close()


def _stack_bytes(event: Event, ring: Ring) -> int:
    is_frequent = event.period < 100
    return min(ring.stack_bytes, _STACK_BYTES_IF_FREQUENT) if is_frequent else ring.stack_bytes
