"""Joins and expires the files of a recorder, and those of its service's earlier runs.

Every step starts from a fresh listing, so it does not matter where the last one was cut off.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from cutaway.always_on import compaction
from cutaway.always_on.ledger import Hour, Ledger
from cutaway.always_on.outbox import Outbox
from cutaway.always_on.state import State
from cutaway.fleet.layout import HOUR, FileName, without_covered
from cutaway.fleet.places import Place

_ABANDONED_AFTER = 48 * HOUR
"""Then another command's hour is no longer left open for that command's next run."""


class Newest(NamedTuple):
    """The last slice in the queue. It is the clock by which files grow old."""

    name: FileName
    service: str


class Upkeep:
    def __init__(
        self, place: Place, state: State, keep: int | None, must_stop: Callable[[], bool]
    ) -> None:
        self._place, self._state, self._keep, self._must_stop = place, state, keep, must_stop
        self._ledger, self._outbox = Ledger(state), Outbox(state)
        self._due: dict[Hour, int] = {}
        """Until then there is nothing to do in an hour, and so no need to list it."""
        self._unjoinable: dict[Hour, set[FileName]] = {}
        self._next_look = self._next_cleaning = 0

    def run(self, newest: Newest, may_write: bool) -> None:
        """A store that is full takes no file, but expiry may make room in it."""
        now = newest.name.end
        if now < self._next_look:
            return
        hours = self._ledger.open_hours()
        if now >= self._next_cleaning:
            self._clean_up(hours, newest)
        open_hours = {hour for hour in hours if hour.service == newest.service}
        hours = sorted(open_hours)
        if self._keep:
            closed = self._ledger.closed_hours(newest.service)
            hours = [hour for hour in closed if hour.begin < now - self._keep] + hours
        self._due = {hour: self._due.get(hour, 0) for hour in hours}
        failure = None
        for hour in hours:
            if self._due[hour] <= now and not self._must_stop():
                try:
                    self._visit(hour, newest, hour in open_hours, may_write)
                except OSError as error:
                    if not may_write:
                        raise
                    failure = error  # One folder that refuses must not hold up the others.
        # A look at the ledger costs more than a short slice should.
        self._next_look = now + min(HOUR // 120, (self._keep or HOUR) // 10)
        if failure:
            raise failure

    def _clean_up(self, open_hours: list[Hour], newest: Newest) -> None:
        self._next_cleaning = newest.name.end + HOUR
        self._state.clear_scratch()
        for hour in open_hours:
            if hour.service != newest.service and hour.end + _ABANDONED_AFTER < newest.name.end:
                self._ledger.close(hour)
        self._ledger.forget_the_oldest()

    def _visit(self, hour: Hour, newest: Newest, is_open: bool, may_write: bool) -> None:
        is_own = hour.recorder == newest.name.recorder
        with nullcontext(True) if is_own else self._state.claim(hour.recorder) as is_claimed:
            if not is_claimed:
                self._due[hour] = newest.name.end + min(HOUR // 6, (self._keep or HOUR) // 10)
                return
            is_complete = may_write and not any(
                Hour.of(name, hour.service) == hour and name.begin < newest.name.begin
                for name in self._outbox.names()
            )
            names = self._without_expired(self._stored(hour), newest.name.end)
            due = [names[0].end + self._keep if names else 0] if self._keep else []
            if is_open:
                due.append(self._join(hour, names, newest.name) if is_complete else 0)
            if is_complete and not names:
                self._place.sweep(hour.folder, hour.prefix)
                self._ledger.forget(hour)
            self._due[hour] = min(due, default=0)

    def _stored(self, hour: Hour) -> list[FileName]:
        """In the order of time. It deletes the parts that a broken join has left."""
        entries = self._place.entries(hour.folder, hour.prefix)
        names = set(filter(None, (FileName.parse(f"{hour.folder}/{each}") for each in entries)))
        kept = without_covered(names)
        for name in names.difference(kept):
            self._place.delete(name.path)
        return kept

    def _without_expired(self, names: list[FileName], now: int) -> list[FileName]:
        expired = [name for name in names if self._keep and name.end <= now - self._keep]
        for name in expired:
            self._place.delete(name.path)
        return names[len(expired) :]

    def _join(self, hour: Hour, names: list[FileName], newest: FileName) -> int:
        """Gives the time at which the next window can be joined."""
        horizon = min(newest.begin, newest.end - compaction.YOUNGEST)
        windows = compaction.windows_for(newest.end - newest.begin, self._keep)
        unjoinable = self._unjoinable.setdefault(hour, set())
        for window in reversed(windows):
            for parts in list(compaction.groups(names, window, horizon)):
                if self._must_stop():
                    return 0
                if (whole := compaction.whole_of(parts)) in unjoinable:
                    continue
                with self._state.scratch() as scratch:
                    if compaction.join(self._place, parts, scratch):
                        names = without_covered([*names, whole])
                    else:
                        unjoinable.add(whole)
        if hour.end <= horizon:
            self._place.sweep(hour.folder, hour.prefix)
            self._ledger.close(hour)
            del self._unjoinable[hour]
        shortest = min(windows, default=HOUR)
        return horizon - horizon % shortest + shortest + compaction.YOUNGEST
