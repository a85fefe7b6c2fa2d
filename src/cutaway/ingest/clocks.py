"""Each thread's CPU time, from one reading of its clock to the next."""

from dataclasses import dataclass

import numpy as np

from cutaway.model.columnar import Array, Table, flag, number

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


def spans_between(readings: Readings) -> tuple[Spans, Array]:
    """Also tells in which of them the thread's sampler was stopped."""
    readings = readings.take(np.lexsort((readings.timestamp, readings.thread)))
    first = np.flatnonzero(np.diff(readings.thread) == 0)
    spans = Spans.of(
        thread=readings.thread[first],
        timestamp=readings.timestamp[first],
        end_time=readings.timestamp[first + 1],
        time=np.maximum(np.diff(readings.clock)[first], 0),
    )
    return spans, readings.stops_sampler[first]
