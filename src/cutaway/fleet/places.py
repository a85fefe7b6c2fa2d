"""Where a store lies. Paths within it have slashes, and are relative to it."""

import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cutaway.store.database import Database


class Place(ABC):
    """It can be pickled, and then holds no credentials. Every failure is an OSError."""

    @abstractmethod
    def __str__(self) -> str:
        """For messages."""

    @abstractmethod
    def entries(self, folder: str = "") -> list[str]:
        """The names of the files and folders directly in a folder. None if it does not exist."""

    @abstractmethod
    def put(self, content: Path, path: str) -> None:
        """Nobody ever sees a part of it."""

    @abstractmethod
    def get(self, path: str, content: Path) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """It need not exist."""

    @abstractmethod
    def address(self, path: str) -> str:
        """What `read_parquet` takes, in a database that was given to `open_in`."""

    @abstractmethod
    def open_in(self, database: "Database") -> None: ...


@dataclass(frozen=True)
class Folder(Place):
    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def entries(self, folder: str = "") -> list[str]:
        try:
            return os.listdir(self.root / folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def put(self, content: Path, path: str) -> None:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(content, partial := target.with_name(f".{target.name}"))
        partial.replace(target)

    def get(self, path: str, content: Path) -> None:
        shutil.copyfile(self.root / path, content)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def address(self, path: str) -> str:
        import glob

        return glob.escape(f"{self.root.absolute()}/{path}")

    def open_in(self, database: "Database") -> None:
        """DuckDB reads local files by itself."""


def place_named(name: str | os.PathLike[str]) -> Place:
    return Folder(Path(name))
