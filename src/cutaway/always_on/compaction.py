"""Which of a recorder's files become one, and the order of steps that makes that safe."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cutaway.fleet.joining import join_files
from cutaway.fleet.layout import HOUR, FileName
from cutaway.fleet.places import Place

_MINUTE = HOUR // 60
_WINDOWS = (_MINUTE, 10 * _MINUTE, HOUR)
"""Files that begin in one window of the clock are joined. Each divides the next, so two joined
files never overlap in part, even if one arrives long after its put was given up."""
_FEWEST_SLICES = 4
YOUNGEST = _MINUTE
"""Younger files are left alone: they are those that a live view reads."""
_LEAST_WINDOWS_KEPT = 5
"""A file goes when its last slice is too old, so its first outlives --keep by up to a window."""
_MOST_BYTES = 8_000_000
"""Larger files gain little, and take the recorder's memory."""


def windows_for(slice_length: int, keep: int | None) -> list[int]:
    """The shortest first."""
    short_enough = [each for each in _WINDOWS if not keep or each * _LEAST_WINDOWS_KEPT <= keep]
    return [each for each in short_enough if each == HOUR or each >= slice_length * _FEWEST_SLICES]


def groups(names: Sequence[FileName], window: int, horizon: int) -> Iterator[list[FileName]]:
    """Of names in the order of time, when no more will come that begin before the horizon."""
    for number, together in groupby(names, lambda name: name.begin // window):
        group = list(together)
        if len(group) > 1 and (number + 1) * window <= horizon:
            yield group


def whole_of(parts: Sequence[FileName]) -> FileName:
    return parts[0]._replace(end=parts[-1].end)


def join(place: Place, parts: Sequence[FileName], scratch: Path) -> bool:
    """Whether they could be joined. Readers ignore the parts from the moment of the put."""
    copies = [scratch / f"{number}.parquet" for number in range(len(parts))]
    size = 0
    for part, copy in zip(parts, copies, strict=True):
        place.get(part.path, copy)
        size += copy.stat().st_size
        if size > _MOST_BYTES:
            return False
    try:
        join_files(copies, scratch / "joined.parquet")
    except ValueError:
        return False  # Readers name the damaged file, and can still use the others.
    place.put(scratch / "joined.parquet", whole_of(parts).path)
    for part in parts:
        place.delete(part.path)
    return True
