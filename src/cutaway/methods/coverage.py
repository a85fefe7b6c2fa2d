"""How much of the kernel's CPU time a method accounts for."""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.profile import Kind, Marker, ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.units import format_time

TOLERANCE = 0.05
_LEAST_TIME = 50_000_000


class Coverage(NamedTuple):
    observed: int | None
    """Neither what was estimated nor what stands as `[not sampled]`."""
    estimated: int = 0
    warnings: tuple[str, ...] = ()


def column_total(profile: ProfileData, scan: Scan, column: str) -> int:
    return profile.store.totals(scan, sum=total(column))["sum"]


def is_marker(profile: ProfileData, marker: Marker) -> Array:
    """For each stack, whether that is its innermost frame."""
    is_it = (profile.functions.kind == Kind.MARKER) & (profile.functions.name == marker)
    result: Array = is_it[profile.frames.function][profile.stacks.frame]
    return result


def is_under(profile: ProfileData, marker: Marker) -> Array:
    return profile.tree.along_paths(np.logical_or, is_marker(profile, marker))


def is_noticeable(time: int, whole: int | None) -> bool:
    return time > max((whole or 0) * TOLERANCE, _LEAST_TIME)


def followed_coverage(profile: ProfileData) -> Coverage:
    """A method that measures no CPU time can still tell how much was in threads it followed."""
    run = profile.run
    if not run.kernel_cpu_time or run.unfollowed_cpu_time is None:
        return Coverage(None)
    return Coverage(max(run.kernel_cpu_time - run.unfollowed_cpu_time, 0))


def sampled_coverage(profile: ProfileData, samples: Scan, running: Scan) -> Coverage:
    """`running` are those of the samples whose time was on a processor."""
    run, is_unsampled = profile.run, is_marker(profile, Marker.NOT_SAMPLED)
    kernel, estimated, warnings = run.kernel_cpu_time or 0, run.estimated_cpu_time, []
    whole = column_total(profile, samples, "time")
    unsampled = column_total(profile, samples.keeping("stack", is_unsampled), "time")
    if is_noticeable(unsampled, whole):
        warnings.append(
            f"{format_time(unsampled)} ({unsampled / whole:.0%}) has no stack. It stands as "
            f"{Marker.NOT_SAMPLED}, and is in no function's time."
        )
    if is_noticeable(estimated, kernel):
        warnings.append(
            f"{format_time(estimated)} of CPU time is estimated: it fell between "
            "samples, and was added to those that were taken."
        )
    sampled = profile.sampled_cpu_time
    if is_noticeable(missing := kernel - sampled, kernel):
        warnings.append(
            f"{format_time(missing)} of the kernel's CPU time has no samples: it was used before, "
            "after or outside the threads that were followed."
        )
    unseen = column_total(profile, running.keeping("stack", is_unsampled), "time")
    # Rounding to whole periods can pass either bound.
    observed = int(np.clip(sampled - unseen - estimated, 0, kernel))
    return Coverage(observed if kernel else None, estimated, tuple(warnings))
