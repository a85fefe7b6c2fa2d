"""Exact calls"""

import os
import pstats
import subprocess
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    WORKLOADS,
    Command,
    Figures,
    cutaway,
    figures_of,
    print_table,
    spread,
    take_turns,
    workload,
)
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view

ROUNDS = 7
SMALL_CALLS = [str(WORKLOADS / "small_calls.py"), "5"]
Round = dict[str, Figures]


def _pythons() -> list[str]:
    """This one, and those in $CUTAWAY_TEST_PYTHONS."""
    others = os.environ.get("CUTAWAY_TEST_PYTHONS", "").split(os.pathsep)
    return list(dict.fromkeys([sys.executable, *filter(None, others)]))


def _version(python: str) -> str:
    code = "import platform, sys; print(platform.python_version() + sys.abiflags)"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def _commands(python: str, program: Command) -> dict[str, Command | None]:
    has_yappi = python == sys.executable and find_spec("yappi")
    yappi = "-m yappi -b -c wall -f pstat -o yappi.pstats"
    return {
        "alone": [python, *program],
        "Cutaway": [*cutaway("--method calls"), python, *program],
        "cProfile": [python, "-m", "cProfile", "-o", "cProfile.pstats", *program],
        "yappi": [python, *yappi.split(), *program] if has_yappi else None,
    }


def _added(figures: Round, tool: str, kind: str) -> float:
    return figures[tool][kind] - figures["alone"][kind]


def _cost_cells(rounds: list[Round], kind: str) -> list[str]:
    ours, theirs = (
        [_added(each, tool, kind) for each in rounds] for tool in ("Cutaway", "cProfile")
    )
    return [
        f"{median(ours):.0f} ns, {median(theirs):.0f} ns",
        spread([mine / peers for mine, peers in zip(ours, theirs, strict=True)], unit=""),
    ]


def _compare_versions() -> None:
    rows = []
    versions = {_version(python): python for python in _pythons()}
    for version in sorted(versions):
        rounds = take_turns(_commands(versions[version], SMALL_CALLS) | {"yappi": None}, ROUNDS)
        rows.append([version, *_cost_cells(rounds, "calls"), *_cost_cells(rounds, "builtins")])
    print_table(
        [
            "CPython",
            "Added to a Python call: Cutaway, cProfile",
            "Ratio",
            "Added to a built-in call: Cutaway, cProfile",
            "Ratio",
        ],
        rows,
    )


def _times_in_recording(path: Path) -> dict[str, float]:
    rows = build_view(open_profile(path), Query("functions")).rows
    return {row["function_name"].rpartition(".")[2]: row["inclusive_elapsed_time"] for row in rows}


def _times_in_pstats(path: Path) -> dict[str, float]:
    """Its `get_stats_profile` would round them to milliseconds."""
    functions = vars(pstats.Stats(str(path)))["stats"]
    return {name: inclusive for (_, _, name), (_, _, _, inclusive, _) in functions.items()}


_READERS: dict[str, Callable[[Path], dict[str, float]]] = {
    "run.cutaway": _times_in_recording,
    "cProfile.pstats": _times_in_pstats,
    "yappi.pstats": _times_in_pstats,
}


def _share(times: Mapping[str, float]) -> float:
    return 100 * times["calls"] / (times["calls"] + times["loop"])


def _figures_with_share(command: Command) -> Figures:
    """A tool's share is what its own report says. Only the program alone goes by its clock."""
    figures = figures_of(command)
    report = next((name for name in _READERS if name in command), None)
    return figures | {"share": _share(_READERS[report](Path(report)) if report else figures)}


def _compare_tools() -> None:
    small = take_turns(_commands(sys.executable, SMALL_CALLS), ROUNDS, _figures_with_share)
    real = take_turns(_commands(sys.executable, [str(WORKLOADS / "documents.py")]), rounds=3)
    print_table(
        [
            f"Tool, on {_version(sys.executable)}",
            "Added to a Python call",
            "Added to a built-in call",
            "docutils",
            "Share of the calls, in its report",
        ],
        [
            [
                tool,
                *(
                    spread([_added(each, tool, kind) for each in small], " ns", digits=0)
                    for kind in ("calls", "builtins")
                ),
                spread([each[tool]["seconds"] / each["alone"]["seconds"] for each in real]),
                spread([each[tool]["share"] for each in small], "%", digits=0),
            ]
            for tool in small[0]
            if tool != "alone"
        ],
    )
    true_share = spread([each["alone"]["share"] for each in small], "%", digits=0)
    print(f"\nWithout a tool, the calls' share is {true_share}.")


def run() -> None:
    _compare_versions()
    _compare_tools()
    few, many = (
        figures_of([*cutaway("--method calls"), *workload("small_calls.py", n)]) for n in (5, 500)
    )
    print(
        f"\nPeak memory: {few['peak'] / 1e6:.1f} MB for 1 million calls, {many['peak'] / 1e6:.1f} "
        "MB for 100 million."
    )
