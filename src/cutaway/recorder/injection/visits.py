"""Keeps the agent in a running process and in its children, as they come."""

import threading
import time
from collections import Counter
from contextlib import suppress

from cutaway.model.errors import CutawayError
from cutaway.model.living import age_of, is_zombie, status_of
from cutaway.model.text import counted
from cutaway.recorder.descendants import family_of
from cutaway.recorder.injection.refusal import RefusalError
from cutaway.recorder.injection.visit import Visit
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder

_PATIENCE_FOR_FIRST, _PATIENCE_FOR_CHILD = 3, 0.3
_PATIENCE_FOR_END = 15
"""The search for retainers may take 5 s, and needs the GIL."""
_YOUNGEST_CHILD = 0.25
"""One that is younger may be about to exec, and share its parent's memory until then."""
_SHORTEST_INTERVAL, _IDLE_PER_BUSY = 0.25, 20


class Visits:
    def __init__(self, settings: Settings, spool: SpoolFolder, warnings: list[str]) -> None:
        assert settings.pid
        self._pid, self._settings = settings.pid, settings
        self._spool, self._warnings = spool, warnings
        self._visits: dict[int, Visit] = {}
        self._refused: dict[int, str] = {}
        self._seen: set[int] = set()
        self._is_over = threading.Event()
        try:
            if settings.polls_threads and len(status_of(self._pid)["NSpid"].split()) > 1:
                raise RefusalError("is in another PID namespace, where wall cannot go with that")
            self._visit(self._pid, _PATIENCE_FOR_FIRST)
        except RefusalError as error:
            raise CutawayError(f"cannot load the agent: process {self._pid} {error}") from error
        self._visit_children()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _visit(self, pid: int, patience: float) -> None:
        self._seen.add(pid)
        self._visits[pid] = Visit(pid, self._settings.methods, self._spool.descriptor, patience)

    def _visit_children(self) -> None:
        for pid, visit in list(self._visits.items()):
            if visit.is_over:
                self._visits.pop(pid).close(0)
        for pid in family_of(self._pid):
            if pid in self._visits or pid in self._refused or self._is_over.is_set():
                continue
            with suppress(OSError):
                if age_of(pid) >= _YOUNGEST_CHILD and _is_alive(pid):
                    self._try_child(pid)

    def _try_child(self, pid: int) -> None:
        try:
            self._visit(pid, _PATIENCE_FOR_CHILD)
        except RefusalError as error:
            if _is_alive(pid):
                self._refused[pid] = str(error)

    def _watch(self) -> None:
        cost = 0.0
        while not self._is_over.wait(max(_SHORTEST_INTERVAL, _IDLE_PER_BUSY * cost)):
            before = time.thread_time()
            self._visit_children()
            cost = min(time.thread_time() - before, _SHORTEST_INTERVAL)

    def stop(self) -> None:
        self._is_over.set()
        self._thread.join()
        for visit in self._visits.values():
            visit.ask_to_end(takes_last_look=not self._settings.is_only_watched)
        deadline = time.monotonic() + _PATIENCE_FOR_END
        late = [pid for pid, visit in self._visits.items() if not visit.close(deadline)]
        self._warnings += [
            f"Process {pid} did not answer at the end. Its hooks come off once the GIL is free."
            for pid in late
        ]
        self._warnings += [
            f"{counted(count, 'child process')} could not be recorded. Each {reason}."
            for reason, count in Counter(self._refused.values()).items()
        ]


def _is_alive(pid: int) -> bool:
    with suppress(OSError):
        return not is_zombie(pid)
    return False
