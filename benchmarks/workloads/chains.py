"""Two short call chains that take turns, for so many seconds of CPU time."""

import sys
import time


def left() -> None:
    left_leaf()


def right() -> None:
    right_leaf()


def left_leaf() -> None:
    for _ in range(10):
        pass


def right_leaf() -> None:
    for _ in range(10):
        pass


def take_turns() -> None:
    for _ in range(10_000):
        left()
        right()


while time.thread_time() < float(sys.argv[1]):
    take_turns()
print("{}")
