"""Sampling at 1 kHz, against the program's own clock"""

import math
from collections import Counter
from pathlib import Path

from benchmarks.harness import (
    NEWEST_PYTHON,
    Command,
    Figures,
    built_in_sampler,
    cutaway,
    figures_of,
    peer,
    print_table,
    spread,
    take_turns,
    workload,
)
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view

_ROUNDS, _TURNS_OF_WORK, _SECONDS_OF_CHAINS = 3, 100, 8
_CONFIDENCE = 0.95


def _recorded(command: Command) -> tuple[Figures, Counter[tuple[str, ...]]]:
    (path := Path("stacks")).unlink(missing_ok=True)
    figures = figures_of(command)
    stacks, names = Counter[tuple[str, ...]](), list[str]()
    for row in build_view(open_profile(path), Query("call-tree", frames="python")).rows:
        names[row["level"] :] = [row["name"].rpartition(".")[2]]
        stacks[tuple(names)] += row["exclusive_samples"]
    return figures, stacks


def _shares(command: Command) -> Figures:
    truth, stacks = _recorded(command)
    seen = {work: sum(n for stack, n in stacks.items() if work in stack) for work in truth}
    count, total = sum(seen.values()), sum(truth.values())
    error = max(abs(seen[work] / count - truth[work] / total) for work in truth)
    return {"error": 100 * error, "percent_of_due": 100 * count / 1000 / total}


def _chance_of_at_most(count: int, trials: int, share: float) -> float:
    def log_of_ways(hits: int) -> float:
        return math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)

    return sum(
        math.exp(log_of_ways(hits) + hits * math.log(share) + (trials - hits) * math.log1p(-share))
        for hits in range(count + 1)
    )


def _upper_bound(count: int, trials: int) -> float:
    """Clopper and Pearson's, by bisection."""
    low, high = 0.0, 1.0
    for _ in range(30):
        share = (low + high) / 2
        is_possible = _chance_of_at_most(count, trials, share) > 1 - _CONFIDENCE
        low, high = (share, high) if is_possible else (low, share)
    return high


def _impossible(tool: Command) -> list[str]:
    _, stacks = _recorded([*tool, *workload("chains.py", _SECONDS_OF_CHAINS)[1:]])
    leaves = {stack: n for stack, n in stacks.items() if stack[-1].endswith("_leaf")}
    possible = {("take_turns", side, f"{side}_leaf") for side in ("left", "right")}
    count = sum(n for stack, n in leaves.items() if stack[-3:] not in possible)
    trials = sum(leaves.values())
    return [f"{count:,} of {trials:,}", f"{_upper_bound(count, trials):.2%}"]


def run() -> None:
    python, *program = workload("shares.py", _TURNS_OF_WORK)
    # At a lower rate, one stack would count as several trials.
    ours, spy = cutaway("--rate 1000 -o stacks"), "py-spy record -r 1000 -f raw -o stacks"
    recorders = {
        "Cutaway": ours,
        "py-spy": peer(f"{spy} --"),
        "py-spy --nonblocking": peer(f"{spy} --nonblocking --"),
    }
    tools = {name: [*recorder, python] for name, recorder in recorders.items() if recorder}
    if NEWEST_PYTHON:
        tools["Cutaway, on 3.15"] = [*ours, NEWEST_PYTHON]
        tools["`profiling.sampling`, on 3.15"] = built_in_sampler(1000)
    runs = take_turns({name: [*tool, *program] for name, tool in tools.items()}, _ROUNDS, _shares)
    rows = [
        [
            name,
            spread([run[name]["error"] for run in runs], " points", 1),
            spread([run[name]["percent_of_due"] for run in runs], "%", 0),
            *_impossible(tool),
        ]
        for name, tool in tools.items()
    ]
    titles = ["Tool", "Largest error in a share", "Samples of those due", "Impossible stacks"]
    print_table([*titles, f"At most, with {_CONFIDENCE:.0%} confidence"], rows)
