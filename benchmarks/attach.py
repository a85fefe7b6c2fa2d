"""Attached at 1 kHz, with merged stacks"""

import json
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    Command,
    Figures,
    compiled,
    cutaway,
    peer,
    print_table,
    spread,
    take_turns,
    workload,
)
from benchmarks.sampling import SLOWDOWN, slowdown
from cutaway.loading import open_profile

_SANDBOX = Path(__file__).resolve().parent.parent / "tests/native/sandbox.c"
_CROWD, _ROUNDS = 3000, 3


def _attached(tool: Command, idle_threads: int) -> Figures:
    (path := Path("run.cutaway")).unlink(missing_ok=True)
    command = workload("pauses.py", idle_threads, "--wait")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        next(iter(program.stdout or []))
        subprocess.run([*tool, "--pid", str(program.pid)], capture_output=True)
        figures = dict(json.loads(program.communicate()[0]))
    if path.exists():
        profile = open_profile(path)
        figures["rate"] = profile.store.size("samples") * 1e9 / (profile.run.kernel_cpu_time or 1)
    return figures


def _slowdowns(tools: dict[str, Command | None]) -> None:
    rows = []
    for idle_threads in (0, 200):
        measure = partial(_attached, idle_threads=idle_threads)
        runs = take_turns({"alone": ["true"], **tools}, _ROUNDS, measure)
        for tool in filter(tools.get, tools):
            rates = [run[tool].get("rate", 0) for run in runs]
            rate = spread(rates, " Hz", 0) if any(rates) else ""
            rows.append([tool, str(idle_threads), slowdown(runs, tool), rate])
    print_table(["Tool", "Idle threads", SLOWDOWN, "Stacks for each CPU second"], rows)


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
