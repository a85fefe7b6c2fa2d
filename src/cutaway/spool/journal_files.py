"""The files beside a spool that hold what has been taken out of it."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple, Self


class JournalFiles(NamedTuple):
    """Descriptors, which outlast the names if the program empties $TMPDIR."""

    log: int
    even_checkpoint: int
    odd_checkpoint: int

    @classmethod
    def create(cls, folder: Path, is_named: bool) -> Self:
        if is_named:
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            return cls(*(os.open(folder / name, flags, 0o600) for name in cls._fields))
        return cls(*(_nameless(folder) for _ in cls._fields))

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        """None if nothing has been taken out."""
        if not all((folder / name).exists() for name in cls._fields):
            return None
        return cls(*(os.open(folder / name, os.O_RDONLY) for name in cls._fields))

    def close(self) -> None:
        for descriptor in self:
            os.close(descriptor)


def _nameless(folder: Path) -> int:
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())
