"""What `record` adds around a short run"""

import subprocess
import sys
import time
from statistics import median

from benchmarks.harness import CUTAWAY, print_table, workload

_PROGRAM = """import runpy, sys, time
print(time.monotonic())
del sys.argv[0]
runpy.run_path(sys.argv[0])
print(time.monotonic())"""


def _around(prefix: list[str], script: str) -> tuple[float, float]:
    start = time.monotonic()
    command = [*prefix, sys.executable, "-c", _PROGRAM, script]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return float(lines[0]) - start, time.monotonic() - float(lines[-1])


def run() -> None:
    rows = []
    for title, name in (("docutils", "documents.py"), ("pandas job", "frames.py")):
        alone, recorded = (
            [
                median(times)
                for times in zip(
                    *(_around(prefix, workload(name)[1]) for _ in range(7)), strict=True
                )
            ]
            for prefix in ([], [*CUTAWAY, "record", "-o", "run.cutaway"])
        )
        rows.append([title, *(f"{b - a:.2f} s" for a, b in zip(alone, recorded, strict=True))])
    print_table(["Program", "Before it starts", "From its end to the summary"], rows)
