"""Finding the moment that comes last before another, on the same channel."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, Table, number, reference

_LONGEST_LINE = 2**62


class _Index(NamedTuple):
    """Lays the channels' times end to end on one line, so that one search finds both."""

    channels: Array
    first_row: Array
    """Of each channel, and one past the last."""
    earliest: Array
    latest: Array
    shift: Array
    """What a channel's times are moved by."""
    line: Array


@dataclass(frozen=True, eq=False)
class Moments(Table):
    """Such as the releases of locks, or the births of threads by their tids."""

    channel: Array = number()
    time: Array = number()
    thread: Array = reference("threads", optional=True)
    context: Array = reference("contexts", optional=True)
    stack: Array = reference("stacks", optional=True)

    def in_order(self) -> "Moments":
        return self.take(np.lexsort((self.time, self.channel)))

    @cached_property
    def _index(self) -> _Index:
        first_row = np.flatnonzero(np.r_[True, self.channel[1:] != self.channel[:-1], True])
        earliest, latest = self.time[first_row[:-1]], self.time[first_row[1:] - 1]
        length = latest - earliest + 3  # with a free place on either side
        if length.sum(dtype=float) > _LONGEST_LINE:  # Many channels for days: slow, but exact.
            length = length.astype(object)
        shift = np.cumsum(length) - length - earliest
        line = self.time + np.repeat(shift, np.diff(first_row))
        return _Index(self.channel[first_row[:-1]], first_row, earliest, latest, shift, line)

    def _search(
        self, channel: Array, time: Array, is_after_equals: bool
    ) -> tuple[Array, Array, Array]:
        """Where each would be inserted, and the range of rows that its channel has."""
        if not len(self):
            return (nowhere := np.zeros(len(time), np.int64)), nowhere, nowhere
        index = self._index
        begin = index.first_row[rank := np.searchsorted(index.channels, channel)]
        np.minimum(rank, len(index.channels) - 1, out=rank)
        known = np.flatnonzero(index.channels[rank] == channel)
        rank, position, end = rank[known], begin.copy(), begin.copy()
        on_line = np.clip(time[known], (index.earliest - 1)[rank], (index.latest + 1)[rank])
        on_line = on_line + index.shift[rank]
        position[known] = np.searchsorted(
            index.line, on_line, "right" if is_after_equals else "left"
        )
        end[known] = index.first_row[1:][rank]
        return position, begin, end

    def position(self, channel: Array, time: Array, is_after_equals: bool) -> Array:
        """Where each (channel, time) would be inserted. The moments must be in order."""
        return self._search(channel, time, is_after_equals)[0]

    def last_until(self, channel: Array, time: Array) -> Array:
        position, begin, _ = self._search(channel, time, True)
        return np.where(position > begin, position - 1, NONE)

    def first_after(self, channel: Array, time: Array) -> Array:
        position, _, end = self._search(channel, time, True)
        return np.where(position < end, position, NONE)
