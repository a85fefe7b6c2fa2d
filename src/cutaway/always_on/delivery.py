"""The thread that does all that can wait for a store: it empties the queue, and then tidies."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import groupby

from cutaway.always_on.outbox import Outbox
from cutaway.always_on.state import State
from cutaway.always_on.upkeep import Newest, Upkeep
from cutaway.fleet.layout import HOUR, FileName
from cutaway.fleet.places import Place

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
HANGING_SECONDS = 30.0
CLOSING_SECONDS, CLOSING_SECONDS_IF_DOWN = 7.0, 2.0
"""Docker kills a container ten seconds after it has asked it to stop."""
TIDYING_SECONDS_AT_CLOSE = 1.5


def reason_of(error: Exception) -> str:
    said = error.strerror if isinstance(error, OSError) else None
    return said or str(error).partition("\n")[0] or type(error).__name__


class Delivery:
    def __init__(
        self,
        place: Place,
        state: State,
        recorder: str,
        keep: int | None,
        tell: Callable[[str], None],
    ) -> None:
        self._place, self._state, self._recorder, self._tell = place, state, recorder, tell
        self._outbox = Outbox(state)
        self._upkeep = Upkeep(place, state, keep, self._must_stop_tidying)
        self._newest: Newest | None = None
        self._has_news, self._is_closing = threading.Event(), threading.Event()
        self._closed_at: float | None = None
        self._busy_since: float | None = None
        self._telling = threading.Lock()
        self._is_down = self._has_told_of_upkeep = False
        self._thread = threading.Thread(target=self._run, name="delivery", daemon=True)
        self._thread.start()

    def notice(self, newest: Newest) -> None:
        self._newest = newest
        self._has_news.set()
        if (since := self._busy_since) and time.monotonic() - since > HANGING_SECONDS:
            self._went_down("no answer")

    def ask_to_end(self) -> None:
        self._closed_at = time.monotonic()
        self._is_closing.set()
        self._has_news.set()

    def wait_for_end(self) -> None:
        self._thread.join(self._seconds_left())

    def _seconds_left(self) -> float:
        used = time.monotonic() - self._closed_at if self._closed_at else 0
        return max((CLOSING_SECONDS_IF_DOWN if self._is_down else CLOSING_SECONDS) - used, 0)

    def _must_stop_tidying(self) -> bool:
        self._busy_since = now = time.monotonic()  # It is asked between steps.
        return self._closed_at is not None and now > self._closed_at + TIDYING_SECONDS_AT_CLOSE

    def _run(self) -> None:
        # Another recorder may have taken over while this one's worker was being restarted.
        while True:
            with suppress(OSError), self._state.claim(self._recorder) as is_ours:
                if is_ours:
                    self._work()
                    return
            if not self._seconds_left():
                return
            time.sleep(FIRST_PAUSE)

    def _work(self) -> None:
        pause = 0.0
        while True:
            self._has_news.clear()
            is_last, newest = self._is_closing.is_set(), self._newest
            try:
                self._empty_queue()
                if not newest:
                    self._try_the_store()
                pause = 0.0
            except Exception as error:
                if pause or is_last:  # One failure alone is not worth a line.
                    self._went_down(reason_of(error))
                pause = min(pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
            if newest:
                self._tidy(newest, may_write=not pause)
            self._busy_since = None
            if is_last:
                return
            if pause:
                self._is_closing.wait(pause)
            else:
                self._has_news.wait()

    def _try_the_store(self) -> None:
        """So that a wrong address or key is told at the start, and not after the first slice."""
        self._busy_since = time.monotonic()
        with suppress(PermissionError):  # A recorder may be allowed nothing but to write.
            self._place.entries(prefix=self._recorder)

    def _empty_queue(self) -> None:
        """With what dead recorders have left in it."""
        by_recorder: dict[str, list[FileName]] = {self._recorder: []}
        for name in self._outbox.names():
            by_recorder.setdefault(name.recorder, []).append(name)
        has_delivered = False
        for recorder, names in by_recorder.items():
            is_own = recorder == self._recorder
            with nullcontext(True) if is_own else self._state.claim(recorder) as is_claimed:
                if is_claimed and names:
                    self._deliver(names)
                    has_delivered = True
        if has_delivered:
            self._came_back()

    def _deliver(self, names: list[FileName]) -> None:
        try:
            self._put(names)
        except OSError:
            # One folder that refuses must not hold up all later slices.
            hours = [list(each) for _, each in groupby(names, lambda name: name.begin // HOUR)]
            if len(hours) > 1:
                self._put(hours[-1])
            raise

    def _put(self, names: list[FileName]) -> None:
        """A put whose answer was lost is made again, under the same name."""
        for name in names:
            self._busy_since, file = time.monotonic(), self._outbox.file(name)
            try:
                self._place.put(file, name.path)
            except FileNotFoundError:
                if file.exists():  # Otherwise a full queue has dropped it.
                    raise
            self._outbox.remove(name)

    def _tidy(self, newest: Newest, may_write: bool) -> None:
        try:
            self._upkeep.run(newest, may_write)
        except Exception as error:
            if may_write and not self._has_told_of_upkeep:
                self._has_told_of_upkeep = True
                self._tell(
                    f"cannot join or delete older slices in {self._place} "
                    f"({reason_of(error)}); that will be tried again"
                )

    def _went_down(self, reason: str) -> None:
        with self._telling:
            if not self._is_down:
                self._is_down = True
                self._tell(f"cannot write to {self._place} ({reason}); slices wait on this host")

    def _came_back(self) -> None:
        with self._telling:
            if self._is_down:
                self._is_down = False
                self._tell(f"{self._place} takes slices again")
