"""A thread that starts before its work is known."""

import queue
import signal
import threading
from collections.abc import Callable

from cutaway.recorder.signals import RELAYED


class EarlyThread:
    """Make it before any perf event is opened, which it and its children would inherit. They also
    block every signal, and so outlast a SIGTERM to all of a service's processes."""

    def __init__(self) -> None:
        self._work = queue.SimpleQueue[Callable[[], None]]()
        self._thread = threading.Thread(target=lambda: self._work.get()(), daemon=True)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
        try:
            self._thread.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def run(self, work: Callable[[], None]) -> None:
        self._work.put(work)

    def join(self) -> None:
        self._thread.join()
