"""Finding the moment that comes last before another, on the same channel."""

from dataclasses import dataclass

import numpy as np

from cutaway.model.columnar import NONE, Array, Table, lookup, number


@dataclass(frozen=True, eq=False)
class Moments(Table):
    """Such as the releases of locks, or the births of threads by their tids."""

    channel: Array = number()
    time: Array = number()
    thread: Array = number()
    context: Array = number()
    stack: Array = number()

    def in_order(self) -> "Moments":
        return self.take(np.lexsort((self.time, self.channel)))

    def position(self, channel: Array, time: Array, is_after_equals: bool) -> Array:
        """Where each (channel, time) would be inserted. The moments must be in order."""
        starts = np.flatnonzero(np.append(True, self.channel[1:] != self.channel[:-1]))[: len(self)]
        channels = self.channel[starts]
        rank = np.searchsorted(channels, channel)
        result = np.append(starts, len(self))[rank]
        known = np.flatnonzero(result < len(self))
        known = known[channels[rank[known]] == channel[known]]
        # NumPy orders complex numbers by their real parts first. Floats hold 104 days exactly.
        own_rank = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self)))
        earliest = self.time.min() if len(self) else 0
        result[known] = np.searchsorted(
            _pairs(own_rank, self.time - earliest),
            _pairs(rank[known], time[known] - earliest),
            "right" if is_after_equals else "left",
        )
        return result

    def _on(self, channel: Array, row: Array) -> Array:
        row = np.where(row < len(self), row, NONE)
        return np.where((row != NONE) & (lookup(self.channel, row) == channel), row, NONE)

    def last_until(self, channel: Array, time: Array) -> Array:
        return self._on(channel, self.position(channel, time, True) - 1)

    def first_after(self, channel: Array, time: Array) -> Array:
        return self._on(channel, self.position(channel, time, True))


def _pairs(first: Array, second: Array) -> Array:
    pairs = np.empty(len(first), np.complex128)
    pairs.real, pairs.imag = first, second
    return pairs
