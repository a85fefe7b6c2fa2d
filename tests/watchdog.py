"""Time-outs that hold: a process of its own ends what a stuck test started, and then the test.

Inside pytest's process nothing is certain to run. An exception can get stuck again in
`Popen.__exit__`, and C code can keep both signal handlers and threads waiting.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

GRACE = 10


class Watchdog:
    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, bufsize=0, process_group=0
        )

    @contextmanager
    def limit(self, seconds, since):
        """After `seconds`, send SIGALRM and kill the processes that began after `since`."""
        self._tell({"seconds": seconds, "since": since})
        try:
            yield
        finally:
            self._tell(None)

    def close(self):
        self.process.kill()
        self.process.communicate()

    def _tell(self, order):
        self.process.stdin.write(json.dumps(order).encode() + b"\n")


def now():
    """On the clock by which the kernel dates processes, rounded down as it does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - 1 / os.sysconf("SC_CLK_TCK")


def _interrupt(owner, number, since):
    # Listed first: a test that is interrupted may end a parent, and so hide its children.
    descendants = owner.children(recursive=True)
    owner.send_signal(number)
    for process in descendants:
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.create_time() - psutil.boot_time() >= since:
                process.kill()


def _watch(owner, orders):
    def is_silent_for(seconds):
        return not select.select([orders], [], [], seconds)[0]

    for order in map(json.loads, orders):
        if order and is_silent_for(order["seconds"]):
            _interrupt(owner, signal.SIGALRM, order["since"])
            if is_silent_for(min(GRACE, order["seconds"])):
                # pytest's fault handler prints the stacks.
                _interrupt(owner, signal.SIGABRT, since=0)


if __name__ == "__main__":
    with open(0, "rb", buffering=0) as unbuffered:
        _watch(psutil.Process().parent(), unbuffered)
