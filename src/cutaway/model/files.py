"""Writing files that are private and never seen half written."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cutaway.model.errors import CutawayError

SESSION_MARK = b"Cutaway recording in progress\n"
"""Begins the pointer to a spool that stands in a recording's place until that is written."""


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


def sync(path: Path) -> None:
    """Makes a file's content, or a folder's names, outlast a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems cannot do it for a folder.
            raise
    finally:
        os.close(descriptor)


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


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Output takes the place only of its like, or of an empty file, such as mktemp makes."""
    if path.is_file() and path.stat().st_size and not is_of_kind(path):
        raise CutawayError(f"{path} exists and is not {kind}; remove it, or choose another name")


def writable_recording(output: Path, inputs: Iterable[str | Path] = ()) -> Path:
    target = writable(output, inputs)
    check_replaceable(target, "a recording", _is_recording)
    return target


def _is_recording(path: Path) -> bool:
    """Judged by its start, so that one that was cut short can be recorded again."""
    with path.open("rb") as file:
        start = file.read(256)
    is_archive = start.startswith(b"PK\x03\x04") and b'"format": "cutaway"' in start
    return is_archive or start.startswith(SESSION_MARK)
