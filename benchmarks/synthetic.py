"""A made-up recording of any size, with stacks as skewed as a real program's."""

from pathlib import Path
from typing import Any

import numpy as np

from cutaway.model import profile as tables
from cutaway.model.builder import distinct_stacks
from cutaway.model.columnar import NONE, Array
from cutaway.model.run import Run
from cutaway.store.archive import save
from cutaway.store.memory import MemoryStore

_PERIOD, _THREADS, _DEPTH, LINES, _MODULES = 1_000_000, 8, 40, 4, 500


def skewed(random: np.random.Generator, limit: int, count: int) -> Array:
    return (random.random(count) ** 3 * limit).astype(np.int64)


def made_up_code(random: np.random.Generator, nodes: int, functions: int) -> dict[str, Any]:
    """The tables, as arguments for ProfileData."""
    bounds = np.unique(np.linspace(0, 1, _DEPTH) ** 2 * nodes // 1).astype(np.int64)
    parents = [np.full(bounds[1], NONE)]
    for before, start, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
        parents.append(before + random.integers(0, start - before, end - start))
    stacks, _ = distinct_stacks(np.concatenate(parents), skewed(random, functions * LINES, nodes))
    module, frame = np.arange(functions) % _MODULES, np.arange(functions * LINES)
    names = [f"package{each % 20}.module{each}" for each in range(_MODULES)]
    return {
        "modules": tables.Modules.of(
            name=names, package=[name.partition(".")[0] for name in names]
        ),
        "sources": tables.Sources.of(path=[f"{name}.py" for name in names]),
        "functions": tables.Functions.of(
            name=[f"{names[each]}.function{number}" for number, each in enumerate(module)],
            module=module,
            source=module,
            kind=["python"] * functions,
            role=["user"] * functions,
            first_line=np.arange(functions) // _MODULES * LINES + 1,
        ),
        "frames": tables.Frames.of(
            function=frame // LINES,
            source=module[frame // LINES],
            line=frame // LINES // _MODULES * LINES + frame % LINES + 1,
            address=frame % LINES * 2,
        ),
        "stacks": stacks,
    }


def write_recording(path: Path, samples: int, nodes: int, functions: int = 50_000) -> None:
    random = np.random.default_rng(1)
    code = made_up_code(random, nodes, functions)
    wall_time = samples * _PERIOD // _THREADS
    ends = {"begin_time": [0] * _THREADS, "end_time": [wall_time] * _THREADS}
    profile = tables.ProfileData(
        Run(["made-up"], period=_PERIOD, wall_time=wall_time, kernel_cpu_time=samples * _PERIOD),
        tables.Processes.of(pid=[1], name=["made-up"], begin_time=[0], end_time=[wall_time]),
        tables.Threads.of(
            process=[0] * _THREADS, tid=range(_THREADS), name=["worker"] * _THREADS, **ends
        ),
        **code,
        contexts=tables.Contexts.plain(_THREADS),
        store=MemoryStore(
            {
                "samples": tables.Samples.of(
                    context=np.arange(samples) % _THREADS,
                    timestamp=np.arange(samples) * _PERIOD // _THREADS,
                    thread=np.arange(samples) % _THREADS,
                    stack=random.permutation(len(code["stacks"]))[
                        skewed(random, len(code["stacks"]), samples)
                    ],
                    cpu=np.arange(samples) % 2,
                    samples=np.ones(samples),
                    time=np.full(samples, _PERIOD),
                )
            }
        ),
    )
    save(profile, path)
