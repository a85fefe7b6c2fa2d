"""Sampling at 1 kHz, against the program's own clock"""

from collections import Counter
from pathlib import Path

from benchmarks.harness import (
    NEWEST_PYTHON,
    built_in_sampler,
    cutaway,
    figures_of,
    peer,
    print_table,
    workload,
)
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view

_ROUNDS = 100


def _stacks(path: str) -> Counter[tuple[str, ...]]:
    stacks, names = Counter[tuple[str, ...]](), list[str]()
    for row in build_view(open_profile(Path(path)), Query("call-tree", frames="python")).rows:
        names[row["level"] :] = [row["name"].rpartition(".")[2]]
        stacks[tuple(names)] += row["exclusive_samples"]
    return stacks


def _row(name: str, command: list[str]) -> list[str]:
    truth, stacks = figures_of(command), _stacks("stacks")
    seen = {work: sum(n for stack, n in stacks.items() if work in stack) for work in truth}
    count, total = sum(seen.values()), sum(truth.values())
    error = max(abs(seen[work] / count - truth[work] / total) for work in truth)
    leaves = {s: n for s, n in stacks.items() if s[-1].endswith("_leaf")}
    impossible = sum(n for s, n in leaves.items() if s[-3:-1] != ("in_calls", s[-1][:-5]))
    return [
        name,
        f"{100 * error:.1f} points",
        f"{count / 1000 / total:.0%}",
        f"{impossible} of {sum(leaves.values())}",
    ]


def run() -> None:
    python, *program = workload("shares.py", _ROUNDS)
    spy = "py-spy record -r 1000 -f raw -o stacks"
    tools = {
        "Cutaway": cutaway("-o stacks"),
        "py-spy": peer(f"{spy} --"),
        "py-spy --nonblocking": peer(f"{spy} --nonblocking --"),
    }
    rows = [_row(name, [*tool, python, *program]) for name, tool in tools.items() if tool]
    if NEWEST_PYTHON:
        rows += [
            _row("Cutaway, on 3.15", [*cutaway("-o stacks"), NEWEST_PYTHON, *program]),
            _row("`profiling.sampling`, on 3.15", [*built_in_sampler(1000), *program]),
        ]
    print_table(
        ["Tool", "Largest error in a share", "Samples of those due", "Impossible stacks"], rows
    )
