"""A stretch of a store's time."""

import time
from collections.abc import Callable
from typing import NamedTuple

from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.moments import format_moment, parse_moment
from cutaway.query.filters import LAST_SECOND, Filters

_NEVER = 4 * 10**18


class Stretch(NamedTuple):
    """In nanoseconds since 1970. It has the slices whose middles lie in it, so stretches that
    follow each other add up."""

    begin: int | None = None
    end: int | None = None

    @property
    def edges(self) -> tuple[int, int]:
        return max(self.begin or 0, 0), _NEVER if self.end is None else min(self.end, _NEVER)

    def __str__(self) -> str:
        words = [("from", self.begin), ("to", self.end)]
        return " ".join(f"{word} {format_moment(at)}" for word, at in words if at is not None)


def stretch_for(filters: Filters, first_moment: Callable[[], int]) -> Stretch:
    """Seconds count from the start of the store, which `first_moment` gives."""

    def edge(seconds: float | None, word: str | None, option: str) -> int | None:
        if seconds is not None:
            return first_moment() + round(min(seconds, LAST_SECOND) * 1e9)
        if word is None or word in ("start", "end"):
            return None
        if (moment := parse_moment(word)) is None:
            raise CutawayError(
                f"for a store, {option} takes a time such as 2027-01-02T14:30, or seconds since "
                f"its start, and not {word!r}"
            )
        return moment

    begin = edge(filters.start, filters.start_mark, "--from")
    end = edge(filters.end, filters.end_mark, "--to")
    if filters.last:
        begin = (end or time.time_ns()) - round(parse_duration("--last", filters.last) * 1e9)
    if begin is not None and end is not None and begin > end:
        raise CutawayError("--from is after --to")
    return Stretch(begin if begin is None else max(begin, 0), end)
