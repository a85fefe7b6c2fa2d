"""How many of a terminal's cells printable text takes."""

from itertools import accumulate
from unicodedata import category, east_asian_width

_COMBINING, _WIDE = ("Mn", "Me"), ("W", "F")


def _cells(character: str) -> int:
    if category(character) in _COMBINING:
        return 0
    return 2 if east_asian_width(character) in _WIDE else 1


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def cropped(text: str, width: int) -> str:
    """To exactly that width: half of a wide character becomes a space."""
    kept = text[: sum(end <= width for end in accumulate(map(_cells, text)))]
    return kept + " " * (width - width_of(kept))
