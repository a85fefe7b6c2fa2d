"""Passes signals that were sent to the recorder on to the program, exactly once."""

import os
import signal
import subprocess
from contextlib import suppress
from types import FrameType

_RELAYED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
_GRACE_SECONDS = 0.05


class SignalRelay:
    """Ctrl-C reaches the whole process group, and a second one would cut short the program's
    clean-up. Nothing in a signal says whether it was sent to the group, so an idle shell in the
    same group serves as witness: if the signal killed it, the program has had it too."""

    def __init__(self) -> None:
        self._program: int | None = None
        self._early: list[int] = []
        self._witness = _start_witness()
        self._handlers = {
            number: signal.signal(number, self._receive)
            for number in _RELAYED
            if signal.getsignal(number) != signal.SIG_IGN
        }

    def direct_to(self, pid: int) -> None:
        self._program = pid
        for number in self._early:
            os.kill(pid, number)

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        if self._program is None:
            self._early.append(number)
            return
        signal.pthread_sigmask(signal.SIG_BLOCK, self._handlers)
        try:
            status = self._witness.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._handlers)
        if status is not None:
            self._dismiss_witness()
            self._witness = _start_witness()
        with suppress(ProcessLookupError, PermissionError):
            if status != -number or os.getpgid(self._program) != os.getpgrp():
                os.kill(self._program, number)

    def _dismiss_witness(self) -> None:
        self._witness.kill()
        self._witness.communicate()

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._dismiss_witness()


def _start_witness() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", "ulimit -c 0; read line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
    )
