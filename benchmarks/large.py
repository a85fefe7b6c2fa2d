"""Views of large made-up recordings"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CUTAWAY, cost_of, print_table
from benchmarks.synthetic import LINES, made_up_code, skewed
from cutaway.model import profile as tables
from cutaway.model.columnar import NONE, Table
from cutaway.model.profile import ProfileData
from cutaway.model.run import Run
from cutaway.store.archive import save
from cutaway.store.memory import MemoryStore
from cutaway.store.parts import PartsStore, write_part

_PART_ROWS, _RUN_TIME = 250_000, 100 * 10**9
_RANDOM = np.random.default_rng(1)

Columns = dict[str, np.ndarray]
Slice = Callable[[Columns], dict[str, Table]]


def _waits(rows: Columns) -> dict[str, Table]:
    count = len(rows["thread"])
    thread, length = np.arange(count) % 2, _RANDOM.integers(1000, 9000, count)
    rows |= {"end_time": rows["timestamp"] + length, "blocked_time": length}
    rows |= {"resource": thread * 0, "contentions": np.ones(count), "outcome": thread * 0}
    waiter, holder = ({"thread": each, "context": each} for each in (thread, 1 - thread))
    blame = {"holder": 1 - thread, "holder_stack": rows["stack"]}
    return {
        "waits": tables.Waits.of(**rows | waiter | blame),
        "holds": tables.Holds.of(**rows | holder),
    }


def _calls(rows: Columns) -> dict[str, Table]:
    count = len(rows["thread"])
    calls, each = skewed(_RANDOM, 50, count) + 1, skewed(_RANDOM, 20_000, count) + 100
    for name in tables.Calls.of().columns():
        if name.endswith("_time") and name != "end_time":
            rows[name] = each if name.startswith(("min_", "max_")) else each * calls
    rows |= {"calls": calls, "probe_overhead": calls * 80, "resumes": calls * 0}
    return {"calls": tables.Calls.of(**rows, transitions=calls * 0)}


def _allocations(rows: Columns) -> dict[str, Table]:
    count = len(rows["thread"])
    blocks, size = skewed(_RANDOM, 20, count) + 1, 16 * (rows["stack"] % 30 + 1)
    live = blocks * (_RANDOM.random(count) < 0.4)
    rows |= {"allocations": blocks, "bytes": blocks * size, "live_allocations_at_end": live}
    rows |= {"live_bytes_at_peak": live * size, "live_bytes_at_end": live * size}
    rows |= {"max_lifetime": skewed(_RANDOM, 10**6, count) * (live == 0)}
    kind = (rows["stack"] + _RANDOM.integers(0, 3, count)) % 200
    return {
        "allocations": tables.Allocations.of(**rows, type=kind, lifetime_sum=rows["max_lifetime"])
    }


def _slices(rows: int, stacks: int, processes: int) -> Iterator[Columns]:
    """Processes run one after another, and stacks come into use as time goes by."""
    for start in range(0, rows, _PART_ROWS):
        row = np.arange(start, min(start + _PART_ROWS, rows))
        thread, timestamp = row * processes // rows, row * (_RUN_TIME // rows)
        stack = (row * max(stacks / rows, 1 / 3) + _RANDOM.integers(0, 500, len(row))) % stacks
        yield {
            "timestamp": timestamp,
            "end_time": timestamp + 1000,
            "thread": thread,
            "context": thread,
            "stack": stack.astype(np.int64),
        }


def _code(count: int) -> dict[str, Any]:
    """As in `import torch`: one line of the user's, and each path by six sets of lines."""
    copies = 6 if count > 100_000 else 1
    code = made_up_code(_RANDOM, count // copies, min(count, 66_000))
    parent, frame = code["stacks"].parent, code["stacks"].frame
    parents = [
        np.where(parent == NONE, 0, 1 + copy * len(parent) + parent) for copy in range(copies)
    ]
    frames = [frame - frame % LINES + _RANDOM.integers(0, LINES, len(frame)) for _ in range(copies)]
    code["stacks"] = tables.Stacks.of(
        parent=np.concatenate([[NONE], *parents]),
        frame=np.concatenate([[len(code["frames"]) - 1], *frames]),
    )
    code["functions"].role[:-1] = "library"
    return code


def _write(path: Path, method: str, make: Slice, rows: int, stacks: int, processes: int) -> None:
    threads, code = max(processes, 2), _code(stacks)
    lives = np.arange(processes + 1) * (_RUN_TIME // processes)
    process = np.arange(threads) % processes
    profile = ProfileData(
        Run(["made-up"], [method], wall_time=_RUN_TIME),
        tables.Processes.of(pid=range(processes), begin_time=lives[:-1], end_time=lives[1:]),
        tables.Threads.of(
            process=process,
            tid=range(threads),
            begin_time=lives[process],
            end_time=lives[process + 1],
        ),
        contexts=tables.Contexts.plain(threads),
        store=MemoryStore({}),
        resources=tables.Resources.of(name=["lock"], kind=["lock"]),
        types=tables.Types.of(name=[f"type{number}" for number in range(200)]),
        **code,
    )
    with tempfile.TemporaryDirectory() as folder:
        parts: dict[str, list[Path]] = {}
        for number, columns in enumerate(_slices(rows, len(profile.stacks), processes)):
            for name, table in make(columns).items():
                parts.setdefault(name, []).append(part := Path(folder, f"{name}{number}"))
                write_part(table, part)
        save(replace(profile, store=PartsStore(parts)), path)


# Each has a method, its slices, and so many rows, stacks and processes.
CASES: dict[str, tuple[str, Slice, int, int, int]] = {
    "10 million waits": ("contention", _waits, 10_000_000, 9, 1),
    "2,000 processes, 6 million rows of calls": ("calls", _calls, 6_000_000, 5000, 2000),
    "2,000 processes, 33 million of allocations": ("memory", _allocations, 33_000_000, 5000, 2000),
    "3.8 million stacks, 5.9 million allocations": (
        "memory",
        _allocations,
        5_900_000,
        3_800_000,
        1,
    ),
}
_OWN_VIEWS = {"contention": ["waits", "holders"], "calls": ["call-tree"], "memory": ["lifetime"]}


def run() -> None:
    rows = []
    for title, case in CASES.items():
        _write(Path("large.cutaway"), *case)
        for view in ["summary", "functions", *_OWN_VIEWS[case[0]]]:
            seconds, peak = cost_of([*CUTAWAY, "report", "large.cutaway", "--view", view])
            rows.append([title, f"`{view}`", f"{seconds:.2f} s", f"{peak / 1e6:,.0f} MB"])
    print_table(["Recording", "View", "Time", "Memory"], rows)
