"""The events that the kernel can count."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.model.event_names import CLOCK_EVENTS, CPI_EVENTS, EVENT_ALIASES
from cutaway.spool.sampling import MOST_EVENTS

HARDWARE, SOFTWARE, RAW = 0, 1, 4
_SHORTEST_CLOCK_PERIOD = 50_000
_SHORTEST_HARDWARE_PERIOD = 1000


class Event(NamedTuple):
    name: str
    type: int
    config: int
    period: int

    @property
    def is_clock(self) -> bool:
        return self.name in CLOCK_EVENTS

    @property
    def is_hardware(self) -> bool:
        return self.type != SOFTWARE

    @property
    def needs_kernel(self) -> bool:
        """It only ever happens there."""
        return self.name in ("context-switches", "cpu-migrations")


NOTHING = Event("dummy", SOFTWARE, 9, 0)
# The periods of hardware events are primes, or all samples of a loop might hit one instruction.
KNOWN = {
    event.name: event
    for event in (
        Event("cycles", HARDWARE, 0, 2_999_999),
        Event("instructions", HARDWARE, 1, 2_999_999),
        Event("cache-references", HARDWARE, 2, 100_003),
        Event("cache-misses", HARDWARE, 3, 10_007),
        Event("branches", HARDWARE, 4, 1_000_003),
        Event("branch-misses", HARDWARE, 5, 10_007),
        Event("cpu-clock", SOFTWARE, 0, 0),
        Event("task-clock", SOFTWARE, 1, 0),
        Event("page-faults", SOFTWARE, 2, 50),
        Event("context-switches", SOFTWARE, 3, 1),
        Event("cpu-migrations", SOFTWARE, 4, 1),
        Event("minor-faults", SOFTWARE, 5, 50),
        Event("major-faults", SOFTWARE, 6, 1),
    )
}
_SHORT_FORMS = {"cpi": list(CPI_EVENTS)} | {k: [v] for k, v in EVENT_ALIASES.items()}


def parse_events(words: Iterable[str], clock_period: int) -> tuple[Event, ...]:
    events = {}
    for word in (part.strip().lower() for each in words for part in each.split(",")):
        given, _, period = word.replace("_", "-").partition(":")
        if ":" in word and not re.fullmatch(r"0*[1-9]\d{0,11}", period, re.ASCII):
            raise CutawayError(
                f"--event {word}: the period is a whole number, as in page-faults:10"
            )
        for name in _SHORT_FORMS.get(given, [given]):
            event = _named(name)
            events[name] = event = event._replace(
                period=int(period or event.period or clock_period)
            )
            least = (
                _SHORTEST_CLOCK_PERIOD
                if event.is_clock
                else 1
                if event.type == SOFTWARE
                else _SHORTEST_HARDWARE_PERIOD
            )
            if event.period < least:
                raise CutawayError(
                    f"--event {word} would leave the program no time; use a period of "
                    f"{least} or more"
                )
    if len(events) > MOST_EVENTS or sum(event.is_clock for event in events.values()) > 1:
        raise CutawayError(f"record at most {MOST_EVENTS} events at once, and one clock among them")
    return tuple(events.values())


def _named(name: str) -> Event:
    if re.fullmatch(r"r[0-9a-f]{1,16}", name):
        return Event(name, RAW, int(name[1:], 16), 100_003)
    if name not in KNOWN:
        raise CutawayError(
            f"there is no event {name!r}; there are: cpi, {', '.join(KNOWN)}, and raw codes "
            "such as r01c2"
        )
    return KNOWN[name]
