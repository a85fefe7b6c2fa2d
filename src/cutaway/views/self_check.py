"""How far a recording can be trusted."""

from dataclasses import dataclass

import numpy as np

from cutaway.model.methods import CALLS, CPU, TIME, WALL, State
from cutaway.model.profile import Kind, Marker
from cutaway.model.table import Array, sum_by
from cutaway.model.units import format_time
from cutaway.views.frames import shown_stacks
from cutaway.views.selection import Selection

_SHORTEST_WAIT = 200_000_000
_TOLERANCE = 0.05


@dataclass
class SelfCheck:
    """Of the whole run, whatever the filters."""

    events: int
    """Samples, contentions or the like."""
    samples: int
    recorded_cpu_time: int | None
    kernel_cpu_time: int | None
    lost_samples: int
    """With the other records that did not fit."""
    cut_stacks: int
    unnamed_frames: int
    """Samples that were executing in a function without a name."""
    unfollowed_processes: int


def check(selection: Selection) -> SelfCheck:
    profile, method, warnings = selection.recorded, selection.method, selection.warnings
    run, functions, events = (
        profile.run,
        profile.functions,
        profile.tables()[method.table].columns(),
    )
    weight = sum_by(
        events["stack"],
        np.maximum(events[method.count.name], 0).astype(np.int64),
        len(profile.stacks),
    )
    function = profile.frames.function[profile.stacks.frame]

    def marked(marker: Marker) -> Array:
        result: Array = ((functions.kind == Kind.MARKER) & (functions.name == marker))[function]
        return result

    shown = shown_stacks(profile, "mixed")
    leaf = shown.profile.frames.function[shown.frame[shown.node_of_stack]]
    is_unnamed = shown.profile.functions.is_unnamed[leaf]
    # A method that measures no CPU time can still tell how much of it was in threads it followed.
    times = (
        profile.samples.time
        if CPU in profile.methods and TIME in profile.measures(CPU)
        else profile.threads.kernel_cpu_time
    )
    if method is WALL:
        times = profile.states.time[profile.states.state == State.RUNNING]
    if method is CALLS:
        times = profile.calls.cpu_time + profile.calls.probe_overhead
    result = SelfCheck(
        events=int(weight.sum()),
        samples=int(np.maximum(profile.samples.samples, 0).sum() + profile.states.samples.sum()),
        recorded_cpu_time=int(times.sum()) if run.kernel_cpu_time else None,
        kernel_cpu_time=run.kernel_cpu_time,
        lost_samples=run.lost_records,
        cut_stacks=int(weight[profile.tree.along_paths(np.logical_or, marked(Marker.CUT))].sum()),
        unnamed_frames=int(weight[is_unnamed].sum()),
        unfollowed_processes=run.unfollowed_processes,
    )
    noticeable = max(result.events * _TOLERANCE, 20)
    unnamed_in = np.bincount(shown.profile.functions.module[leaf], weight * is_unnamed, 1)
    if unnamed_in.max() > noticeable:
        worst = shown.profile.modules.name[unnamed_in.argmax()]
        warnings.append(
            f"Much is in functions without names, most in {worst}; an unstripped build "
            "or its debug file names them."
        )
    if weight[marked(Marker.NOT_SAMPLED)].sum() > noticeable:
        warnings.append(
            f"{Marker.NOT_SAMPLED} is time without a stack: threads too short to catch or "
            "started behind the C library's back, or system time that this user may not "
            "sample (`cutaway doctor`)."
        )
    if method is CPU and TIME in profile.measures(CPU):
        warnings += _about_time(result, run.wall_time and run.wall_time - run.paused_time)
    return result


def _about_time(result: SelfCheck, wall_time: int | None) -> list[str]:
    kernel, recorded, warnings = result.kernel_cpu_time, result.recorded_cpu_time, []
    if kernel is None or recorded is None or wall_time is None:
        return []
    missing = kernel - recorded
    if missing > max(kernel * _TOLERANCE, 50_000_000) and not (
        result.unfollowed_processes or result.lost_samples
    ):
        warnings.append(
            f"{format_time(missing)} of CPU time has no samples. The usual cause is the kernel "
            "tearing down processes and threads, after the last that can be seen of them."
        )
    if wall_time - kernel > max(wall_time / 2, _SHORTEST_WAIT):
        warnings.append(
            f"The run mostly waited: {format_time(kernel)} of CPU in {format_time(wall_time)}. CPU "
            "samples cannot show why; `--method wall` does, and `--method contention` for locks."
        )
    return warnings
