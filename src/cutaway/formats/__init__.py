"""Other tools' files: a module for each format, known by content."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cutaway.formats import folded
from cutaway.model.profile import Profile


class Format(NamedTuple):
    title: str
    recognises: Callable[[bytes], bool]
    """Is given the start of a file."""
    read: Callable[[Path], Profile]


FORMATS = [Format("folded stacks", folded.recognises, folded.read)]
