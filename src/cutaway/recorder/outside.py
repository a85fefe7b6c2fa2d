"""Drives the sampler that works from outside a program."""

import errno
import os
import resource
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.recorder import capabilities
from cutaway.recorder.counter_times import CounterTimesReader
from cutaway.recorder.outside_library import library
from cutaway.recorder.perf import Flag
from cutaway.recorder.perf_events import KNOWN, Event
from cutaway.recorder.processors import processor_times
from cutaway.recorder.settings import Settings
from cutaway.recorder.watches import Watches
from cutaway.spool.sampling import AskedEvent, Request, Stops

_SPARE_DESCRIPTORS, _DESCRIPTORS_FOR_FILES = 16, 128


class OutsideSampler:
    """There can be one in a process's life."""

    def __init__(self, settings: Settings, has_agent: bool, uses_stops: bool = False) -> None:
        self._settings = settings
        clock = KNOWN["cpu-clock" if settings.is_wide else "task-clock"]
        needs_clock = settings.is_sampled and not has_agent and not uses_stops
        events = settings.sampled_events or (
            (clock._replace(period=settings.period),) if needs_clock else ()
        )
        for event in events:
            if refusal := capabilities.event_refusal(event):
                raise CutawayError(refusal)
        self._request = Request(
            has_agent=has_agent,
            is_wide=settings.is_wide,
            reads_ahead=not has_agent and capabilities.may_copy_own_memory(),
            stops=Stops.ALWAYS if uses_stops else Stops.NEVER,
        )
        self._use(Watches(settings, events))
        self._times_reader: CounterTimesReader | None = None
        self.ended_at = 0
        """On the monotonic clock. To close thousands of events takes a while more."""
        self._thread = threading.Thread(target=library().cutaway_run, daemon=True)

    def _use(self, watches: Watches) -> None:
        self.watches = watches
        self._request.event_count = len(watches.events)
        for index, event in enumerate(watches.events):
            self._request.events[index] = AskedEvent(
                type=event.type, config=event.config, period=event.period
            )

    @property
    def events(self) -> Sequence[Event]:
        return self.watches.events

    @property
    def warnings(self) -> list[str]:
        return self.watches.warnings

    @property
    def lacks_system_time(self) -> bool:
        return self.watches.lacks_system_time

    def _watch(self, tasks: Sequence[int], flags: Flag, is_cgroup: bool = False) -> list[int]:
        if not self.events:
            return []
        with _many_descriptors():
            return self.watches.open(tasks, flags, is_cgroup)

    def watch_next_child(self) -> None:
        self._watch([threading.get_native_id()], Flag.INHERIT | Flag.START_AT_EXEC)

    def watch_threads(self, tids: Sequence[int]) -> None:
        try:
            numbers = self._watch(tids, Flag.INHERIT)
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
        # Only now: opening thousands takes a while, in which nobody would read the samples.
        self.watches.enable(numbers)

    def watch_everything(self, cgroup: Path | None) -> None:
        task = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY) if cgroup else -1
        try:
            self.watches.enable(self._watch([task], Flag.NOT_IDLE, is_cgroup=bool(cgroup)))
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

    def allow_stops(self) -> None:
        """Before `open_spool`: they may take over from events that miss much system time."""
        self._request.stops = Stops.IF_MUCH_IS_MISSED

    def open_spool(self, spool: Path, origin: int, watches_idleness: bool = False) -> None:
        """Apart from `start`, so that it can fail before a program has been launched."""
        self._request.start, self._request.watches_idleness = origin, watches_idleness
        if not library().cutaway_begin(bytes(spool), self._request):
            raise CutawayError("the sampler cannot map the spool; check `ulimit -v`")

    def start(self, pids: Sequence[int]) -> None:
        _allow_many_descriptors()
        for pid in pids:
            library().cutaway_follow(pid)
        self._thread.start()
        if places := self.watches.places:
            self._times_reader = CounterTimesReader(places, library().cutaway_note_counter_times)

    def admit_guests(self) -> bool:
        """Whether they can be sampled. Call it before each; see guests.py."""
        if self._request.is_for_guests or self.events or not self._settings.is_sampled:
            return True
        if not capabilities.perf_refusal():
            clock = KNOWN["task-clock"]._replace(period=self._settings.period)
            watches = Watches(self._settings, [clock])
            watches.map_rings()  # It may fail, and then nothing must have changed.
            self._use(watches)
        elif capabilities.may_call_ptrace():
            self._request.stops = Stops.ALWAYS
        else:
            return False
        self._request.is_for_guests = True
        library().cutaway_admit_guests(self._request)
        return True

    @property
    def watches_for_guests(self) -> Watches | None:
        """None if they need no events of their own: they inherit the program's, or are stopped."""
        return self.watches if self._request.is_for_guests and self.events else None

    def stop(self) -> None:
        if self._times_reader:
            self._times_reader.stop()
        library().cutaway_end()
        self._thread.join()
        self.ended_at = time.monotonic_ns()
        self.watches.close_all()

    @property
    def saw_only_waits(self) -> bool:
        return bool(library().cutaway_saw_only_waits())


def has_descriptors_for(thread_count: int) -> bool:
    """A perf event takes one for each thread on each processor."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    return thread_count * len(processor_times()) + _DESCRIPTORS_FOR_FILES < most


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
