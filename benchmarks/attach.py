"""Attached at 1 kHz, with merged stacks"""

import json
import subprocess
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import compiled, cutaway, peer, print_table, workload
from cutaway.loading import open_profile

_SANDBOX = Path(__file__).resolve().parent.parent / "tests/native/sandbox.c"
_CROWD = 3000


def _stretch(tool: list[str] | None, idle_threads: int) -> float:
    command = workload("pauses.py", idle_threads, "wait")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        next(iter(program.stdout or []))
        if tool:
            subprocess.run([*tool, "--pid", str(program.pid)], capture_output=True)
        return float(json.loads(program.communicate()[0])["stretch"])


def _slowdowns(tools: dict[str, list[str] | None]) -> None:
    rows = []
    for idle_threads in (0, 200):
        for name, tool in filter(lambda pair: pair[1], tools.items()):
            ratios = [_stretch(tool, idle_threads) / _stretch(None, idle_threads) for _ in range(3)]
            rate = ""
            if name.startswith("Cutaway") and "wall" not in name:
                profile = open_profile(Path("run.cutaway"))
                stacks = profile.store.size("samples")
                rate = f"{stacks * 1e9 / (profile.run.kernel_cpu_time or 1):.0f} Hz"
            rows.append([name, str(idle_threads), f"{median(ratios):.2f}×", rate])
    print_table(["Tool", "Idle threads", "Slowdown", "Stacks for each CPU second"], rows)


def _many_threads(tools: dict[str, list[str]]) -> None:
    rows = []
    with subprocess.Popen(workload("crowd.py", _CROWD), stdout=subprocess.PIPE) as program:
        try:
            next(iter(program.stdout or []))
            for name, tool in tools.items():
                start = time.monotonic()
                subprocess.run([*tool, "--pid", str(program.pid), "--duration", "3"], check=True)
                elapsed = time.monotonic() - start
                profile = open_profile(Path("run.cutaway"))
                recorded = (profile.run.wall_time or 0) / 1e9
                listed = f"{len(profile.threads):,} of {_CROWD + 1:,}"
                rows.append([name, f"{recorded:.2f} s", f"{elapsed:.2f} s", listed])
        finally:
            program.kill()
    print_table(["--duration 3", "Recorded", "Whole command", "Threads listed"], rows)


def run() -> None:
    without_perf = compiled(str(_SANDBOX), "-DALLOWS_PTRACE")
    ours = {
        "Cutaway": cutaway(),
        "Cutaway, wall": cutaway("--method wall"),
        "Cutaway, no perf events": [without_perf, *cutaway()],
        "Cutaway, wall, no perf events": [without_perf, *cutaway("--method wall")],
    }
    theirs = peer("py-spy record --native -r 1000 -f raw -o spy.txt")
    _slowdowns({**ours, "py-spy --native": theirs})
    _many_threads(ours)
