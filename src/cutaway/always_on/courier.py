"""Takes slices from the recorder, and never makes it wait for a store or a collector."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from cutaway.always_on.delivery import Delivery, reason_of
from cutaway.always_on.ledger import Hour, Ledger
from cutaway.always_on.outbox import Outbox
from cutaway.always_on.state import State, digest
from cutaway.always_on.upkeep import Newest
from cutaway.fleet.layout import FileName
from cutaway.fleet.places import Place
from cutaway.fleet.slice_file import write_slice
from cutaway.fleet.summing import summed
from cutaway.model.text import counted
from cutaway.model.time_slice import TimeSlice


class Courier:
    """`keep` is in seconds. `tell` is also called from other threads."""

    def __init__(
        self,
        place: Place | None,
        host: str,
        recorder: str,
        keep: float | None,
        push: str | None,
        tell: Callable[[str], None],
    ) -> None:
        self._store = _StoreSender(place, host, recorder, keep, tell) if place else None
        self._pusher = None
        if push:
            from cutaway.always_on.pushing import Pusher

            self._pusher = Pusher(push, tell)

    def send(self, piece: TimeSlice) -> None:
        """Once this returns, the store's slice outlasts a kill."""
        piece = summed(piece)  # Once for both, which then tell the same.
        if self._store:
            self._store.send(piece)
        if self._pusher:
            self._pusher.send(piece)

    @property
    def is_idle(self) -> bool:
        """Whether every slice has arrived."""
        return all(each.is_idle for each in (self._store, self._pusher) if each)

    def close(self) -> None:
        """Takes a few seconds at most. A thread that hangs on the store is left behind."""
        with self._store.closing() if self._store else nullcontext():
            if self._pusher:
                self._pusher.close()


class _StoreSender:
    def __init__(
        self,
        place: Place,
        host: str,
        recorder: str,
        keep: float | None,
        tell: Callable[[str], None],
    ) -> None:
        self._place, self._host, self._recorder, self._tell = place, host, recorder, tell
        self._state, self._keep = State(place), keep
        self._outbox, self._ledger = Outbox(self._state), Ledger(self._state)
        self._first_hour: Hour | None = None
        self._newest_file: Path | None = None
        self._has_told_of_drops = self._is_losing = False
        nanoseconds = round(keep * 1e9) if keep else None
        self._delivery = Delivery(place, self._state, recorder, nanoseconds, tell)

    def send(self, piece: TimeSlice) -> None:
        try:
            self._queue(piece)
        except OSError as error:
            if not self._is_losing:
                self._tell(f"slices are being lost: cannot queue them ({reason_of(error)})")
            self._is_losing = True
        else:
            self._is_losing = False

    @property
    def is_idle(self) -> bool:
        """The newest goes last."""
        return not (self._newest_file and os.path.exists(self._newest_file))

    def _queue(self, piece: TimeSlice) -> None:
        if self._outbox.make_room():
            if not self._has_told_of_drops:
                self._tell(f"the queue for {self._place} is full; its oldest slices are dropped")
            self._has_told_of_drops = True
        elif self._outbox.was_short:
            self._has_told_of_drops = False
        with self._state.scratch() as scratch:
            name = write_slice(piece, self._recorder, scratch / "slice.parquet")
            first = self._first_hour = self._first_hour or self._find_first_hour(piece, name)
            # Under two names, a joined file would cover files that are not in it.
            name = name._replace(host=first.host)
            self._ledger.open(Hour.of(name, first.service))
            self._outbox.add(scratch / "slice.parquet", name)
            self._newest_file = self._outbox.file(name)
        self._delivery.notice(Newest(name, first.service))

    def _find_first_hour(self, piece: TimeSlice, name: FileName) -> Hour:
        """A restarted worker finds it in the ledger."""
        labels = piece.profile.labels
        named = labels.value[labels.key == "service"][:1].tolist()
        # With --keep in it, no run's slices go sooner than that run itself asked for.
        same = [self._host, name.host, piece.profile.run.command, named, self._keep]
        service = digest(json.dumps(same))
        earlier = (hour for hour in self._ledger.open_hours() if hour.recorder == self._recorder)
        return next(earlier, Hour.of(name, service))

    @contextmanager
    def closing(self) -> Iterator[None]:
        """The block's time counts towards the wait."""
        self._delivery.ask_to_end()
        yield
        self._delivery.wait_for_end()
        with suppress(OSError):
            if left := sum(name.recorder == self._recorder for name in self._outbox.names()):
                self._tell(
                    f"{counted(left, 'slice')} left in {self._outbox.folder}, "
                    f"for the next recorder that writes to {self._place}"
                )
