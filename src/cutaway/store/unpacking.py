"""A folder for the parts of an open recording."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "cutaway-unpacked-"
_IN_USE = "in-use"


class UnpackingFolder:
    """It goes with this object. If its process is killed, the next one of its kind removes it."""

    def __init__(self, *places: Path | None) -> None:
        """In the first place that will have it, since a program may remove any. None is $TMPDIR."""
        self.path = _make_in(places or (None,))
        lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_SH)
        (self.path / _IN_USE).touch()  # Only now may the lack of a lock mean that it is abandoned.
        self.remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())
        for other in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(other)


def _make_in(places: tuple[Path | None, ...]) -> Path:
    for place in places[:-1]:
        with suppress(OSError):
            return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=places[-1]))


def _remove(path: Path, lock: int, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(path, ignore_errors=True)
    os.close(lock)


def _remove_if_abandoned(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(folder).st_uid == os.getuid() and (path / _IN_USE).exists():
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
    finally:
        os.close(folder)
