"""A sign of life on the terminal during long work."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

_QUIET_SECONDS = 0.7


@contextmanager
def progress(activity: str, is_wanted: bool = True) -> Iterator[None]:
    if not (is_wanted and sys.stderr.isatty()):
        yield
        return
    started, is_done = time.monotonic(), threading.Event()

    def spin() -> None:
        if is_done.wait(_QUIET_SECONDS):
            return
        for mark in cycle("|/-\\"):
            elapsed = time.monotonic() - started
            print(f"\r{mark} {activity} ({elapsed:.0f} s)", end="", file=sys.stderr, flush=True)
            if is_done.wait(0.12):
                break
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    spinner = threading.Thread(target=spin, daemon=True)
    spinner.start()
    try:
        yield
    finally:
        is_done.set()
        spinner.join()
