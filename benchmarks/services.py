"""Services: tasks and requests under `--method wall`"""

import json
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.finishing import watch
from benchmarks.harness import cutaway, peer, print_table, spread, take_turns, under, workload
from benchmarks.load import figures_under_load
from cutaway import load

_WALL = {"Cutaway": cutaway("--method wall")}
_LOOPS = ("asyncio", "uvloop")
_ENDPOINTS = {"small": "Small JSON", "awaiting": "Awaits", "sync": "Sync, in the pool"}


def _service(rounds: int) -> None:
    rows, measure = [], partial(figures_under_load, paths=list(_ENDPOINTS), seconds=1)
    for loop in _LOOPS:
        runs = take_turns(under(_WALL, workload("shop.py", loop)), rounds, measure)
        pairs = [(run["alone"], run["Cutaway"]) for run in runs]
        for path, title in _ENDPOINTS.items():
            rate, costs = f"{path} rate", (f"{path} cpu", f"{path} all cpu")
            rows.append(
                [
                    title,
                    loop,
                    *(f"{median(run[tool][rate] for run in runs):,.0f}" for tool in runs[0]),
                    spread([alone[rate] / wall[rate] for alone, wall in pairs]),
                    *(spread([wall[key] / alone[key] for alone, wall in pairs]) for key in costs),
                ]
            )
    titles = ["Endpoint", "Loop", "Requests a second, alone", "Recorded", "Slowdown"]
    print_table([*titles, "CPU for each request", "With the recorder's"], rows)


def _switches(rounds: int) -> None:
    rows, tool = [], peer("pyinstrument -o report.txt")
    for loop, idle_tasks in product(_LOOPS, (0, 10_000)):
        program = workload("switches.py", loop, idle_tasks)
        commands = under(_WALL, program)
        commands["pyinstrument"] = tool and [*tool, *program[1:]]
        runs = take_turns(commands, rounds)
        alone, *recorded = ([run[name]["nanoseconds"] for run in runs] for name in runs[0])
        added = [[b - a for a, b in zip(alone, each, strict=True)] for each in recorded]
        row = [loop, f"{idle_tasks:,}", f"{median(alone):,.0f} ns"]
        row += [spread(each, " ns", 0) for each in added]
        row += [spread([a / b for a, b in zip(*added, strict=True)], "", 3)] if tool else ["", ""]
        rows.append(row)
    titles = ["Loop", "Idle tasks", "A switch, alone", "Cutaway adds", "pyinstrument adds"]
    print_table([*titles, "The one over the other"], rows)


def _many_requests(count: int) -> None:
    run_seconds, summary_seconds, peak = watch("wall", workload("many_requests.py", count))
    planted = sorted(json.loads(Path("planted.json").read_text()), reverse=True)
    profile = load("run.cutaway")
    counted = sum(row["count"] for row in profile.view("spans").rows)
    slowest = profile.view("span-list", limit=len(planted)).rows
    found = sum(row["span_name"].endswith("slow") for row in slowest)
    error = max(abs(row["latency"] - own) for row, own in zip(slowest, planted, strict=True))
    row = {
        "Requests": f"{count:,}",
        "Counted": f"{counted:,}",
        "Planted among the slowest": f"{found} of {len(planted)}",
        "Their largest error": f"{error / 1e6:.2f} ms",
        "Run": f"{run_seconds:.1f} s",
        "To the summary": f"{summary_seconds:.1f} s",
        "Recorder's memory": f"{peak / 1e6:,.0f} MB",
        "File": f"{Path('run.cutaway').stat().st_size / 1e6:,.0f} MB",
    }
    print_table(list(row), [list(row.values())])


def run(rounds: int = 5, requests: int = 10**6) -> None:
    if peer("wrk"):
        _service(rounds)
    _switches(rounds)
    _many_requests(requests)
