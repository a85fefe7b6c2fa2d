"""Keeps a process taking slices out of the spool while the program runs.

It is a process, and not a thread, so that its low priority cannot hold up the recorder's signals.
Most recordings are too small to need it. Whatever befalls it, the recorder can go on from its last
slice.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.living import clocks_of
from cutaway.recorder.pidfd import wait_for_any
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.header import Header
from cutaway.spool.journal_files import JournalFiles
from cutaway.spool.session import Session

_INTERVAL = 0.05
_FIRST_SLICE_BYTES = 16 << 20
_SMALL_SPOOL = 512 << 20
"""It could fill before the process has started, so that starts at once."""
_LOWEST_PRIORITY = 19
_MOST_STARTS = 4
_PATIENCE_SECONDS, _LEAST_SHARE = 0.4, 0.15


class BackgroundIngest:
    """Make it before any perf event is opened, which its thread would inherit."""

    def __init__(self, spool: SpoolFolder, session: Session) -> None:
        self._spool, self._session, self._embeds_sources = spool, session, False
        self.journal_files: JournalFiles | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._has_begun, self._is_over = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        with suppress(RuntimeError):  # The program's limits may allow no further thread.
            self._thread.start()

    def begin(self, embeds_sources: bool) -> None:
        self._embeds_sources = embeds_sources
        self._has_begun.set()

    def _watch(self) -> None:
        self._has_begun.wait()
        starts, is_polite = 0, True
        with suppress(OSError, CutawayError):
            while not self._is_over.wait(_INTERVAL):
                header = Header.read(self._spool.descriptor)
                used, capacity = header.used - header.settings.first_extent, self._spool.capacity
                if used < _FIRST_SLICE_BYTES and capacity > _SMALL_SPOOL:
                    continue
                # Losing the rest of the recording is worse than taking a share of the processors.
                if is_polite and (used > capacity / 2 or capacity <= _SMALL_SPOOL):
                    is_polite = False
                    self._end_worker()
                if starts < _MOST_STARTS and (not self._worker or self._worker.poll() is not None):
                    starts += 1
                    self._start_worker(_LOWEST_PRIORITY if is_polite else 0)

    def _start_worker(self, niceness: int) -> None:
        self._end_worker()
        files = self.journal_files = self.journal_files or self._create_journal()
        self._worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "cutaway.ingest.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[self._spool.descriptor, *files],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # out of reach of the terminal's signals
        )
        self._tell(
            {
                "niceness": niceness,
                "session": self._session.to_bytes().decode(),
                "spool": self._spool.descriptor,
                "journal": files._asdict(),
                "embeds_sources": self._embeds_sources,
            }
        )

    def _create_journal(self) -> JournalFiles:
        if self._spool.path.exists():
            return JournalFiles.create(self._spool.folder, is_named=True)
        return JournalFiles.create(Path(tempfile.gettempdir()), is_named=False)

    def _tell(self, message: object) -> None:
        if self._worker and self._worker.stdin:
            with suppress(BrokenPipeError):
                self._worker.stdin.write(json.dumps(message).encode() + b"\n")
                self._worker.stdin.flush()

    def _end_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            with suppress(BrokenPipeError), worker:
                worker.kill()

    def _stop_watching(self) -> None:
        self._is_over.set()
        self._has_begun.set()
        if self._thread.ident:
            self._thread.join()

    def abandon(self) -> None:
        """For a recording that is not to be written."""
        self._stop_watching()
        self._end_worker()

    def ask_to_finish(self) -> None:
        """Once the session has ended."""
        self._stop_watching()
        if self._worker and self._worker.stdin:
            with suppress(OSError):  # Only root may.
                os.setpriority(
                    os.PRIO_PROCESS, self._worker.pid, os.getpriority(os.PRIO_PROCESS, 0)
                )
            self._tell(self._session.to_bytes().decode())
            with suppress(BrokenPipeError):
                self._worker.stdin.close()

    def saved_recording(self) -> Path | None:
        """None if there is no worker, it failed, or a busy machine gives it too little time."""
        worker = self._worker
        try:
            while worker and worker.stdout:
                used, started = sum(clocks_of(worker.pid).values()), time.monotonic()
                if wait_for_any([worker.stdout.fileno()], _PATIENCE_SECONDS):
                    return Path(os.fsdecode(name)) if (name := worker.stdout.read()) else None
                gained = (sum(clocks_of(worker.pid).values()) - used) / 1e9
                # The sum falls when one of its threads ends.
                if 0 <= gained < (time.monotonic() - started) * _LEAST_SHARE:
                    break
            return None
        finally:
            self._end_worker()
