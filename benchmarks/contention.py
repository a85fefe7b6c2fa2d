"""Contention"""

import os

from benchmarks.harness import (
    cutaway,
    figures_of,
    peer,
    print_table,
    spread,
    take_turns,
    under,
    workload,
)


def run() -> None:
    tools = {"Cutaway": cutaway("--method contention")}
    rows = []
    if peer("wrk"):
        runs = take_turns(under(tools, workload("server.py")), rounds=15)
        ratios = [run["Cutaway"]["seconds"] / run["alone"]["seconds"] for run in runs]
        rows.append(["A threaded HTTP server under wrk, time for each request", spread(ratios)])
    for name, title in (("locks.c", "pthread mutex"), ("locks.py", "`threading.Lock`")):
        runs = take_turns(under(tools, workload(name)), rounds=7)
        added = [run["Cutaway"]["nanoseconds"] - run["alone"]["nanoseconds"] for run in runs]
        rows.append([f"Added to an uncontended lock and unlock, {title}", spread(added, " ns", 1)])
    waits = figures_of([*tools["Cutaway"], *workload("locks.c", 200_000)])["waits"]
    size = os.path.getsize("run.cutaway") / waits
    rows.append(["Recording, for each million waits", f"{size:.0f} MB"])
    print_table(["Case", "Cost"], rows)
