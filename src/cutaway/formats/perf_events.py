"""The events of a `perf script` file: their names, their periods, and which of them tell time."""

import re
from functools import cache
from typing import NamedTuple

from cutaway.formats.importer import Importer
from cutaway.model.columnar import NONE
from cutaway.model.event_names import CLOCK_EVENTS, EVENT_ALIASES

_HEADER = re.compile(
    r"# event : name = (?P<name>\S+), .{0,100000}?sample_freq \} = (?P<amount>\d{1,18})"
)
_SETTINGS = re.compile(r"[/,](?:period|freq|call-graph|stack-size|max-stack|time)=[^,/]*")
_MODIFIERS = re.compile(r":[ukhIGHpPSDWe]+$|/[ukhIGHpP]*$|^cpu(_\w+)?/")
_USER_AND_KERNEL = frozenset("uk")
_NAMELESS = (
    "The file does not name its events, so all periods are added up as one count; print it with "
    "`perf script -F +event`."
)


class _Event(NamedTuple):
    id: int
    usual_period: int
    is_clock: bool
    is_second_clock: bool


def _name_of(spelling: str) -> str:
    name = _MODIFIERS.sub("", _SETTINGS.sub("", spelling))
    return EVENT_ALIASES.get(name, name)


def _modes_of(spelling: str) -> frozenset[str]:
    modifiers = re.search(r"[:/]([a-zA-Z]*)$", spelling)
    return _USER_AND_KERNEL.intersection(modifiers[1] if modifiers else "") or _USER_AND_KERNEL


class Events:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._periods: dict[str, int] = {}
        self._clock_of_mode: dict[str, str] = {}
        self._event = cache(self._add_event)

    def take_header(self, line: str) -> None:
        if not (header := _HEADER.match(line)) or _name_of(header["name"]) == "dummy":
            return
        period = int(header["amount"])
        if ", freq = 1" in line:
            is_clock = _name_of(header["name"]) in CLOCK_EVENTS
            period = 10**9 // period if period and is_clock else NONE
        self._periods[header["name"]] = period

    def of_sample(self, spelling: str | None, period: str | None) -> tuple[int, int, int]:
        """Its event, how many of that it stands for, and its time."""
        event = self._event(spelling, bool(period))
        amount = int(period) if period else event.usual_period
        time = 0 if event.is_second_clock else amount if event.is_clock else NONE
        return event.id, amount, time

    def _add_event(self, spelling: str | None, has_period: bool) -> _Event:
        importer = self._importer
        if not spelling and len(self._periods) == 1:
            [spelling] = self._periods
        if not spelling:
            if has_period:
                importer.warn(_NAMELESS)
            return _Event(importer.event("unnamed") if has_period else NONE, NONE, False, False)
        name = _name_of(spelling)
        by_name = {_name_of(each): period for each, period in self._periods.items()}
        period = self._periods.get(spelling, by_name.get(name, NONE))
        is_clock = name in CLOCK_EVENTS
        rival = self._rival_of(spelling) if is_clock else None
        if rival:
            importer.warn(f"Time is by {rival}; {spelling} sampled it once more.")
        key = spelling if rival and _name_of(rival) == name else None
        return _Event(importer.event(name, period, key), period, is_clock, bool(rival))

    def _rival_of(self, clock: str) -> str | None:
        """Two clocks that run at once see the same time, which must count only once."""
        modes = _modes_of(clock)
        for mode in sorted(modes):
            if self._clock_of_mode.get(mode, clock) != clock:
                return self._clock_of_mode[mode]
        self._clock_of_mode |= dict.fromkeys(modes, clock)
        return None
