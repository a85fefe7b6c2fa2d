"""Which hours of a store this machine's recorders have written in. No other file is ever deleted.

Each is an empty file, so that recorders need no lock to add and remove them.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple, Self

from cutaway.always_on.state import State
from cutaway.fleet.layout import HOUR, FileName, folder_of
from cutaway.model.files import sync

_MOST_REMEMBERED = 100_000
"""Without --keep, nothing else ends the list. It is eleven years of one service."""
_OPEN, _CLOSED = "open-hours", "closed-hours"
_MARK = re.compile(r"(\d+)\.([\w-]+)\.([0-9a-f]+)\.([0-9a-f]+)", re.ASCII)


class Hour(NamedTuple):
    """One recorder's files in one folder."""

    begin: int
    host: str
    recorder: str
    service: str
    """The same for each run of one command on one host, with the same --keep and `service`."""

    @classmethod
    def of(cls, name: FileName, service: str) -> Self:
        return cls(name.begin - name.begin % HOUR, name.host, name.recorder, service)

    @property
    def end(self) -> int:
        return self.begin + HOUR

    @property
    def folder(self) -> str:
        return folder_of(self.begin)

    @property
    def prefix(self) -> str:
        return f"{self.host}.{self.recorder}."

    @property
    def mark(self) -> str:
        return f"{self.begin // HOUR}.{self.prefix}{self.service}"


class Ledger:
    """An hour is open until its files have been joined for the last time."""

    def __init__(self, state: State) -> None:
        self._state = state

    def open(self, hour: Hour) -> None:
        folder = self._state.folder(_OPEN)
        with suppress(FileExistsError):
            (folder / hour.mark).touch(exist_ok=False)
            sync(folder)

    def close(self, hour: Hour) -> None:
        with suppress(FileNotFoundError):
            (self._state.folder(_OPEN) / hour.mark).replace(self._state.folder(_CLOSED) / hour.mark)

    def forget(self, hour: Hour) -> None:
        (self._state.folder(_CLOSED) / hour.mark).unlink(missing_ok=True)

    def forget_the_oldest(self) -> None:
        if len(os.listdir(self._state.folder(_CLOSED))) > _MOST_REMEMBERED:
            for hour in self._hours(_CLOSED)[:-_MOST_REMEMBERED]:
                self.forget(hour)

    def open_hours(self) -> list[Hour]:
        return self._hours(_OPEN)

    def closed_hours(self, service: str) -> list[Hour]:
        return self._hours(_CLOSED, service)

    def _hours(self, kind: str, service: str = "") -> list[Hour]:
        """The oldest first."""
        marks = (each for each in os.listdir(self._state.folder(kind)) if each.endswith(service))
        parts = (found.groups() for found in map(_MARK.fullmatch, marks) if found)
        return sorted(Hour(int(number) * HOUR, *rest) for number, *rest in parts)
