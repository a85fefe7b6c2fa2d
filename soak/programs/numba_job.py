"""Runs a kernel that numba has compiled."""

import time

import numba
import numpy as np

from soak.programs.plants import MEGABYTE, blocked, busy_lock, called, keeping, say, waiting

STEPS = 60
history: list[object] = []


@numba.njit("f8(f8[:], i8)")
def relax(values: np.ndarray, rounds: int) -> float:
    level = 0.0
    for _ in range(rounds):
        for value in values:
            level = (level + value) / (1.0 + value)
    return level


def step(values: np.ndarray) -> float:
    return float(relax(values, 40))


def main() -> None:
    values = np.random.default_rng(1).random(200_000)
    cpu, wall = time.thread_time_ns(), time.monotonic_ns()
    levels = [step(values) for _ in range(STEPS)]
    cpu, wall = time.thread_time_ns() - cpu, time.monotonic_ns() - wall
    # Samples stand at the kernel's `def`. `calls` sees only the Python function that calls it.
    kernel_line = relax.py_func.__code__.co_firstlineno + 1
    say("planted", "cpu", kernel_line, cpu)
    say("planted", "wall", kernel_line, wall)
    say("planted", "calls", step.__code__.co_firstlineno, wall)
    called(step, STEPS)
    with waiting():
        time.sleep(0.3)
    registry = busy_lock()
    with blocked():
        registry.acquire()
    for _ in range(30):
        with keeping(8 * MEGABYTE):
            history.append(np.ones(MEGABYTE))
    say(round(sum(levels), 6), len(history))


main()
