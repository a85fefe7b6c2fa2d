"""Takes slices from the recorder, and never makes it wait for a store or a collector."""

import json
from collections.abc import Callable
from contextlib import suppress

from cutaway.always_on.delivery import Delivery, reason_of
from cutaway.always_on.ledger import Hour, Ledger
from cutaway.always_on.outbox import Outbox
from cutaway.always_on.state import State, digest
from cutaway.always_on.upkeep import Newest
from cutaway.fleet.places import Place
from cutaway.fleet.slice_file import write_slice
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
        self._senders = [_StoreSender(place, host, recorder, keep, tell)] if place else []

    def send(self, piece: TimeSlice) -> None:
        """Once this returns, the slice outlasts a kill."""
        for sender in self._senders:
            sender.send(piece)

    def close(self) -> None:
        """Takes a few seconds at most. A thread that hangs on the store is left behind."""
        for sender in self._senders:
            sender.close()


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
        self._state = State(place)
        self._outbox, self._ledger = Outbox(self._state), Ledger(self._state)
        self._service: str | None = None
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

    def _queue(self, piece: TimeSlice) -> None:
        self._service = self._service or digest(json.dumps([self._host, piece.profile.run.command]))
        if self._outbox.make_room():
            if not self._has_told_of_drops:
                self._tell(f"the queue for {self._place} is full; its oldest slices are dropped")
            self._has_told_of_drops = True
        elif not self._delivery.is_down:
            self._has_told_of_drops = False
        with self._state.scratch() as scratch:
            name = write_slice(piece, self._recorder, scratch / "slice.parquet")
            self._ledger.open(Hour.of(name, self._service))
            self._outbox.add(scratch / "slice.parquet", name)
        self._delivery.notice(Newest(name, self._service))

    def close(self) -> None:
        self._delivery.close()
        with suppress(OSError):
            if left := sum(name.recorder == self._recorder for name in self._outbox.names()):
                self._tell(
                    f"{counted(left, 'slice')} left in {self._outbox.folder}, "
                    f"for the next recorder that writes to {self._place}"
                )
