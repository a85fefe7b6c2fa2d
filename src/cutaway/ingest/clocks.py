"""Each thread's CPU time, from one reading of its clock to the next; and the tick clock."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.identities import Identities
from cutaway.ingest.journal import Journal
from cutaway.model.columnar import NONE, Array, Table, flag, number
from cutaway.spool.records import ClockRole

_MOST_PIECES = 10_000


@dataclass(frozen=True, eq=False)
class Readings(Table):
    thread: Array = number()
    timestamp: Array = number()
    clock: Array = number()
    is_last: Array = flag()
    """Nothing that the thread did later belongs to the recording."""
    stops_sampler: Array = flag()


@dataclass(frozen=True, eq=False)
class Spans(Table):
    """A thread ran for so much time between two moments."""

    thread: Array = number()
    timestamp: Array = number()
    end_time: Array = number()
    time: Array = number()

    def in_pieces(self, longest: int) -> "Spans":
        """Cut up evenly, so that a time filter or a pause takes only its share."""
        count = np.clip(-(-self.time // longest), 0, _MOST_PIECES)
        span = np.repeat(np.arange(len(self)), count)
        index = np.arange(len(span)) - (np.cumsum(count) - count)[span]
        length = ((self.end_time - self.timestamp) // np.maximum(count, 1))[span]
        begin = self.timestamp[span] + index * length
        return Spans.of(
            thread=self.thread[span],
            timestamp=begin,
            end_time=begin + length,
            time=self.time[span] // count[span],
        )


class ThreadClocks:
    """The readings of one slice, each thread's after its last one before."""

    def __init__(self, journal: Journal, identities: Identities, origin: int) -> None:
        self._journal, self._identities, self._origin = journal, identities, origin
        self.readings = self.latest = Readings.of()
        """`latest` has a row for each thread."""

    def advance(self, records: Array) -> None:
        earlier, births = (
            self._journal.with_carried("clocks", Readings.of()),
            self._identities.births,
        )
        newborn = np.arange(len(earlier), len(births))
        thread = self._identities.threads(records["thread"])
        self.readings = Readings.concatenate(
            [
                earlier,
                Readings.of(
                    thread=newborn, timestamp=births.timestamp[newborn], clock=births.clock[newborn]
                ),
            ]
        )
        self.add(
            Readings.of(
                thread=thread,
                timestamp=records["timestamp"] - self._origin,
                clock=records["cpu_time"],
                is_last=records["role"] == ClockRole.LAST,
                stops_sampler=records["role"] == ClockRole.STOPS_SAMPLER,
            ).take(thread != NONE)
        )

    def add(self, more: Readings) -> None:
        readings = Readings.concatenate([self.readings, more])
        self.readings = readings = readings.take(np.lexsort((readings.timestamp, readings.thread)))
        self.latest = readings.take(np.diff(readings.thread, append=NONE) != 0)
        np.maximum.at(self.latest.clock, readings.thread, readings.clock)
        self.latest.is_last[readings.thread[readings.is_last]] = True
        self._journal.carry("clocks", self.latest)

    def forget(self, forgetting: Forgetting) -> None:
        self.readings = self.latest = self.latest.take(forgetting.is_kept["threads"])
        self.latest.thread[:] = np.arange(len(self.latest))
        self._journal.carry("clocks", self.latest)

    def spans(self) -> tuple[Spans, Array]:
        """Also tells in which of them the thread's sampler was stopped."""
        readings = self.readings
        first = np.flatnonzero(np.diff(readings.thread) == 0)
        spans = Spans.of(
            thread=readings.thread[first],
            timestamp=readings.timestamp[first],
            end_time=readings.timestamp[first + 1],
            time=np.maximum(np.diff(readings.clock)[first], 0),
        )
        return spans, readings.stops_sampler[first]


@dataclass(frozen=True, eq=False)
class _TickReadings(Table):
    timestamp: Array = number()
    ticks: Array = number()


class TickClock:
    def __init__(self, journal: Journal, origin: int) -> None:
        self._journal, self._origin = journal, origin
        self.tick = 0.0
        """Its length in nanoseconds."""
        self._first = _TickReadings.of()

    def advance(self, records: Array) -> None:
        new = _TickReadings.of(timestamp=records["timestamp"], ticks=records["ticks"])
        readings = self._journal.with_carried("ticks", new)
        if not len(readings):
            return
        ends = readings.take(np.array([readings.timestamp.argmin(), readings.timestamp.argmax()]))
        self._journal.carry("ticks", ends)
        self.tick = float(np.ptp(ends.timestamp) / max(np.ptp(ends.ticks), 1))
        self._first = ends.take(np.array([0]))

    def time_at(self, ticks: Array) -> Array:
        """Since the start of the recording."""
        if not len(ticks):
            return ticks
        elapsed = ((ticks - self._first.ticks) * self.tick).astype(np.int64)
        result: Array = self._first.timestamp - self._origin + elapsed
        return result

    def nanoseconds(self, ticks: Array) -> Array:
        return np.rint(np.maximum(ticks, 0) * self.tick).astype(np.int64)
