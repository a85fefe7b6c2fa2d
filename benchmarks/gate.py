"""`diff --fail-over 10%`, on a program of one second"""

import subprocess
from pathlib import Path

from benchmarks.harness import cutaway, print_table, workload
from cutaway.compare.comparison import Comparison
from cutaway.compare.gate import regressions
from cutaway.loading import open_profile
from cutaway.model.profile import ProfileData
from cutaway.query.query import Query

_TRIALS = 20


def _record(percent: int) -> ProfileData:
    subprocess.run([*cutaway(), *workload("phases.py", percent)], check=True)
    return open_profile(Path("run.cutaway"))


def _failures(base: list[ProfileData], new: list[ProfileData], runs: int) -> str:
    tables = [
        Comparison(base[at : at + runs], new[at : at + runs]).table(Query("functions"))
        for at in range(0, _TRIALS, runs)
    ]
    failed = [table for table in tables if regressions(table, 10)]
    heads = sum(table.rows[0]["function_name"] == "phases.parse" for table in failed)
    return f"{len(failed)} of {len(tables)}" + f", {heads} headed by it" * bool(heads)


def run() -> None:
    trials = [[_record(percent) for percent in (100, 100, 130)] for _ in range(_TRIALS)]
    same, base, slower = (list(each) for each in zip(*trials, strict=True))
    print_table(
        ["Runs on each side", "Failures of identical code", "Failures with 30% more in a function"],
        [[str(runs), *(_failures(base, new, runs) for new in (same, slower))] for runs in (1, 5)],
    )
