"""Attached at 1 kHz, with merged stacks"""

import json
import subprocess
from pathlib import Path
from statistics import median

from benchmarks.harness import cutaway, peer, print_table, workload
from cutaway.loading import open_profile


def _stretch(tool: list[str] | None, idle_threads: int) -> float:
    command = workload("pauses.py", idle_threads, "wait")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        next(iter(program.stdout or []))
        if tool:
            subprocess.run([*tool, "--pid", str(program.pid)], capture_output=True)
        return float(json.loads(program.communicate()[0])["stretch"])


def run() -> None:
    tools = {
        "Cutaway": cutaway(),
        "Cutaway, wall": cutaway("--method wall"),
        "py-spy --native": peer("py-spy record --native -r 1000 -f raw -o spy.txt"),
    }
    rows = []
    for idle_threads in (0, 200):
        alone = median(_stretch(None, idle_threads) for _ in range(3))
        for name, tool in filter(lambda pair: pair[1], tools.items()):
            slowdown, rate = median(_stretch(tool, idle_threads) for _ in range(3)) / alone, ""
            if name == "Cutaway":
                profile = open_profile(Path("run.cutaway"))
                stacks = profile.store.size("samples")
                rate = f"{stacks * 1e9 / (profile.run.kernel_cpu_time or 1):.0f} Hz"
            rows.append([name, str(idle_threads), f"{slowdown:.2f}×", rate])
    print_table(["Tool", "Idle threads", "Slowdown", "Stacks for each CPU second"], rows)
