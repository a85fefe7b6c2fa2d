"""Tiny calls beside a plain loop of about the same length. Prints nanoseconds for each call."""

import json
import re
import sys
import time
from pathlib import Path

COUNT = 100_000


def tiny(value: int) -> int:
    return value


def calls() -> None:
    for number in range(COUNT):
        tiny(number)


def builtins() -> None:
    for _ in range(COUNT):
        len(__name__)


def loop() -> None:
    for _ in range(3 * COUNT):
        pass


rounds = int(sys.argv[1]) if sys.argv[1:] else 20
spent = dict.fromkeys(["calls", "builtins", "loop"], 0.0)
for _ in range(rounds):
    for function in (calls, builtins, loop):
        start = time.perf_counter_ns()
        function()
        spent[function.__name__] += (time.perf_counter_ns() - start) / (rounds * COUNT)
peak = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
print(json.dumps(spent | {"peak": peak}))
