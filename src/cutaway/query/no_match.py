"""Saying that a filter names nothing."""

from collections.abc import Iterable

from cutaway.model.errors import CutawayError


class NoMatchError(CutawayError):
    """A filter names something that the profile lacks."""


def some_of(names: Iterable[str], most: int = 8) -> str:
    distinct = [name for name in dict.fromkeys(names) if name]
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more or "none"
