"""Exact calls"""

from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import compare, cutaway, figures_of, print_table, workload
from cutaway.loading import open_profile
from cutaway.query.query import Query
from cutaway.views.engine import build_view


def _commands(name: str) -> dict[str, list[str] | None]:
    python, script = workload(name)
    return {
        "alone": [python, script],
        "Cutaway": [*cutaway("--method calls"), python, script],
        "cProfile": [python, "-m", "cProfile", "-o", "run.pstats", script],
        "yappi": [python, "-m", "yappi", "-b", "-c", "wall", "-o", "run.yappi", script]
        if find_spec("yappi")
        else None,
    }


def _share(figures: dict[str, float]) -> float:
    return 100 * figures["calls"] / (figures["calls"] + figures["loop"])


def run() -> None:
    small = compare(_commands("small_calls.py"), rounds=5)
    rows = build_view(open_profile(Path("run.cutaway")), Query("functions")).rows
    reported = {
        row["function_name"].rpartition(".")[2]: row["inclusive_elapsed_time"] for row in rows
    }
    real = compare(_commands("documents.py"))
    alone = small.pop("alone")
    print_table(
        [
            "Tool",
            "Added to a Python call",
            "Added to a built-in call",
            "docutils",
            "Share of the calls",
        ],
        [
            [
                name,
                *(f"{figures[kind] - alone[kind]:.0f} ns" for kind in ("calls", "builtins")),
                f"{real[name]['seconds'] / real['alone']['seconds']:.2f}×",
                f"{_share(reported if name == 'Cutaway' else figures):.0f}% (truly "
                f"{_share(alone):.0f}%)",
            ]
            for name, figures in small.items()
        ],
    )
    few, many = (
        figures_of([*cutaway("--method calls"), *workload("small_calls.py", n)]) for n in (5, 500)
    )
    print(
        f"\nPeak memory: {few['peak'] / 1e6:.1f} MB for 1 million calls, {many['peak'] / 1e6:.1f} "
        "MB for 100 million."
    )
