"""The private folder in which one user's recorders keep what they know of one store."""

import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cutaway.fleet.places import Place
from cutaway.model.errors import CutawayError
from cutaway.recorder.destination import NameInUseError, reserved

_STALE_SECONDS = 3600


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class State:
    def __init__(self, place: Place) -> None:
        self._name = digest(place.identity)
        self._home = self._first_usable_home()

    def _first_usable_home(self) -> Path:
        for home in _homes():
            with suppress(OSError):
                _make_private(home)
                tempfile.TemporaryFile(dir=home).close()
                return home
        raise CutawayError("slices have nowhere to wait; set XDG_STATE_HOME to a writable folder")

    def folder(self, job: str) -> Path:
        """Made anew if need be: over months, something may clean up."""
        _make_private(self._home)
        (folder := self._home / self._name / job).mkdir(parents=True, exist_ok=True)
        return folder

    @contextmanager
    def claim(self, recorder: str) -> Iterator[bool]:
        """Whether we alone may now act for it. A living recorder holds its own claim."""
        with ExitStack() as stack:
            try:
                stack.enter_context(reserved(self.folder("waiting") / recorder))
                is_ours = True
            except NameInUseError:
                is_ours = False
            yield is_ours

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.folder("scratch")))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def clear_scratch(self) -> None:
        """Of recorders that were killed."""
        for folder in self.folder("scratch").iterdir():
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _STALE_SECONDS:
                    shutil.rmtree(folder)


def _homes() -> Iterator[Path]:
    """Those that outlast a reboot come first."""
    for usual in (os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")):
        if os.path.isabs(usual):
            yield Path(usual, "cutaway")
    for shared in ("/var/tmp", os.environ.get("TMPDIR", ""), "/tmp", "/dev/shm"):
        if os.path.isabs(shared):
            yield Path(shared, f"cutaway-state-{os.geteuid()}")


def _make_private(home: Path) -> None:
    """Whoever could write in it could have files sent to the store, or deleted from it."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    status = home.lstat()
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{home} is another user's, or a link")
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        home.chmod(0o700)
