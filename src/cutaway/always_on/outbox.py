"""The bounded queue on the local disk, which all of a user's recorders for one store share."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from cutaway.always_on.state import State
from cutaway.fleet.layout import FileName
from cutaway.model.files import sync

MOST_BYTES, MOST_FILES = 256_000_000, 20_000
_STEPS = 100
"""Measuring a long queue takes time, so room is made for a hundredth of it at once."""


class Outbox:
    def __init__(self, state: State) -> None:
        self._state = state
        self._bytes_left = self._files_left = 0
        self.was_short = True
        """When it was last measured."""

    @property
    def folder(self) -> Path:
        return self._state.folder("waiting")

    def file(self, name: FileName) -> Path:
        return self.folder / name.path.replace("/", "+")

    def names(self) -> list[FileName]:
        """The oldest first."""
        parsed = (FileName.parse(each.replace("+", "/")) for each in os.listdir(self.folder))
        return sorted(filter(None, parsed), key=lambda name: name.begin)

    def add(self, content: Path, name: FileName) -> None:
        size = content.stat().st_size
        sync(content)
        content.replace(self.file(name))
        sync(self.folder)
        self._bytes_left -= size
        self._files_left -= 1

    def remove(self, name: FileName) -> None:
        self.file(name).unlink(missing_ok=True)

    def make_room(self) -> int:
        """Gives the number of slices that it has dropped."""
        if self._bytes_left > 0 and self._files_left > 0:
            return 0
        sizes = {}
        for name in self.names():
            with suppress(FileNotFoundError):
                sizes[name] = self.file(name).stat().st_size
        total, count = sum(sizes.values()), len(sizes)
        # The program may need the same disk.
        most_bytes = min(MOST_BYTES, (shutil.disk_usage(self.folder).free + total) // 2)
        self._bytes_left, self._files_left = most_bytes // _STEPS, max(MOST_FILES // _STEPS, 1)
        self.was_short = total < most_bytes // 2 and count < MOST_FILES // 2
        for name, size in sizes.items():
            if total + self._bytes_left <= most_bytes and count + self._files_left <= MOST_FILES:
                break
            self.remove(name)
            total, count = total - size, count - 1
        return len(sizes) - count
