"""Finds a store's files of some time, looking only into the folders of that time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutaway.fleet.layout import DAY_PATTERN, LONGEST_SLICE, FileName, folder_of
from cutaway.fleet.places import Place
from cutaway.fleet.stretch import Stretch


class Listing(NamedTuple):
    names: list[FileName]
    foreign: list[str]
    """The paths of other files. Hidden ones are not meant to be read, or are still written."""


def _is_day(entry: str) -> bool:
    return bool(re.fullmatch(DAY_PATTERN, entry, re.ASCII))


def is_store(place: Place) -> bool:
    return any(
        _is_hour(hour) for day in place.entries() if _is_day(day) for hour in place.entries(day)
    )


def store_beneath(place: Place) -> str | None:
    """For a place that was named one level too high."""
    folders = (each for each in sorted(place.entries())[:20] if not _is_day(each))
    return next((each for each in folders if any(map(_is_day, place.entries(each)))), None)


def _is_hour(entry: str) -> bool:
    return bool(re.fullmatch(r"\d\d", entry, re.ASCII))


def list_files(place: Place, stretch: Stretch) -> Listing:
    listing, (begin, end) = Listing([], []), stretch.edges
    for folder in _hours(place, stretch, listing.foreign):
        for name in _names_in(place, folder, listing.foreign):
            if name.end >= begin and name.begin < end:
                listing.names.append(name)
    listing.foreign[:] = sorted(path for path in listing.foreign if "/." not in f"/{path}")
    return listing


def extent_of(place: Place) -> Stretch | None:
    """From the start of its first slice to the end of its last."""
    first, last = (
        next((names for hour in hours if (names := list(_names_in(place, hour, [])))), None)
        for hours in (_hours(place, Stretch(), [], is_reversed) for is_reversed in (False, True))
    )
    if not first or not last:
        return None
    return Stretch(min(name.begin for name in first), max(name.end for name in last))


def _hours(
    place: Place, stretch: Stretch, foreign: list[str], is_reversed: bool = False
) -> Iterator[str]:
    begin, end = stretch.edges
    first, last = folder_of(max(begin - LONGEST_SLICE, 0)), folder_of(end)
    for day in sorted(place.entries(), reverse=is_reversed):
        if not _is_day(day):
            foreign.append(day)
        elif first[: len(day)] <= day <= last:
            for hour in sorted(place.entries(day), reverse=is_reversed):
                if not _is_hour(hour):
                    foreign.append(f"{day}/{hour}")
                elif first <= f"{day}/{hour}" <= last:
                    yield f"{day}/{hour}"


def _names_in(place: Place, folder: str, foreign: list[str]) -> Iterator[FileName]:
    for path in (f"{folder}/{entry}" for entry in place.entries(folder)):
        if name := FileName.parse(path):
            yield name
        else:
            foreign.append(path)
