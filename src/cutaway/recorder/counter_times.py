"""Reads for how long each hardware event had a counter. ingest/multiplexing.py scales by that.

An event's own "time enabled" cannot be the measure. It goes on while the thread is on other
processors, and before Linux 6.15 it loses part of each thread that ends. So each processor gets a
software event too, which runs whenever the hardware events should have.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cutaway.recorder.perf import time_running
from cutaway.spool.records import CounterTimes

_INTERVAL, _REST_FOR_EACH_SECOND_READ = 0.25, 50


@dataclass
class Counted:
    event: int
    """Its place in the request."""
    descriptor: int
    missed: int = 0


@dataclass
class Place:
    """What one watch has on one processor."""

    cpu: int
    kind: int
    reference: int
    """The software event's descriptor."""
    counted: list[Counted] = field(default_factory=list)
    wanted: int = 0


class CounterTimesReader:
    def __init__(self, places: Sequence[Place], write: Callable[[CounterTimes], object]) -> None:
        self._places, self._write = places, write
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        with suppress(RuntimeError):  # The program's limits may allow no further thread.
            self._thread.start()

    def stop(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()
        self._read()

    def _run(self) -> None:
        rest = _INTERVAL
        while not self._is_over.wait(rest):
            start = time.thread_time()
            self._read()
            rest = max(_INTERVAL, (time.thread_time() - start) * _REST_FOR_EACH_SECOND_READ)

    def _read(self) -> None:
        wanted, missed = Counter[tuple[int, int, int]](), Counter[tuple[int, int, int]]()
        for place in self._places:
            # The reference is read first, so that the time between reads never looks missed.
            before, place.wanted = place.wanted, time_running(place.reference)
            for each in place.counted if place.wanted > before else []:
                all_missed = max(place.wanted - time_running(each.descriptor), each.missed)
                wanted[each.event, place.cpu, place.kind] += place.wanted - before
                missed[each.event, place.cpu, place.kind] += all_missed - each.missed
                each.missed = all_missed
        now = time.monotonic_ns()
        for (event, cpu, kind), length in wanted.items():
            self._write(
                CounterTimes(
                    event=event,
                    cpu=cpu,
                    core_kind=kind,
                    timestamp=now,
                    wanted=length,
                    missed=min(missed[event, cpu, kind], length),
                )
            )
