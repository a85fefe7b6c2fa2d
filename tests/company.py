"""Lets one of pytest's workers have the machine to itself."""

import fcntl
from contextlib import contextmanager


@contextmanager
def _locked(path, kind):
    with path.open("a") as file:
        fcntl.flock(file, kind)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A test's forks may still have the file.


@contextmanager
def beside_others(folder):
    # Without the door, the others could follow each other into the room for ever.
    with _locked(folder / "door", fcntl.LOCK_EX):
        pass
    with _locked(folder / "room", fcntl.LOCK_SH):
        yield


@contextmanager
def alone(folder):
    with _locked(folder / "door", fcntl.LOCK_EX), _locked(folder / "room", fcntl.LOCK_EX):
        yield
