"""Times many equal units of work. Few are interrupted, so their local median is the machine's
speed at that moment, and what the elapsed time has beyond it is pauses."""

import json
import re
import threading
import time
from argparse import ArgumentParser
from array import array
from pathlib import Path
from statistics import median

UNITS, WINDOW, DEPTH, SECONDS = 400_000, 500, 20, 1


def measure(marks: "array[int]") -> int:
    clock = time.perf_counter_ns
    end = clock() + SECONDS * 10**9
    for index in range(len(marks)):
        marks[index] = clock()
        if marks[index] > end:
            break
        for _ in range(600):
            pass
    return index


def descend(depth: int, marks: "array[int]") -> int:
    """Every fourth call goes through C, for a merged stack of some 50 frames."""
    if not depth:
        return measure(marks)
    return descend(depth - 1, marks) if depth % 4 else max(map(descend, [depth - 1], [marks]))


parser = ArgumentParser()
parser.add_argument("idle_threads", type=int)
parser.add_argument("--after", type=float, default=0, help="so many seconds of CPU time")
parser.add_argument("--wait", action="store_true", help="for a profiler to attach")
options = parser.parse_args()
for _ in range(options.idle_threads):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
if options.wait:
    print(flush=True)
    time.sleep(0.7)
while time.thread_time() < options.after:
    sum(range(100_000))
marks = array("q", [1]) * UNITS
count = descend(DEPTH, marks) // WINDOW * WINDOW
resident = int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
undisturbed = sum(
    WINDOW * median(marks[i + 1] - marks[i] for i in range(start, start + WINDOW))
    for start in range(0, count, WINDOW)
)
elapsed = marks[count] - marks[0]
print(json.dumps({"stretch": elapsed / undisturbed, "resident": resident}))
