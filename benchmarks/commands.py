"""From the command to the printed answer, with each method"""

import sys

from benchmarks.harness import CUTAWAY, Command, peer, print_table
from benchmarks.real_programs import PROGRAMS, added, in_a_row, ratio_of_added, seconds, time_whole

_IN_PYTHON = """import cutaway, runpy, sys
with cutaway.record(method="calls") as recording:
    runpy.run_path(sys.argv[1])
print(recording.profile.view("summary"))"""
_METHODS = ("cpu", "wall", "contention", "calls", "memory")
_PAIRS = [
    ("cpu", "perf"),
    ("cpu", "py-spy"),
    ("wall", "pyinstrument"),
    ("calls", "cProfile"),
    ("calls, in Python", "cProfile"),
    ("memory", "memray"),
    ("memory", "memray by default"),
]


def _commands(script: str) -> dict[str, Command | None]:
    program = [sys.executable, script]

    def memray(options: str) -> Command | None:
        run = peer(f"memray run -q -f -o run.memray {options}")
        return in_a_row(run and [*run, script], peer("memray summary run.memray"))

    perf = peer("perf record -q -N -o perf.data --call-graph dwarf -F 1000")
    spy = peer("py-spy record -r 1000 -o spy.svg --")
    instrument = peer("pyinstrument")
    record = [*CUTAWAY, "record", "-o", "run.cutaway", "--method"]
    return {
        "alone": program,
        **{method: [*record, method, *program] for method in _METHODS},
        "calls, in Python": [sys.executable, "-c", _IN_PYTHON, script],
        "perf": in_a_row(perf and [*perf, *program], peer("perf report --stdio --no-inline")),
        "py-spy": spy and [*spy, *program],
        "pyinstrument": instrument and [*instrument, script],
        "cProfile": [sys.executable, "-m", "cProfile", "-s", "cumtime", script],
        "memray": memray("--trace-python-allocators"),
        "memray by default": memray(""),
    }


def run() -> None:
    results = {title: time_whole(_commands(script)) for title, script in PROGRAMS.items()}
    print_table(
        ["Added by", "Alone", *(f"`{method}`" for method in _METHODS)],
        [
            [title, seconds(runs, "alone"), *(added(runs, method) for method in _METHODS)]
            for title, runs in results.items()
        ],
    )
    print_table(
        ["Ours over theirs", *(f"{ours} / {theirs}" for ours, theirs in _PAIRS)],
        [
            [title, *(ratio_of_added(runs, *pair) for pair in _PAIRS)]
            for title, runs in results.items()
        ],
    )
