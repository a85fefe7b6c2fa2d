"""A busy thread among idle ones. At each SIGUSR1 it prints its longest pause since the last.
Time that it spent waiting for a processor is no pause."""

import os
import signal
import sys
import threading
import time

longest = 0


def report(*_: object) -> None:
    global longest
    print(longest / 1e9, flush=True)
    longest = 0


def spin() -> None:
    global longest
    schedule, before = os.open("/proc/thread-self/schedstat", os.O_RDONLY), 0
    while True:
        waited = os.pread(schedule, 80, 0).split()[1]
        away = time.perf_counter_ns() - time.thread_time_ns() - int(waited)
        if os.pread(schedule, 80, 0).split()[1] == waited:
            longest, before = max(longest, away - before) if before else 0, away
        for _ in range(2000):
            pass


def descend(depth: int) -> None:
    list(map(descend, [depth - 1])) if depth else spin()


for _ in range(int(sys.argv[1])):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
signal.signal(signal.SIGUSR1, report)
print(flush=True)
descend(10)
