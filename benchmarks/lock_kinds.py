"""Blocked time of each kind of lock, against the program's own clock"""

import shutil
import subprocess
from collections.abc import Iterator

import cutaway as api
from benchmarks.harness import (
    WORKLOADS,
    Command,
    compiled,
    cutaway,
    figures_of,
    print_table,
    spread,
    take_turns,
    under,
)

_RECORD, _ROUNDS = cutaway("--method contention"), 5
_SLEEPING, _COMPUTING, _BRIEFLY = ["80", "3000", "0"], ["200", "1000", "1"], ["4000", "50", "1"]


def _cases() -> Iterator[tuple[str, Command]]:
    """Each is built just before it runs, in the place of the one before."""
    if shutil.which("rustc"):
        subprocess.run(
            ["rustc", "--edition=2021", "-O", "-g", WORKLOADS / "one_lock.rs"], check=True
        )
        yield "Rust's `Mutex`", ["./one_lock"]
        yield "Rust's `RwLock`", ["./one_lock", "rwlock"]
        subprocess.run(["strip", "one_lock"], check=True)
        yield "Rust's `Mutex`, stripped", ["./one_lock"]
        yield "Rust's `RwLock`, stripped", ["./one_lock", "rwlock"]
    yield "`omp_set_lock`", [compiled("one_lock.c", "-fopenmp"), *_COMPUTING]
    yield "A futex through `syscall`", [compiled("one_lock.c"), *_COMPUTING]
    yield (
        "Sampled beside the agent; holders sleep 3 ms",
        [compiled("one_lock.c", "-DUNHOOKED"), *_SLEEPING],
    )
    yield "The same; holders compute for 1 ms", ["./one_lock", *_COMPUTING]
    yield (
        "Sampled in a static program; holders sleep 3 ms",
        [compiled("one_lock.c", "-static"), *_SLEEPING],
    )
    yield "The same; holders compute for 1 ms", ["./one_lock", *_COMPUTING]
    yield "The same; holders compute for 50 µs", ["./one_lock", *_BRIEFLY]


def _error(program: Command) -> float:
    waited = figures_of([*_RECORD, *program])["waited"]
    found = sum(row["blocked_time"] for row in api.load("run.cutaway").view("resources").rows)
    return float(found / 1e9 / waited - 1) * 100


def run() -> None:
    rows = [
        [title, spread([_error(program) for _ in range(_ROUNDS)], "%", 1)]
        for title, program in _cases()
    ]
    print_table(["Three threads take turns with", "Error"], rows)
    rows = []
    for title, flags in (("`syscall`", []), ("`omp_set_lock` and its unset", ["-fopenmp"])):
        runs = take_turns(under({"Cutaway": _RECORD}, [compiled("one_lock.c", *flags)]), _ROUNDS)
        added = [run["Cutaway"]["nanoseconds"] - run["alone"]["nanoseconds"] for run in runs]
        rows.append([title, spread(added, " ns", 0)])
    print_table(["A call that does not wait", "Cost"], rows)
