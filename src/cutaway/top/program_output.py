"""Keeps a program's output off the screen while `top` has it, and prints it afterwards."""

import fcntl
import os
import select
import subprocess
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cutaway.recorder.pidfd import wait_for_any

TERMINAL = 2
"""Standard error, which is the terminal even if the user redirects the program's output."""
_CHUNK_BYTES = 1 << 16
_LOOK_SECONDS = 0.05
_MOST_LAST_CHUNKS = 64


class ProgramOutput:
    """The program gets a terminal of its own, so it buffers and colours as it would have."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self.log = os.dup(file.fileno())
        self.lost_bytes = 0
        self._ours, self._theirs = os.openpty()
        size = fcntl.ioctl(TERMINAL, termios.TIOCGWINSZ, bytes(8))
        fcntl.ioctl(self._theirs, termios.TIOCSWINSZ, size)
        input_modes, output_modes, *others = termios.tcgetattr(self._theirs)
        # The real terminal will add its own carriage returns.
        modes = [input_modes, output_modes & ~termios.OPOST, *others]
        termios.tcsetattr(self._theirs, termios.TCSANOW, modes)
        self._target, self._lock, self._is_over = self.log, threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @contextmanager
    def inherited(self) -> Iterator[None]:
        """For starting the program. A stream that the user redirected stays as it is."""
        originals = {stream: os.dup(stream) for stream in range(3) if os.isatty(stream)}
        try:
            for stream in originals:
                os.dup2(self._theirs, stream)
            yield
        finally:
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)
            os.close(self._theirs)
        self._thread.start()

    def _run(self) -> None:
        while not self._is_over.is_set():
            if wait_for_any([self._ours], _LOOK_SECONDS) and not self._move_some():
                self._is_over.wait(_LOOK_SECONDS)

    def _move_some(self) -> bool:
        """False if no process has the other end open."""
        try:
            chunk = os.read(self._ours, _CHUNK_BYTES)
        except OSError:
            return False
        with self._lock:
            self._write(chunk)
        return bool(chunk)

    def _write(self, chunk: bytes) -> None:
        """A full disk must not hold up the program."""
        with suppress(OSError):
            while chunk:
                chunk = chunk[os.write(self._target, chunk) :]
        self.lost_bytes += len(chunk)

    def print_from_now_on(self) -> None:
        """First comes all that was kept."""
        with self._lock:
            self._target, offset = TERMINAL, 0
            while chunk := os.pread(self.log, _CHUNK_BYTES, offset):
                self._write(chunk)
                offset += len(chunk)

    def close(self) -> None:
        self._is_over.set()
        self._thread.join()
        for _ in range(_MOST_LAST_CHUNKS):
            if not (wait_for_any([self._ours], 0) and self._move_some()):
                break
        poller = select.poll()
        poller.register(self._ours, select.POLLHUP)
        if not poller.poll(0):  # A child lives on, whose writes would fail without a reader.
            with suppress(OSError):
                reader = subprocess.Popen(
                    ["cat"],
                    stdin=self._ours,
                    stdout=TERMINAL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                reader.returncode = 0  # It outlives this process.
