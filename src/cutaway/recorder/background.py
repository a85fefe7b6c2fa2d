"""Keeps a process taking slices out of the spool while the program runs.

It is a process, and not a thread, so that its low priority cannot hold up the recorder's signals.
Whatever befalls it, the recorder can go on from its last slice.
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
from typing import Any

from cutaway.model.errors import CutawayError
from cutaway.model.living import stat_of
from cutaway.recorder.pidfd import wait_for_any
from cutaway.recorder.spare_room import has_spare_room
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
_LEAST_SHARE = 0.15
_PATIENCE_SECONDS, _PATIENCE_WITH_SLICES = 0.1, 0.4
"""With a long recording, more is lost by giving the worker up."""


class BackgroundIngest:
    """Make it before any perf event is opened, which its thread would inherit."""

    def __init__(self, spool: SpoolFolder, session: Session) -> None:
        self._spool, self._session = spool, session
        self._embeds_sources = self._is_early = False
        self.journal_files: JournalFiles | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._has_begun, self._is_over = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        with suppress(RuntimeError):  # The program's limits may allow no further thread.
            self._thread.start()

    def begin(self, embeds_sources: bool, is_early: bool = False) -> None:
        """An early worker starts before it is needed, so that the answer comes sooner."""
        self._embeds_sources, self._is_early = embeds_sources, is_early
        self._has_begun.set()

    def _used_bytes(self) -> int:
        header = Header.read(self._spool.descriptor)
        return int(header.used - header.settings.first_extent)

    def _watch(self) -> None:
        self._has_begun.wait()
        starts, is_polite = 0, True
        with suppress(OSError, CutawayError):
            while not self._is_over.wait(_INTERVAL):
                used, capacity = self._used_bytes(), self._spool.capacity
                is_needed = used >= _FIRST_SLICE_BYTES or capacity <= _SMALL_SPOOL
                if not (is_needed or self._takes_early_turn()):
                    continue
                # Losing the rest of the recording is worse than taking a share of the processors.
                if is_polite and (used > capacity / 2 or capacity <= _SMALL_SPOOL):
                    is_polite = False
                    self._end_worker()
                if starts < _MOST_STARTS and (not self._worker or self._worker.poll() is not None):
                    starts += 1
                    self._start_worker(_LOWEST_PRIORITY if is_polite else 0)

    def _takes_early_turn(self) -> bool:
        """There is only one."""
        is_early, self._is_early = self._is_early, False
        return is_early and has_spare_room()

    def _start_worker(self, niceness: int) -> None:
        self._end_worker()
        files = self.journal_files = self.journal_files or self._create_journal()
        self._worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "cutaway.cli.ingest_worker"],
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

    def close(self) -> None:
        self._stop_watching()
        self._end_worker()

    def ask_to_finish(self, **wishes: object) -> None:
        """Once the session has ended."""
        self._stop_watching()
        if self._worker and self._worker.stdin:
            with suppress(OSError):  # Only root may.
                os.setpriority(
                    os.PRIO_PROCESS, self._worker.pid, os.getpriority(os.PRIO_PROCESS, 0)
                )
            self._tell({"session": self._session.to_bytes().decode(), **wishes})
            with suppress(BrokenPipeError):
                self._worker.stdin.close()

    def answer(self) -> dict[str, Any] | None:
        """None if there is no worker, it failed, or a busy machine gives it too little time."""
        worker, has_slices = self._worker, self._used_bytes() >= _FIRST_SLICE_BYTES
        patience = _PATIENCE_WITH_SLICES if has_slices else _PATIENCE_SECONDS
        with suppress(OSError):  # It may be gone.
            while worker and worker.stdout:
                used, started = stat_of(worker.pid).cpu_seconds, time.monotonic()
                if wait_for_any([worker.stdout.fileno()], patience):
                    if (line := worker.stdout.readline()).endswith(b"\n"):
                        return dict(json.loads(line))  # It ends by itself, which takes a while.
                    break
                gained = stat_of(worker.pid).cpu_seconds - used
                if gained < (time.monotonic() - started) * _LEAST_SHARE:
                    break
        self._end_worker()
        return None
