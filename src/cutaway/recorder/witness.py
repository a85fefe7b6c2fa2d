"""A process beside the program, which does the two things that the recorder cannot.

Nothing in a signal says whether it was sent to the whole process group; if it was, the witness has
had it too. And a stopped recorder cannot see that its program was continued; the witness can.
"""

import ctypes
import os
import pickle
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from cutaway.model.living import stat_of
from cutaway.recorder.pidfd import wait_for_any
from cutaway.recorder.signals import Received, take_pending

_REQUEST = struct.Struct("i")  # the pid of a program to watch, or:
_TELL_SIGNALS = 0
_WATCH_SECONDS = 0.02


class Witness:
    def __init__(self) -> None:
        """The caller has one thread, and blocks every signal."""
        self._line, theirs = socket.socketpair()
        recorder = os.getpid()
        self.pid = os.fork()
        if not self.pid:
            try:
                _serve(theirs, recorder)
            finally:
                os._exit(0)
        theirs.close()

    def take_signals(self) -> list[Received]:
        """Those that it has had since it was last asked."""
        try:
            self._line.sendall(_REQUEST.pack(_TELL_SIGNALS))
            while not wait_for_any([self._line.fileno()], _WATCH_SECONDS):
                if _is_stopped(self.pid):  # by a SIGSTOP to the group
                    os.kill(self.pid, signal.SIGCONT)
            with self._line.makefile("rb") as answer:
                return list(pickle.load(answer))
        except (OSError, EOFError, pickle.UnpicklingError):  # It was killed.
            return []

    def wake_recorder_with(self, program: int) -> bool:
        """Until the next request. Returns whether there still is a witness to do so."""
        try:
            self._line.sendall(_REQUEST.pack(program))
        except OSError:
            return False
        return True

    def leave(self) -> None:
        """In a forked child."""
        self._line.close()

    def dismiss(self) -> None:
        self._line.close()
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


def _serve(line: socket.socket, recorder: int) -> None:
    if line.fileno():  # Some Pythons take an empty range from 0 to mean every descriptor.
        os.closerange(0, line.fileno())
    os.closerange(line.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    with suppress(OSError):
        _rename(b"signal-witness")
    watched = _TELL_SIGNALS
    while True:
        while watched and not wait_for_any([line.fileno()], _WATCH_SECONDS):
            if _is_stopped(recorder) and not _is_stopped(watched):
                os.kill(recorder, signal.SIGCONT)
        if not (request := line.recv(_REQUEST.size)):
            return
        (watched,) = _REQUEST.unpack(request)
        if watched == _TELL_SIGNALS:
            line.sendall(pickle.dumps(take_pending()))


def _rename(name: bytes) -> None:
    """Or `pkill cutaway` would hit it too, and pass for a signal to the group."""
    Path("/proc/self/comm").write_bytes(name)
    arguments = stat_of("self").arguments
    ctypes.memset(arguments.start, 0, len(arguments))
    ctypes.memmove(arguments.start, name, min(len(name), len(arguments) - 1))


def _is_stopped(pid: int) -> bool:
    try:
        return stat_of(pid).is_stopped
    except OSError:
        return False
