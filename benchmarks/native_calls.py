"""Exact calls in native code"""

from pathlib import Path

from benchmarks.harness import compare, cutaway, peer, print_table, under, workload
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view


def run() -> None:
    tools = {"Cutaway": cutaway("--method calls"), "uftrace": peer("uftrace record -P .")}
    figures = compare(under(tools, workload("native_calls.c")), rounds=7)
    alone = figures.pop("alone")["call"]
    print_table(
        ["Tool", "Added to a call"],
        [[name, f"{each['call'] - alone:.0f} ns"] for name, each in figures.items()],
    )
    rows = build_view(open_profile(Path("run.cutaway")), Query("functions")).rows
    reported = sum(row["exclusive_cpu_time"] for row in rows) / sum(row["calls"] for row in rows)
    print(f"\nA call takes {alone:.1f} ns alone, and is reported as {reported:.1f} ns.")
