"""Exact calls in native code"""

from pathlib import Path
from statistics import median

from benchmarks.harness import cutaway, peer, print_table, spread, take_turns, under, workload
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view


def run() -> None:
    tools = {"Cutaway": cutaway("--method calls"), "uftrace": peer("uftrace record -P .")}
    runs = take_turns(under(tools, workload("native_calls.c")), rounds=7)
    alone = median(run["alone"]["call"] for run in runs)
    added = {
        name: [run[name]["call"] - run["alone"]["call"] for run in runs]
        for name in filter(tools.get, tools)
    }
    cells = [[name, spread(times, " ns", 0)] for name, times in added.items()]
    if "uftrace" in added:
        pairs = zip(added["Cutaway"], added["uftrace"], strict=True)
        cells.append(["The one over the other", spread([ours / theirs for ours, theirs in pairs])])
    print_table(["Tool", "Added to a call"], cells)
    rows = build_view(open_profile(Path("run.cutaway")), Query("functions")).rows
    reported = sum(row["exclusive_cpu_time"] for row in rows) / sum(row["calls"] for row in rows)
    print(f"\nA call takes {alone:.1f} ns alone, and is reported as {reported:.1f} ns.")
