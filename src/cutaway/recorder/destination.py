"""Where a recording goes, so that recorders that run at once never share a file."""

import fcntl
import os
import random
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from cutaway.model.errors import CutawayError

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid
_GET_LOCK, _SET_LOCK = 36, 37  # F_OFD_GETLK and F_OFD_SETLK, which some builds of Python lack
_ATTEMPTS = 4


class NameInUseError(CutawayError):
    pass


@contextmanager
def reserved(path: Path) -> Iterator[Path]:
    """Refuses a name that another recorder has reserved.

    The file itself is replaced as the recording goes on, and a lock file would outlive a killed
    recorder. So the lock is on one byte of the folder, which the name chooses."""
    with ExitStack() as stack:
        with suppress(OSError):  # The folder is unreadable, or its file system has no locks.
            folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(_release, folder, os.fstat(folder), os.getpid())
            if not _lock_alone(folder, zlib.crc32(os.fsencode(path.name))):
                raise NameInUseError(f"another recorder is writing {path}; choose another name")
        yield path


def _release(folder: int, opened: os.stat_result, owner: int) -> None:
    with suppress(OSError):
        if os.path.samestat(os.fstat(folder), opened):  # A program may close what it did not open.
            if os.getpid() == owner:  # Forked children share the lock, and may live on.
                fcntl.fcntl(folder, _SET_LOCK, _FLOCK.pack(fcntl.F_UNLCK, os.SEEK_SET, 0, 0, 0))
            os.close(folder)


def _lock_alone(folder: int, byte: int) -> bool:
    """A folder takes only shared locks, so each rival takes one and then looks for others."""

    def request(kind: int) -> bytes:
        return _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0)

    for _ in range(_ATTEMPTS):
        fcntl.fcntl(folder, _SET_LOCK, request(fcntl.F_RDLCK))
        rival = _FLOCK.unpack(fcntl.fcntl(folder, _GET_LOCK, request(fcntl.F_WRLCK)))[0]
        if rival == fcntl.F_UNLCK:
            return True
        fcntl.fcntl(folder, _SET_LOCK, request(fcntl.F_UNLCK))
        time.sleep(random.SystemRandom().uniform(0, 0.02))  # Both may have stepped back.
    return False


@contextmanager
def claimed(wanted: Path, is_folder: bool = False) -> Iterator[Path]:
    """A new file or folder, with a number after its name if need be. It goes if it stays empty."""
    path = next(each for each in _numbered(wanted) if _create(each, is_folder))
    owner = os.getpid()
    try:
        yield path
    finally:
        if os.getpid() == owner:  # A forked child leaves the block too.
            _remove_if_empty(path)


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    for number in count(2):
        if path.suffix == ".cutaway":
            yield path.with_stem(f"{path.stem}-{number}")
        else:
            yield path.with_name(f"{path.name}-{number}")


def _create(path: Path, is_folder: bool) -> bool:
    try:
        if is_folder:
            path.mkdir()
        else:
            path.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True


@contextmanager
def this_or_numbered(wanted: Path, may_replace: bool) -> Iterator[Path]:
    """For a recording inside a program, which a refusal would end."""
    with ExitStack() as stack:
        path = None
        if may_replace:
            with suppress(NameInUseError):
                path = stack.enter_context(reserved(wanted))
        while not path:
            with suppress(NameInUseError):
                path = stack.enter_context(reserved(stack.enter_context(claimed(wanted))))
        yield path
