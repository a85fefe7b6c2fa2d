"""Memory"""

import os
from importlib.util import find_spec
from statistics import median

from benchmarks.harness import (
    NEWEST_PYTHON,
    ROUNDS,
    Command,
    Figures,
    cutaway,
    figures_of,
    peer,
    print_table,
    spread,
    take_turns,
    under,
    workload,
)

Runs = list[dict[str, Figures]]

_OURS = {
    "exact": cutaway("--method memory"),
    "sampled": cutaway("--method memory --sample-bytes 500000"),
}
_MEMRAYS = {
    "memray, tracing Python's allocators": "memray run -q -f -o run.memray "
    "--trace-python-allocators",
    "memray by default": "memray run -q -f -o run.memray",
}
_LEAST_ADDED_SHARE = 0.02
"""A share of less added time than this would be noise."""


def _ratio(runs: Runs, tool: str, other: str) -> str:
    return spread([run[tool]["seconds"] / run[other]["seconds"] for run in runs])


def _share_of_added(runs: Runs, ours: str, theirs: str) -> str:
    shares = []
    for run in runs:
        alone = run["alone"]["seconds"]
        if (added := run[theirs]["seconds"] - alone) < alone * _LEAST_ADDED_SHARE:
            return "it adds too little to tell"
        shares.append(100 * (run[ours]["seconds"] - alone) / added)
    return spread(shares, "%", 0)


def _programs(rounds: int) -> None:
    programs = {
        "Object churn": workload("churn.py"),
        "pandas job": workload("frames.py"),
        "docutils": workload("documents.py"),
    }
    if find_spec("torch"):
        programs["`import torch`"] = workload("imports.py", "torch")
    cases: dict[str, dict[str, Command | None]] = {}
    for title, program in programs.items():
        cases[title] = under(_OURS, program)
        for name, command in _MEMRAYS.items():
            cases[title][name] = (memray := peer(command)) and [*memray, *program[1:]]
    heaptrack = {"heaptrack": peer("heaptrack -o run.heaptrack")}
    cases["C malloc loop"] = under(_OURS | heaptrack, workload("mallocs.c"))

    slowdowns, shares = [], []
    for title, commands in cases.items():
        runs = take_turns(commands, rounds)
        alone = f"{median(run['alone']['seconds'] for run in runs) * 1e3:,.0f} ms"
        slowdowns.append([title, alone, *(_ratio(runs, ours, "alone") for ours in _OURS)])
        for tool in (name for name in runs[0] if name not in ("alone", *_OURS)):
            of_ours = (_share_of_added(runs, ours, tool) for ours in _OURS)
            shares.append([title, tool, _ratio(runs, tool, "alone"), *of_ours])
    print_table(["Case", "Alone", "Exact", "Sampled"], slowdowns)
    titles = ["Case", "Peer", "Its slowdown", "Exact, as a share of its added time", "Sampled"]
    print_table(titles, shares)


def _places(rounds: int) -> None:
    """Each pair runs the same loop, so it should cost the same."""
    pairs = {"Depth 900, against depth 1": [workload("deep_loop.py", depth) for depth in (1, 900)]}
    if NEWEST_PYTHON:
        main = [NEWEST_PYTHON, *workload("deep_loop.py", 1)[1:]]
        pairs["A subinterpreter, against the main one"] = [main, [*main, "subinterpreter"]]
    rows = []
    for title, (usual, unusual) in pairs.items():
        commands = {
            f"{place} {tool}": command
            for place, program in (("usual", usual), ("unusual", unusual))
            for tool, command in under(_OURS, program).items()
        }
        runs = take_turns(commands, rounds)
        ratios = (_ratio(runs, f"unusual {tool}", f"usual {tool}") for tool in ("alone", *_OURS))
        rows.append([title, *ratios])
    print_table(["A loop of allocations", "Alone", "Exact", "Sampled"], rows)


def _room(rounds: int) -> None:
    rows = []
    for size in (48, 128):
        runs = take_turns(under(_OURS, workload("live_objects.py", size)), rounds)
        added = ([run[ours]["bytes"] - run["alone"]["bytes"] for run in runs] for ours in _OURS)
        rows.append([f"{size} bytes", *(spread(each, " bytes", 1) for each in added)])
    print_table(["RAM added for each live object of", "Exact", "Sampled"], rows)


def run(rounds: int = ROUNDS, allocations: int = 100_000_000) -> None:
    _programs(rounds)
    _places(rounds)
    _room(rounds)
    figures_of([*_OURS["exact"], *workload("mallocs.c", allocations)])
    size = os.path.getsize("run.cutaway")
    print(f"\n{allocations:,} allocations from two lines: {size / 1e3:,.0f} kB.")
