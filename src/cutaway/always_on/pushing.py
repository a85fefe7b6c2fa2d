"""Sends slices as OTLP profiles, from a thread of its own."""

import gzip
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import closing

from cutaway.always_on.push_connection import Answer, Connection, Verdict
from cutaway.always_on.push_settings import push_settings
from cutaway.exports.otlp import Coverage, request_for
from cutaway.model.text import counted
from cutaway.model.time_slice import TimeSlice
from cutaway.query.query import Query
from cutaway.query.selection import select

LARGEST_REQUEST = 64 << 20
"""OTLP's limit, before compression."""
MOST_SLICES, MOST_BYTES = 60, 8 << 20
"""Of those that wait. Beyond that the oldest are dropped, but never the only one."""
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
LONGEST_RETRY_AFTER = 3600.0
SECONDS_TO_CLOSE = 3.0


def encoded(piece: TimeSlice) -> bytes | None:
    """None if nothing happened in it: OTLP asks that no empty request be sent."""
    selections = []
    for method in piece.profile.methods:
        selection = select(piece.profile, {}, Query(method=method.name))
        # A slice has no peak.
        known = [m for m in selection.measures if not m.is_balance or m.name == "live_bytes_at_end"]
        selections.append(selection.narrowed(known))
    request = request_for(selections, Coverage(piece.began_at, piece.end - piece.begin))
    scopes = (scope for each in request.resource_profiles for scope in each.scope_profiles)
    return request.SerializeToString() if any(scope.profiles for scope in scopes) else None


class Pusher:
    def __init__(self, url: str, tell: Callable[[str], None]) -> None:
        """`tell` is called from any thread, and once for each kind of trouble."""
        self._settings, self._tell = push_settings(url), tell
        self._connection = Connection(self._settings)
        self._told: set[Hashable] = set()
        self._changed = threading.Condition()
        # The first is the one that is being tried.
        self._waiting: deque[bytes] = deque()
        self._given = self._arrived = 0
        self._closing_at: float | None = None
        self._thread = threading.Thread(target=self._work, name="cutaway-push", daemon=True)
        self._thread.start()

    def send(self, piece: TimeSlice) -> None:
        """Returns without waiting for the network, and keeps nothing of the slice's profile."""
        try:
            body = encoded(piece)
        except Exception as error:  # The store is still to get its slices.
            self._given += 1
            self._tell_once("fault", f"misses a slice that could not be encoded ({error!r:.100})")
            return
        if body is None:
            return
        self._given += 1
        if len(body) > LARGEST_REQUEST:
            self._tell_once("large", f"is sent no slice of over {LARGEST_REQUEST >> 20} MiB")
            return
        if self._settings.is_gzipped:
            body = gzip.compress(body, compresslevel=3, mtime=0)
        with self._changed:
            self._waiting.append(body)
            is_behind = self._is_overfull()
            while self._is_overfull():
                self._waiting.popleft()
            self._changed.notify()
        if is_behind:
            self._tell_once("behind", "is too far behind, so the oldest slices are not pushed")

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def close(self) -> None:
        """What still waits gets one more try."""
        with self._changed:
            if self._closing_at is not None:
                return
            self._closing_at = time.monotonic() + SECONDS_TO_CLOSE
            self._changed.notify()
        self._thread.join(SECONDS_TO_CLOSE)
        with self._changed:
            self._waiting.clear()
        self._connection.interrupt()
        if missing := self._given - self._arrived:
            self._say(f"has not confirmed {missing:,} of {counted(self._given, 'slice')}")

    def _is_overfull(self) -> bool:
        count = len(self._waiting)
        return count > MOST_SLICES or (count > 1 and sum(map(len, self._waiting)) > MOST_BYTES)

    def _work(self) -> None:
        failures, pause = 0, FIRST_PAUSE
        with closing(self._connection):
            while body := self._next():
                answer = self._connection.post(body)
                if answer.verdict != Verdict.TRY_AGAIN:
                    self._settle(body, answer)
                    failures, pause = 0, FIRST_PAUSE
                    continue
                failures += 1
                is_closing = self._closing_at is not None
                if failures > 1 or is_closing:  # A single failure is no news.
                    self._tell_once(Verdict.TRY_AGAIN, f"takes no slices for now ({answer.reason})")
                if is_closing or not self._rest(pause, answer.retry_after):
                    return
                pause = min(2 * pause, LONGEST_PAUSE)

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing_at is not None)
            return self._waiting[0] if self._waiting else None

    def _rest(self, pause: float, retry_after: float) -> bool:
        """Whether to try again. Closing cuts the pause short, but not what the receiver asked."""
        retry_after = min(retry_after, LONGEST_RETRY_AFTER)
        allowed_at = time.monotonic() + retry_after
        with self._changed:
            # By chance, so that the hosts of a fleet do not all come back at once.
            seconds = retry_after + random.uniform(pause / 2, pause)
            self._changed.wait_for(lambda: self._closing_at is not None, seconds)
        if self._closing_at is not None and allowed_at > self._closing_at:
            return False
        time.sleep(max(allowed_at - time.monotonic(), 0))
        return True

    def _settle(self, body: bytes, answer: Answer) -> None:
        if answer.verdict == Verdict.REFUSED:
            kind = answer.status or answer.reason
            self._tell_once(kind, f"refused a slice, which is not sent again ({answer.reason})")
        else:
            self._arrived += 1
            if Verdict.TRY_AGAIN in self._told:
                self._told -= {Verdict.TRY_AGAIN, "behind"}
                self._say("takes slices again")
        if answer.verdict == Verdict.PARTLY_REJECTED:
            self._tell_once(answer.verdict, f"rejected part of a slice ({answer.reason})")
        elif answer.verdict == Verdict.WARNED:
            self._tell_once(answer.verdict, f"warns: {answer.reason}")
        with self._changed:
            if self._waiting and self._waiting[0] is body:  # It may have been dropped meanwhile.
                self._waiting.popleft()

    def _tell_once(self, kind: Hashable, message: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            self._say(message)

    def _say(self, message: str) -> None:
        self._tell(f"The OTLP receiver at {self._settings.title} {message}.")
