"""Keeps a worker making slices for as long as a recording lasts, and starts another if it dies."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cutaway.always_on.orders import Orders
from cutaway.fleet.layout import new_recorder_id
from cutaway.recorder.base import Recorder
from cutaway.spool.journal_files import JournalFiles

CHOKED = 3
"""A worker ends with this if it could make nothing of what it read. The program can write there."""
WORN = 4
"""And with this to make way for a fresh one, which goes on from its checkpoint."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_MOST_TRIES_AT_END = 2
_SPARING = {
    "OPENBLAS_NUM_THREADS": "1",
    # The worker sleeps nearly all the time, so its allocators should keep nothing for later.
    "DUCKDB_JE_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0,narenas:1,tcache:false",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 18),
}


class Foreman:
    def __init__(self, recorder: Recorder, orders: Orders, tell: Callable[[str], None]) -> None:
        self._recorder, self._orders, self._tell_user = recorder, orders, tell
        self._last_told = ""
        self._id = new_recorder_id()
        self._checkpoints = JournalFiles.create(Path(tempfile.gettempdir()), is_named=False)
        self._worker: subprocess.Popen[bytes] | None = None
        self._is_over, self._turn = threading.Event(), threading.Lock()
        self._has_finished = False
        assert recorder.early_thread
        self._thread = recorder.early_thread
        self._thread.run(self._keep_working)

    def finish(self) -> bool:
        """Once the session has ended. Returns whether the last slice was made."""
        with self._turn:
            self._is_over.set()
            self._ask_to_finish()
        self._thread.join()
        return self._has_finished

    def _keep_working(self) -> None:
        pause, tries_at_end, status = _SHORTEST_PAUSE, 0, 0
        while tries_at_end < _MOST_TRIES_AT_END:
            sent = os.pread(self._checkpoints.log, 8, 0)
            try:
                status = self._run_worker(has_choked=status == CHOKED)
            except OSError as error:
                status = 1
                self._tell(f"cannot start the process that makes slices: {error.strerror}")
            if status == 0 and self._is_over.is_set():
                self._has_finished = True
                return
            if status < 0:
                self._tell(
                    f"the process that makes slices died of signal {-status}; starting another"
                )
            has_got_on = sent != os.pread(self._checkpoints.log, 8, 0)
            pause = _SHORTEST_PAUSE if has_got_on else min(2 * pause, _LONGEST_PAUSE)
            tries_at_end += self._is_over.is_set() and status != WORN
            self._is_over.wait(pause)

    def _run_worker(self, has_choked: bool) -> int:
        spool = self._recorder.spool.descriptor
        with self._turn:
            worker = self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "cutaway.always_on.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                pass_fds=[spool, *self._checkpoints],
                env=os.environ | _SPARING,
                process_group=0,  # out of reach of the terminal's signals
            )
            self._say(
                {
                    "orders": asdict(self._orders),
                    "recorder": self._id,
                    "has_choked": has_choked,
                    "session": self._recorder.session.to_bytes().decode(),
                    "spool": spool,
                    "checkpoints": self._checkpoints._asdict(),
                }
            )
            if self._is_over.is_set():
                self._ask_to_finish()
        assert worker.stdout
        for line in worker.stdout:
            with suppress(ValueError):
                self._tell(str(json.loads(line)))
        with self._turn, worker:
            self._worker = None
        return worker.returncode

    def _tell(self, message: str) -> None:
        if message != self._last_told:
            self._tell_user(message)
        self._last_told = message

    def _say(self, message: object) -> None:
        if self._worker and self._worker.stdin:
            rest = json.dumps(message).encode() + b"\n"
            with suppress(BrokenPipeError):
                while rest:
                    rest = rest[os.write(self._worker.stdin.fileno(), rest) :]

    def _ask_to_finish(self) -> None:
        if self._worker and self._worker.stdin:
            self._say(self._recorder.session.to_bytes().decode())
            self._worker.stdin.close()
