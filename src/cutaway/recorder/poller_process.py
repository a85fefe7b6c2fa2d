"""Polls a program that records its own wall time. recorder/poller.py is the other side.

It runs as a script, and so imports the standard library alone.
"""

import ctypes
import fcntl
import os
import resource
import signal
import sys
import threading
from contextlib import suppress

BEGIN, END = signal.SIGUSR1, signal.SIGTERM
LOCKED_BYTE = 1
"""Of the spool, for as long as the polling lasts."""
_PATIENCE_SECONDS = 0.5


def _await_signal(number: int, program: int) -> bool:
    """False if the program has gone first."""
    with suppress(ProcessLookupError):
        while not signal.sigtimedwait([number], _PATIENCE_SECONDS):
            with suppress(PermissionError):
                os.kill(program, 0)
        return True
    return False


def _poll(library: ctypes.CDLL, spool: int, request: bytes, program: int) -> None:
    if not _await_signal(BEGIN, program):
        return
    library.cutaway_begin.restype = ctypes.c_bool
    if not library.cutaway_begin(b"/proc/self/fd/%d" % spool, request):
        return
    library.cutaway_follow(program)
    thread = threading.Thread(target=library.cutaway_run)
    thread.start()
    fcntl.lockf(spool, fcntl.LOCK_EX, 1, LOCKED_BYTE)
    _await_signal(END, program)
    library.cutaway_end()
    thread.join()


if __name__ == "__main__":
    path, descriptor, request_digits = sys.argv[1:]
    sampler, parent = ctypes.CDLL(path), os.getppid()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.pthread_sigmask(signal.SIG_BLOCK, [BEGIN, END])
    if child := os.fork():  # Away from a program that might wait for all its children.
        print(child)
    else:
        os.close(sys.stdout.fileno())
        _poll(sampler, int(descriptor), bytes.fromhex(request_digits), parent)
        os._exit(0)
