"""How a program of the corpus states what its planted lines cost, by its own clocks.

Each block stands around one line. It prints `planted METHOD LINE AMOUNT` for the methods that must
show that line, in nanoseconds or bytes. The rest of a program's output is its result.
"""

import os
import sys
import threading
import time
from collections.abc import Callable

MEGABYTE = 1_000_000


def say(*words: object) -> None:
    """In one write, since threads and processes share the output."""
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


class Plant:
    def __init__(self, **clocks: Callable[[], int]) -> None:
        self._clocks = clocks

    def __enter__(self) -> None:
        self._line = sys._getframe(1).f_lineno + 1
        self._starts = {method: clock() for method, clock in self._clocks.items()}

    def __exit__(self, *_: object) -> None:
        ends = {method: clock() for method, clock in self._clocks.items()}
        for method, end in ends.items():
            say("planted", method, self._line, end - self._starts[method])


def computing() -> Plant:
    return Plant(cpu=time.thread_time_ns, wall=time.monotonic_ns, calls=time.monotonic_ns)


def computing_in_a_pool() -> Plant:
    """The CPU time of all threads is this line's, and under `wall` their waits too."""
    of_all, elapsed = time.process_time_ns, time.monotonic_ns
    return Plant(cpu=of_all, running=of_all, wall=elapsed, calls=elapsed)


def waiting() -> Plant:
    return Plant(wall=time.monotonic_ns, calls=time.monotonic_ns)


def blocked() -> Plant:
    return Plant(contention=time.monotonic_ns, wall=time.monotonic_ns, calls=time.monotonic_ns)


def suspended() -> Plant:
    """`calls` keeps a task's suspension apart from its elapsed time."""
    return Plant(wall=time.monotonic_ns, suspension=time.monotonic_ns)


def suspended_by_a_lock() -> Plant:
    return Plant(contention=time.monotonic_ns, wall=time.monotonic_ns, suspension=time.monotonic_ns)


def keeping(size: int) -> Plant:
    """The line writes so many bytes, which stay until the program ends."""
    return Plant(memory=iter((0, size)).__next__)


def serving() -> Plant:
    """The line runs a framework, at a cost that is not known, and mostly waits for work."""
    return Plant(framework=lambda: 0)


def called(function: Callable[..., object], times: int) -> None:
    say("called", function.__name__, times)


def busy_lock(seconds: float = 0.15) -> threading.Lock:
    """A lock that another thread holds for so long."""
    lock, is_held = threading.Lock(), threading.Event()

    def hold() -> None:
        with lock:
            is_held.set()
            time.sleep(seconds)

    threading.Thread(target=hold, name="holder").start()
    is_held.wait()
    return lock
