"""Writing files that are private and never seen half written."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cutaway.model.errors import CutawayError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file for its owner alone, which takes the place of `path` if the block succeeds."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".cutaway-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def writable(output: Path, inputs: Iterable[str | Path]) -> Path:
    """Where `-o` leads. Fails now, and not after the work."""
    if str(output) == "-":
        raise CutawayError("-o takes the name of a file, and cannot write to stdout")
    target = Path(os.path.realpath(output))
    if target.exists() and not target.is_file():
        raise CutawayError(f"{output} is not a regular file; give -o the name of one")
    if target.exists() and any(os.path.realpath(each) == str(target) for each in inputs):
        raise CutawayError(f"{output} is part of the command; give -o another name")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise CutawayError(f"cannot write in {target.parent}; give -o a file in a writable folder")
    return target


def most_unpacked(packed_bytes: int) -> int:
    """Real profiles pack up to about 100 to 1; a decompression bomb, 1,000 to 1."""
    return (32 << 20) + 200 * packed_bytes
