"""How far a recording can be trusted."""

from dataclasses import dataclass

import numpy as np

from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.wall.declaration import WALL
from cutaway.model.columnar import Array
from cutaway.model.methods import TIME, Method, State
from cutaway.model.profile import Kind, Marker, Profile
from cutaway.model.scan import Scan, total
from cutaway.model.units import format_time
from cutaway.query.frame_modes import shown_stacks
from cutaway.query.selection import Selection

_TOLERANCE = 0.05
_FEWEST_EVENTS, _LEAST_TIME = 20, 50_000_000
_SOURCES_OF_NAMES = {
    "[generated code]": "only the runtime that made it can name it, in /tmp/perf-PID.map",
    "[kernel]": "/proc/kallsyms did not name them to this user",
}


@dataclass
class SelfCheck:
    """Of the whole run, whatever the filters."""

    events: int
    """Samples, contentions or the like."""
    samples: int
    recorded_cpu_time: int | None
    """What was observed: neither what was estimated nor what stands as `[not sampled]`."""
    estimated_cpu_time: int
    """What was added to the samples that were observed."""
    kernel_cpu_time: int | None
    lost_samples: int
    """With the other records that did not fit."""
    cut_stacks: int
    unnamed_frames: int
    """Samples that were executing in a function without a name."""
    unfollowed_processes: int


def check(selection: Selection) -> SelfCheck:
    profile, method, warnings = selection.recorded, selection.method, selection.warnings
    run, shown = profile.run, shown_stacks(profile, "mixed")
    leaf = shown.profile.frames.function[shown.frame][shown.node_of_stack]
    is_unnamed, is_cut = shown.profile.functions.is_unnamed[leaf], _is_under(profile, Marker.CUT)
    doubtful = profile.store.group(
        Scan(method.table).keeping("stack", is_unnamed | is_cut),
        ["stack"],
        weight=total(method.count.name),
    )
    stack, weight = doubtful["stack"], doubtful["weight"]
    leaf, is_unnamed, is_cut = leaf[stack], is_unnamed[stack], is_cut[stack]
    is_sampled = method is WALL or (method is CPU and TIME in profile.measures(CPU))
    result = SelfCheck(
        events=_total(profile, Scan(method.table), method.count.name),
        samples=sum(_total(profile, Scan(table), "samples") for table in ("samples", "states")),
        recorded_cpu_time=_observed_cpu_time(profile, method, is_sampled),
        estimated_cpu_time=run.estimated_cpu_time if is_sampled else 0,
        kernel_cpu_time=run.kernel_cpu_time,
        lost_samples=run.lost_records,
        cut_stacks=int(weight[is_cut].sum()),
        unnamed_frames=int(weight[is_unnamed].sum()),
        unfollowed_processes=run.unfollowed_processes,
    )
    unnamed_in = np.bincount(shown.profile.functions.module[leaf], weight * is_unnamed, 1)
    if unnamed_in.max() > max(result.events * _TOLERANCE, _FEWEST_EVENTS):
        warnings.append(_about_names(shown.profile, int(unnamed_in.argmax())))
    if is_sampled:
        warnings += _about_samples(profile, method, result)
    if method is CALLS:
        warnings += _about_calls(profile, result)
    return result


def _total(profile: Profile, scan: Scan, column: str) -> int:
    return profile.store.totals(scan, sum=total(column))["sum"]


def _is_marker(profile: Profile, marker: Marker) -> Array:
    """For each stack, whether that is its innermost frame."""
    is_marker = (profile.functions.kind == Kind.MARKER) & (profile.functions.name == marker)
    result: Array = is_marker[profile.frames.function][profile.stacks.frame]
    return result


def _is_under(profile: Profile, marker: Marker) -> Array:
    return profile.tree.along_paths(np.logical_or, _is_marker(profile, marker))


def _observed_cpu_time(profile: Profile, method: Method, is_sampled: bool) -> int | None:
    run = profile.run
    if not run.kernel_cpu_time:
        return None
    if is_sampled:
        is_unseen = _is_marker(profile, Marker.NOT_SAMPLED)
        seen = profile.sampled_cpu_time - sum(
            _total(profile, scan.keeping("stack", is_unseen), "time")
            for scan in (Scan("samples"), Scan("states").where(f"state = {State.RUNNING}"))
        )
        # Rounding to whole periods can pass either bound.
        return int(np.clip(seen - run.estimated_cpu_time, 0, run.kernel_cpu_time))
    if method is CALLS:
        return profile.probed_cpu_time
    # A method that measures no CPU time can still tell how much of it was in threads it followed.
    if run.unfollowed_cpu_time is None:
        return None
    return max(run.kernel_cpu_time - run.unfollowed_cpu_time, 0)


def _is_noticeable(time: int, whole: int | None) -> bool:
    return time > max((whole or 0) * _TOLERANCE, _LEAST_TIME)


def _about_names(profile: Profile, module: int) -> str:
    name = profile.modules.name[module]
    remedy = _SOURCES_OF_NAMES.get(name)
    if not remedy and not profile.run.is_imported and not name.startswith(("[", "linux-vdso")):
        remedy = "no symbols were found for them, in that file or in a debug file"
    return f"Much is in functions without names, most in {name}{f'; {remedy}' if remedy else ''}."


def _about_samples(profile: Profile, method: Method, result: SelfCheck) -> list[str]:
    scan, warnings = Scan(method.table), []
    whole = _total(profile, scan, "time")
    is_unsampled = _is_marker(profile, Marker.NOT_SAMPLED)
    unsampled = _total(profile, scan.keeping("stack", is_unsampled), "time")
    if _is_noticeable(unsampled, whole):
        warnings.append(
            f"{format_time(unsampled)} ({unsampled / whole:.0%}) has no stack. It stands as "
            f"{Marker.NOT_SAMPLED}, and is in no function's time."
        )
    kernel = result.kernel_cpu_time or 0
    if _is_noticeable(result.estimated_cpu_time, kernel):
        warnings.append(
            f"{format_time(result.estimated_cpu_time)} of CPU time is estimated: it fell between "
            "samples, and was added to those that were taken."
        )
    if _is_noticeable(missing := kernel - profile.sampled_cpu_time, kernel):
        warnings.append(
            f"{format_time(missing)} of the kernel's CPU time has no samples: it was used before, "
            "after or outside the threads that were followed."
        )
    return warnings


def _about_calls(profile: Profile, result: SelfCheck) -> list[str]:
    calls, kernel, warnings = Scan("calls"), result.kernel_cpu_time or 0, []
    if _is_noticeable(missing := kernel - profile.probed_cpu_time, kernel):
        warnings.append(
            f"{format_time(missing)} of the kernel's CPU time is in no probed call, and so in no "
            "view here; `--method cpu` needs no probes."
        )
    flat = calls.keeping("stack", _is_under(profile, Marker.PATH_LIMIT))
    if _total(profile, flat, "1"):
        is_unnamed = _is_marker(profile, Marker.PATH_LIMIT)
        unnamed = _total(profile, calls.keeping("stack", is_unnamed), "calls")
        warnings.append(
            f"{format_time(_total(profile, flat, 'elapsed_time'))} stands under "
            f"{Marker.PATH_LIMIT}, where callers are left out, so some inclusive times are low"
            f"{f', and {unnamed:,} calls have no name' if unnamed else ''}; raise --max-paths."
        )
    return warnings
