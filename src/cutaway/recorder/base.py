"""What every way of recording has: a spool, and a session that describes it."""

import os
import platform
import time
from collections.abc import Sequence
from typing import Protocol

from cutaway.model.errors import CutawayError
from cutaway.model.run import Run
from cutaway.model.text import storable
from cutaway.recorder.background import BackgroundIngest
from cutaway.recorder.capabilities import event_refusal, unsupported_reason
from cutaway.recorder.early_thread import EarlyThread
from cutaway.recorder.processors import processor_times, times_since
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.session import Session


class Helper(Protocol):
    def stop(self) -> None: ...


def check_machine(settings: Settings) -> None:
    for reason in (unsupported_reason(), *map(event_refusal, settings.events)):
        if reason:
            raise CutawayError(reason)


class Recorder:
    def __init__(
        self, command: Sequence[str], settings: Settings, spool: SpoolFolder | None = None
    ) -> None:
        self.spool = spool or SpoolFolder(settings)
        self._helpers: list[Helper] = []
        self._processors = processor_times()
        has_time = not settings.sampled_events or any(event.is_clock for event in settings.events)
        run = Run(
            command=[storable(word) for word in command],
            methods=[method.name for method in settings.methods],
            host=storable(platform.node()),
            architectures=[platform.machine()],
            started_at=time.time(),
            period=settings.period if has_time else None,
            sample_bytes=settings.sample_bytes,
        )
        self.session = Session(
            str(self.spool.path),
            run,
            os.getcwd(),
            time.monotonic_ns(),
            None,
            events={event.name: event.period for event in settings.events},
            mine=list(settings.mine),
            labels=dict(label.split("=", 1) for label in settings.labels),
            is_wide=settings.is_wide,
            is_paused=settings.is_paused,
        )
        # A program that records itself would notice a thread, and a child.
        has_background = not spool and not settings.is_endless
        self.background = BackgroundIngest(self.spool, self.session) if has_background else None
        self.early_thread = EarlyThread() if settings.is_endless else None

    def wait(self, seconds: float | None = None) -> int | None:
        """The status to end with (negative for a signal), or None if the time is up first."""
        return 0

    def stop_recording(self) -> None:
        run = self.session.run
        self.session.cpu_times = times_since(self._processors)
        while self._helpers:
            self._helpers.pop().stop()
        if run.exit_status is None:
            run.wall_time = time.monotonic_ns() - self.session.monotonic_start
        self.spool.close()
