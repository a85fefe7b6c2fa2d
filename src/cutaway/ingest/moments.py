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
    stack: Array = number()

    def in_order(self) -> "Moments":
        return self.take(np.lexsort((self.time, self.channel)))

    def position(self, channel: Array, time: Array, is_after_equals: bool) -> Array:
        """Where each (channel, time) would be inserted. The moments must be in order."""
        is_asked = np.arange(len(self) + len(time)) >= len(self)
        order = np.lexsort(
            (
                is_asked == is_after_equals,
                np.append(self.time, time),
                np.append(self.channel, channel),
            )
        )
        position = np.empty(len(order), np.int64)
        position[order] = np.cumsum(~is_asked[order])
        return position[len(self) :]

    def _on(self, channel: Array, row: Array) -> Array:
        row = np.where(row < len(self), row, NONE)
        return np.where((row != NONE) & (lookup(self.channel, row) == channel), row, NONE)

    def last_until(self, channel: Array, time: Array) -> Array:
        return self._on(channel, self.position(channel, time, True) - 1)

    def first_after(self, channel: Array, time: Array) -> Array:
        return self._on(channel, self.position(channel, time, True))
