"""Times many equal units of work. Few are interrupted, so their local median is the machine's
speed at that moment, and what the elapsed time has beyond it is pauses."""

import json
import re
import sys
import threading
import time
from array import array
from pathlib import Path
from statistics import median

UNITS, WINDOW, DEPTH, SECONDS = 400_000, 500, 20, 2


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


for _ in range(int(sys.argv[1])):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
if sys.argv[2:]:  # A profiler is to attach first.
    print(flush=True)
    time.sleep(0.7)
marks = array("q", [1]) * UNITS
count = descend(DEPTH, marks) // WINDOW * WINDOW
resident = int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
undisturbed = sum(
    WINDOW * median(marks[i + 1] - marks[i] for i in range(start, start + WINDOW))
    for start in range(0, count, WINDOW)
)
print(json.dumps({"stretch": (marks[count] - marks[0]) / undisturbed, "resident": resident}))
