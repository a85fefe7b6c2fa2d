"""Stands in for the program: passes signals on to it exactly once, and stops when it stops."""

import os
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from cutaway.recorder.signals import RELAYED, Received, send, take, take_pending
from cutaway.recorder.witness import Witness

_STOPPING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_INTERRUPTING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP}
# `timeout` signals its child and then the group, and systemd one process after the other.
_GRACE_SECONDS = 0.01
_LONGEST_WAIT = 0.9
_SECONDS_TO_HANDLE = 0.002


class Inherited(NamedTuple):
    blocked: set[int | signal.Signals]
    ignores_children: bool


@cache
def _inherited() -> Inherited:
    """As before the first relay; with --repeat, a forked child makes a second."""
    return Inherited(
        set(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN,
    )


class SignalRelay:
    """Make it before any other thread: signals stay blocked in all, and one thread takes them.

    Ctrl-C reaches the whole process group, and a second one would cut short the program's
    clean-up. So only what the witness has not had is passed on."""

    def __init__(self) -> None:
        self.inherited = _inherited()
        signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._witness = Witness()
        self._witnessed: Counter[Received] = Counter()
        self._program = 0
        self._is_over = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def expect_child(self) -> None:
        """Just before it is started: what the group was sent until now, it will have missed."""
        self._witness.take_signals()

    def fork(self) -> int:
        """The child's signals stay blocked, for a relay of its own."""
        self.expect_child()
        if not (child := os.fork()):
            self._witness.leave()
        return child

    def direct_to(self, pid: int) -> None:
        self._program = pid
        self._thread.start()

    def close(self) -> None:
        """From now on the user can interrupt the recorder. Other signals have nobody to go to."""
        self._is_over = True
        if self._thread.ident:
            with suppress(ProcessLookupError):
                signal.pthread_kill(self._thread.ident, signal.SIGURG)
            self._thread.join()
        self._witness.dismiss()
        take_pending()  # such as the Ctrl-C that ended the program
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTING - self.inherited.blocked)

    def _run(self) -> None:
        waiting: list[Received] = []
        while not self._is_over:
            if waiting:
                time.sleep(_GRACE_SECONDS)
                waiting = self._pass_on(waiting + take_pending())
            elif number := self._stop_signal():
                self._stop_with(number)
                waiting = self._pass_on(take_pending())
                time.sleep(_GRACE_SECONDS)  # The kernel does not stop an orphaned group.
            elif first := take(_LONGEST_WAIT):
                waiting = [first]

    def _pass_on(self, batch: list[Received]) -> list[Received]:
        """Returns those that came meanwhile, which the witness may have told of already."""
        witnessed = self._witnessed + Counter(self._witness.take_signals())
        later = take_pending()
        sent_to_group = [each.number for each in batch + later if witnessed[each]]
        shares_group = self._shares_group()
        for each in filter(self._is_for_program, batch):
            if shares_group and witnessed[each]:
                if each.number >= signal.SIGRTMIN:  # Only these queue; others merge.
                    witnessed[each] -= 1
            elif not (shares_group and _is_cancelled(each.number, sent_to_group)):
                self._send(each)
        self._witnessed = witnessed & Counter(later)
        return later

    def _send(self, received: Received) -> None:
        if not self._is_over:
            send(self._program, received)
            if received.number < signal.SIGRTMIN:  # or the next would merge with it
                time.sleep(_SECONDS_TO_HANDLE)

    def _is_for_program(self, received: Received) -> bool:
        if received.code > 0:  # From the kernel; these two are about the recorder itself.
            return received.number not in (signal.SIGXCPU, signal.SIGCHLD)
        return received.sender not in (os.getpid(), self._witness.pid, self._program)

    def _shares_group(self) -> bool:
        try:
            return os.getpgid(self._program) == os.getpgrp()
        except ProcessLookupError:
            return True

    def _stop_signal(self) -> int | None:
        """Only a look, so that a program that is still stopped is seen again."""
        try:
            found = os.waitid(os.P_PID, self._program, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return None
        return found.si_status if found else None

    def _stop_with(self, number: int) -> None:
        """The shell waits for the recorder, and gives its prompt back only if that stops."""
        if not self._witness.wake_recorder_with(self._program):
            return
        if number not in _STOPPING or signal.getsignal(number) == signal.SIG_IGN:
            number = signal.SIGSTOP
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _is_cancelled(number: int, sent_to_group: list[int]) -> bool:
    """SIGCONT discards pending signals that stop, and they discard it: in the witness as well."""
    if number == signal.SIGCONT:
        return not _STOPPING.isdisjoint(sent_to_group)
    return number in _STOPPING and signal.SIGCONT in sent_to_group
