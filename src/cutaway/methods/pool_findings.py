"""What the summary says of native libraries' own pools of threads."""

import re

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.profile import Kind, ProfileData, Role
from cutaway.model.scan import Scan, total
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.handovers import is_handover
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells
from cutaway.tables.finding import Finding, Severity

_SPINS = re.compile(
    r"sched_yield|blas_thread_server|exec_blas_async_wait|gomp_(team_)?barrier_wait\w*|do_(spin|wait)"
    r"|.*kmp_(flag|wait|yield|\w*barrier).*|.*(SpinPause|spin_wait|wait_until_cold).*"
)
_OPENMP = re.compile(r"lib[gi]?omp5?[.-].*")
_RUNTIME = re.compile(r"(libc|libpthread|libstdc\+\+|libm|ld-linux)[.-].*|\[.*")
_NOTICEABLE_SHARE, _SHORTEST_SPIN, _SPIN_SHARE_OF_ALL = 0.02, 100_000_000, 0.1
_STARVED_SHARE = 0.2


def pool_findings(selection: Selection, running: Scan) -> list[Finding]:
    """`running` has the samples of CPU time."""
    profile = selection.recorded
    if len(profile.threads) < 2 or profile.run.is_imported:
        return []
    handovers = is_handover(profile)
    is_spinning = _spin_functions(profile)[profile.frames.function][profile.stacks.frame]
    if not (handovers.any() or is_spinning.any()):
        return []
    events = profile.store.group(running, ["thread", "stack"], time=total("time"))
    return [
        *_spinning(profile, running, events, is_spinning),
        *_inferred(profile, events, handovers),
    ]


def _spin_functions(profile: ProfileData) -> Array:
    """An OpenMP runtime in a wheel has no names, and does little but wait."""
    functions = profile.functions
    in_openmp = np.array([bool(_OPENMP.fullmatch(name)) for name in profile.modules.name], bool)
    is_named_so = np.array([bool(_SPINS.fullmatch(name)) for name in functions.name], bool)
    result: Array = is_named_so | (functions.is_unnamed & in_openmp[functions.module])
    result &= (functions.role != Role.USER) & (functions.kind == Kind.NATIVE)
    return result


def _library(profile: ProfileData, stack: Array, time: Array) -> str:
    """The one in which these stacks spent most."""
    module = profile.functions.module[profile.frames.function[profile.stacks.frame]]
    is_library = np.array([not _RUNTIME.fullmatch(name) for name in profile.modules.name], bool)
    nearest = profile.tree.nearest(is_library[module])[stack]
    heaviest = np.bincount(module[nearest], time * (nearest != NONE)).argmax()
    return re.sub(r"(-[0-9a-f]{8}|\.(so|cpython|abi3)\b).*", "", profile.modules.name[heaviest])


def _inferred(profile: ProfileData, events: Cells, handovers: Array) -> list[Finding]:
    """Work that Python's pools are handed has Python frames below the marker."""
    functions = profile.functions
    is_python = (functions.kind == Kind.PYTHON) | (functions.role == Role.INTERPRETER)
    ends_in_python = is_python[profile.frames.function][profile.stacks.frame]
    nearest = profile.tree.nearest(handovers | ends_in_python)[events["stack"]]
    time = events["time"] * ((nearest != NONE) & handovers[nearest])
    if time.sum() <= events["time"].sum() * _NOTICEABLE_SHARE:
        return []
    text = (
        f"{format_time(time.sum())} on native pools' threads, most in "
        f"{_library(profile, events['stack'], time)}, stands under the lines that were calling "
        "into those libraries. That link is inferred; --own-stacks drops it."
    )
    return [Finding("inferred_pool", Severity.NOTE, text, {"time": time.sum()})]


def _spinning(
    profile: ProfileData, running: Scan, events: Cells, is_spinning: Array
) -> list[Finding]:
    threads, spin = profile.threads, events["time"] * is_spinning[events["stack"]]
    spun, used = (sum_by(events["thread"], each, len(threads)) for each in (spin, events["time"]))
    is_main = threads.tid == profile.processes.pid[threads.process]
    pool = np.flatnonzero((spun > used / 2) & ~is_main)
    time = spun[pool].sum()
    if time < max(_SHORTEST_SPIN, used.sum() * _SPIN_SHARE_OF_ALL):
        return []
    text = (
        f"{counted(len(pool), 'thread')} of the pool of {_library(profile, events['stack'], spin)} "
        f"mostly spun, waiting for work or for each other: {format_time(time)} of "
        f"{format_time(used[pool].sum())}."
    )
    figures = {"spin_time": time, "thread_count": len(pool)}
    cpus = profile.store.group(running.where("cpu IS NOT NULL"), ["cpu"], time=total("time"))["cpu"]
    busy = np.flatnonzero(used > used[pool].max() / 10)
    runnable = np.maximum(threads.runnable_time[busy], 0).sum()
    if 0 < len(cpus) < len(busy) and runnable > used[busy].sum() * _STARVED_SHARE:
        text += (
            f" The run is oversubscribed: {len(busy):,} busy threads shared "
            f"{counted(len(cpus), 'processor')}, and waited {format_time(runnable)} for one. "
            "Give the pools fewer threads, as with OMP_NUM_THREADS."
        )
        return [
            Finding(
                "oversubscribed",
                Severity.PROBLEM,
                text,
                figures | {"runnable_time": runnable},
                "threads",
            )
        ]
    return [Finding("spinning_pool", Severity.COST, text, figures)]
