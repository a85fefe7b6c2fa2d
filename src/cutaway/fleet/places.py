"""Where a store lies. Paths within it have slashes, and are relative to it."""

import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cutaway.model.files import sync
from cutaway.model.text import storable

_TRIES = 5
_ENTRIES_IN_ONE_STEP = 100


class Place(ABC):
    """It can be pickled, and then holds no credentials. Every failure is an OSError."""

    @abstractmethod
    def __str__(self) -> str:
        """For messages."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """The same for every way to spell it."""

    @abstractmethod
    def entries(self, folder: str = "", prefix: str = "") -> list[str]:
        """The names of the files and folders directly in a folder. None if it does not exist."""

    @abstractmethod
    def put(self, content: Path, path: str) -> None:
        """Nobody ever sees a part of it, and it outlasts a loss of power."""

    @abstractmethod
    def get(self, path: str, content: Path) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """It need not exist."""

    @abstractmethod
    def sweep(self, folder: str, prefix: str) -> None:
        """Removes what broken puts of such names have left, and the folder if that empties it."""

    @abstractmethod
    def local_files(self, paths: Sequence[str]) -> list[str]:
        """For DuckDB. They may be copies, which stay until this thread asks for others."""


@dataclass(frozen=True)
class Folder(Place):
    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def __reduce__(self) -> tuple[type["Folder"], tuple[Path]]:
        """A cluster's workers are in another working folder."""
        return Folder, (self.root.absolute(),)

    @property
    def identity(self) -> str:
        # Following links would wait for a file server that hangs.
        return os.path.abspath(self.root)

    def entries(self, folder: str = "", prefix: str = "") -> list[str]:
        try:
            names = set(os.listdir(self.root / folder))
            # A listing in several steps can miss both a joined file and its parts, but only once.
            if len(names) > _ENTRIES_IN_ONE_STEP and not prefix:
                names.update(os.listdir(self.root / folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [name for name in names if name.startswith(prefix)]

    def put(self, content: Path, path: str) -> None:
        # Another recorder may remove a folder for as long as it is empty.
        for _ in range(_TRIES - 1):
            with suppress(FileNotFoundError):
                return self._put(content, path)
        return self._put(content, path)

    def _put(self, content: Path, path: str) -> None:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        mode = _mode_within(self.root.stat().st_mode)
        for folder in reversed(Path(path).parents[:-1]):
            with suppress(FileExistsError):
                (self.root / folder).mkdir(0o700)
                _set_mode(self.root / folder, mode)
                sync((self.root / folder).parent)
        target = self.root / path
        # Spark skips a name with a dot before it, and `*.parquet` one with another ending.
        partial = target.with_name(f".{target.name}.part")
        try:
            partial.unlink(missing_ok=True)
            with content.open("rb") as source, open(partial, "xb", opener=_open_privately) as file:
                shutil.copyfileobj(source, file)
                file.flush()
                _set_mode(file.fileno(), mode & 0o644)
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            raise
        sync(target.parent)

    def get(self, path: str, content: Path) -> None:
        shutil.copyfile(self.root / path, content)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def sweep(self, folder: str, prefix: str) -> None:
        for name in self.entries(folder, f".{prefix}"):
            if name.endswith(".parquet.part"):
                self.delete(f"{folder}/{name}")
        with suppress(OSError):  # The kernel removes only what is empty.
            for each in (Path(folder), *Path(folder).parents[:-1]):
                (self.root / each).rmdir()

    def local_files(self, paths: Sequence[str]) -> list[str]:
        root = str(self.root.absolute())
        root = root if storable(root) == root else _by_descriptor(root, os.getpid())
        return [f"{root}/{path}" for path in paths]


@cache
def _by_descriptor(folder: str, pid: int) -> str:
    """DuckDB takes only names in UTF-8."""
    return f"/proc/{pid}/fd/{os.open(folder, os.O_PATH | os.O_DIRECTORY)}"


def _mode_within(of_root: int) -> int:
    """A folder from a plain `mkdir` lets everyone look in, and says nothing of a wish to share.

    One that all may write to does, and so does one that passes on its group."""
    if of_root & stat.S_IWOTH:
        return stat.S_IMODE(of_root)
    if of_root & stat.S_ISGID:
        return stat.S_IMODE(of_root) & ~stat.S_IRWXO
    return stat.S_IRWXU


def _set_mode(target: Path | int, mode: int) -> None:
    with suppress(OSError):  # Some file servers have no modes.
        os.chmod(target, mode)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
