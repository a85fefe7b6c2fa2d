"""The signals with which a user ends a recording that has no program of its own."""

import os
import signal
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def listen_for_stop() -> int:
    """A descriptor that is readable from the first such signal on.

    Python runs a handler only between the main thread's instructions, which a wait that has just
    begun would put off for ever. But it writes to this descriptor at once, on any thread. Further
    signals do nothing, so that the recording gets written."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in STOP_SIGNALS:
        signal.signal(number, _do_nothing)
    # They may have been held back until now, or by whoever started the recorder.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    return readable


def _do_nothing(_number: int, _frame: FrameType | None) -> None:
    """Unlike SIG_IGN, this lets the signal reach the descriptor."""
