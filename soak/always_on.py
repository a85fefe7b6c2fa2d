"""A service under `record --store --slice 1`, whose workers restart: is the recorder flat?"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.recorder_costs import cpu_seconds, recorder_processes, resident_bytes
from cutaway import load
from cutaway.recorder.descendants import children_of
from soak.application import answer_to
from soak.methods import RECORD

_REQUESTS_A_SECOND, _REQUESTS_OF_A_WORKER, _LINES, _LOOKS = 50, 100, 30, 31
_MOST_MEMORY, _LATE_GROWTH, _LATE_SLOWDOWN = 150e6, 5e6, 1.5
_SCRATCH_VARIABLES = ("TMPDIR", "XDG_STATE_HOME", "XDG_RUNTIME_DIR")
_ANSWERS = list(map(answer_to, range(1000)))


def _ask(port: int, number: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, 60)) as line:
        line.request("GET", f"/{number}")
        return line.getresponse().read().decode() == _ANSWERS[number % len(_ANSWERS)]
    return False


def _load(port: int, numbers: Iterator[int], seconds: float) -> Counter[bool]:
    answers, start = Counter[bool](), time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        time.sleep(max(answers.total() / _REQUESTS_A_SECOND - elapsed, 0))
        answers[_ask(port, next(numbers))] += 1
    return answers


def _scratch_bytes(folder: Path, recorder: int) -> int:
    """With the files that have no names."""
    files = [*folder.rglob("*"), *Path(f"/proc/{recorder}/fd").iterdir()]
    sizes = {}
    for file in files:
        with suppress(OSError):
            if file.resolve().is_relative_to(folder):
                sizes[file.stat().st_ino] = file.stat().st_blocks * 512
    return sum(sizes.values())


def _kill_a_worker() -> None:
    with suppress(OSError, IndexError):
        os.kill(children_of(int(Path("server.pid").read_text()))[0], signal.SIGKILL)


def run(minutes: str = "10", methods: str = "cpu", store: str = "store") -> list[str]:
    (scratch := Path("scratch").absolute()).mkdir()
    environment = os.environ | dict.fromkeys(_SCRATCH_VARIABLES, str(scratch))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*RECORD, f"--store={store}", "--slice=1", f"--method={methods}", sys.executable]
        command += ["-m", "gunicorn", "--preload", "--workers=2", "--log-level=critical"]
        command += [f"--max-requests={_REQUESTS_OF_A_WORKER}", "--pid=server.pid"]
        command += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={Path(__file__).parents[1]}"]
        command += ["soak.restless:application"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=environment) as recorder:
            try:
                answers, readings = _watch(
                    recorder.pid, listener.getsockname()[1], scratch, float(minutes) * 60
                )
            finally:
                recorder.terminate()
    spans = {row["span_name"]: row["count"] for row in load(store).view("spans").rows}
    shares, memories, disks = zip(*readings, strict=True)
    early, late = slice(_LINES // 3, 2 * _LINES // 3), slice(2 * _LINES // 3, None)
    growths = [median(each[late]) - median(each[early]) for each in (memories, disks)]
    slowdown = median(shares[late]) / median(shares[early])
    line = (
        f"{answers[True]:,} right answers, {answers[False]} wrong, {spans.get('answer', 0):,} in "
        f"the store; from the second third to the last, CPU {slowdown:.2f}×, memory "
        f"{growths[0] / 1e6:+.1f} MB, disk {growths[1] / 1e6:+.1f} MB; status {recorder.returncode}"
    )
    print(line)
    is_whole = spans.get("answer") == answers[True] and not (answers[False] or recorder.returncode)
    is_flat = max(growths) < _LATE_GROWTH and slowdown < _LATE_SLOWDOWN
    return [] if is_whole and is_flat and max(memories) < _MOST_MEMORY else [line]


def _watch(
    recorder: int, port: int, scratch: Path, seconds: float
) -> tuple[Counter[bool], list[tuple[float, int, int]]]:
    """The answers by whether they were right, and the recorder's CPU share, memory and disk."""
    answers, readings, numbers, start = Counter[bool](), [], count(), time.monotonic()
    for _ in range(_LINES):
        before, began = cpu_seconds(recorder_processes(recorder)), time.monotonic()
        sizes = []
        for _ in range(_LOOKS):
            answers += _load(port, numbers, seconds / _LINES / _LOOKS)
            sizes.append(resident_bytes(recorder_processes(recorder)))
        _kill_a_worker()
        processes = recorder_processes(recorder)
        share = (cpu_seconds(processes) - before) / (time.monotonic() - began)
        readings.append((share, int(median(sizes)), _scratch_bytes(scratch, recorder)))
        print(
            f"{(time.monotonic() - start) / 60:5.1f} min: {answers.total():7,} requests; the "
            f"recorder has {share:.1%} of a core, {readings[-1][1] / 1e6:.1f} MB of memory (up to "
            f"{max(sizes) / 1e6:.0f}) and "
            f"{readings[-1][2] / 1e6:.1f} MB of spool, checkpoints and queue",
            flush=True,
        )
    return answers, readings
