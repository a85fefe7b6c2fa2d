"""Contention"""

import os

from benchmarks.harness import compare, cutaway, figures_of, peer, print_table, under, workload


def run() -> None:
    tools = {"Cutaway": cutaway("--method contention")}
    rows = []
    if peer("wrk"):
        server = compare(under(tools, workload("server.py")), rounds=15)
        ratio = server["Cutaway"]["seconds"] / server["alone"]["seconds"]
        rows.append(["A threaded HTTP server under wrk, time for each request", f"{ratio:.3f}×"])
    for name, title in (("locks.c", "pthread mutex"), ("locks.py", "`threading.Lock`")):
        results = compare(under(tools, workload(name)))
        added = results["Cutaway"]["nanoseconds"] - results["alone"]["nanoseconds"]
        rows.append([f"Uncontended lock and unlock, {title}", f"{added:+.1f} ns"])
    waits = figures_of([*tools["Cutaway"], *workload("locks.c", 200_000)])["waits"]
    size = os.path.getsize("run.cutaway") / waits
    rows.append(["Recording, for each million waits", f"{size:.0f} MB"])
    print_table(["Case", "Cost"], rows)
