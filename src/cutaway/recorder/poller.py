"""Keeps a process polling a program that records its own wall time.

A thread would be noticed, and so would the descriptors that it keeps for each of the others."""

import ctypes
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from cutaway.model.errors import CutawayError
from cutaway.recorder import poller_process
from cutaway.recorder.agent import library_path
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.sampling import Request

_SET_PTRACER = 0x59616D61
_PATIENCE_SECONDS = 10


def _allow_reading_by(pid: int) -> None:
    """Under Yama, only an ancestor may otherwise. Without it, this does nothing."""
    ctypes.CDLL(None).prctl(_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def _came_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.0005)
    return True


class Poller:
    """Make it while the agent is idle, or it would be recorded too."""

    def __init__(self, spool: SpoolFolder) -> None:
        self._spool = spool
        request = bytes(Request(start=time.monotonic_ns(), has_agent=True))
        arguments = [str(library_path("outside")), str(spool.descriptor), request.hex()]
        if not os.path.basename(sys.executable).startswith("python"):
            raise CutawayError(
                "an embedded or frozen Python cannot poll itself; use `cutaway record`"
            )
        started = subprocess.run(
            [sys.executable, "-I", "-S", poller_process.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[spool.descriptor],
            start_new_session=True,
            cwd="/",
        )
        if not started.stdout.strip().isdigit():
            raise CutawayError("the process that polls for wall time did not start")
        self._pid = int(started.stdout)

    def _is_polling(self) -> bool:
        place = (1, poller_process.LOCKED_BYTE)
        try:
            fcntl.lockf(self._spool.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, *place)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._spool.descriptor, fcntl.LOCK_UN, *place)
        return False

    def begin(self) -> None:
        """Once the spool is open."""
        _allow_reading_by(self._pid)
        os.kill(self._pid, poller_process.BEGIN)
        if not _came_true(self._is_polling):
            raise CutawayError("the process that polls for wall time did not answer")

    def stop(self) -> None:
        if self._is_polling():  # Otherwise its id may be another's by now.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self._pid, poller_process.END)
            _came_true(lambda: not self._is_polling())
        _allow_reading_by(0)
