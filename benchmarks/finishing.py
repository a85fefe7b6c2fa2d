"""Long recordings: the recorder's memory, and the wait for the summary"""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import CUTAWAY, Command, print_table, spread, workload
from cutaway.recorder.descendants import children_of

_IMPORT_TORCH = [os.environ.get("PYTHON_WITH_TORCH", sys.executable), "-c", "import torch"]
_INTERVAL = 0.05


class Watched(NamedTuple):
    run_seconds: float
    summary_seconds: float
    """From the program's end."""
    peak_bytes: int
    """Of the recorder and its worker together."""


def _resident(pid: int) -> int:
    with suppress(OSError, IndexError):
        return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) << 10
    return 0


def _is_worker(pid: int) -> bool:
    with suppress(OSError):
        return b"ingest_worker" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def watch(
    method: str, program: Command, prefix: Command = (), holds_worker: bool = False
) -> Watched:
    """With `holds_worker`, nothing is ingested until the program has ended."""
    command = [*prefix, *CUTAWAY, "record", "-o", "run.cutaway", "--method", method]
    command += ["sh", "-c", '"$@" >/dev/null; : >ended', "sh", *program]
    (ended := Path("ended")).unlink(missing_ok=True)
    start, peak = time.time(), 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        while recorder.poll() is None:
            workers = list(filter(_is_worker, children_of(recorder.pid)))
            peak = max(peak, sum(map(_resident, [recorder.pid, *workers])))
            for worker in workers if holds_worker else []:
                with suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGCONT if ended.exists() else signal.SIGSTOP)
            time.sleep(_INTERVAL)
    if recorder.returncode:
        raise RuntimeError(f"{command} ended with {recorder.returncode}")
    return Watched(ended.stat().st_mtime - start, time.time() - ended.stat().st_mtime, peak)


def _costs() -> None:
    cases = [
        ("1 million waits", "contention", workload("waits.c", 10**6)),
        ("10 million waits", "contention", workload("waits.c", 10**7)),
        *(
            (f"{count:,} Python children", method, workload("children.py", count))
            for method in ("calls", "memory")
            for count in (200, 2000)
        ),
    ]
    if "PYTHON_WITH_TORCH" in os.environ or find_spec("torch"):
        cases.append(("`import torch`", "memory", _IMPORT_TORCH))
    rows = []
    for title, method, program in cases:
        run, summary, peak = watch(method, program)
        size = Path("run.cutaway").stat().st_size
        rows.append(
            [
                title,
                method,
                f"{run:.1f} s",
                f"{summary:.1f} s",
                f"{peak / 1e6:,.0f} MB",
                f"{size / 1e6:,.0f} MB",
            ]
        )
    print_table(["Program", "Method", "Run", "To the summary", "Recorder's memory", "File"], rows)


def _slowdown() -> None:
    rows = []
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for title, method, program in (
        ("4 million waits", "contention", workload("waits.c", 4 * 10**6)),
        ("60 Python children", "memory", workload("children.py", 60)),
    ):
        row = [title]
        for prefix in ([], one_core):
            ratios = [
                watch(method, program, prefix).run_seconds
                / watch(method, program, prefix, holds_worker=True).run_seconds
                for _ in range(3)
            ]
            row.append(spread(ratios))
        rows.append(row)
    print_table(["The run with ingest beside it, over without", "All cores", "One core"], rows)


def run() -> None:
    _costs()
    _slowdown()
