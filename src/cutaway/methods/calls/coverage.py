"""How much of a run the probes saw."""

from cutaway.methods.coverage import Coverage, is_marker, is_noticeable, is_under
from cutaway.model.profile import Marker, ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.units import format_time


def probed_coverage(profile: ProfileData) -> Coverage:
    kernel, warnings = profile.run.kernel_cpu_time or 0, []
    probed = profile.probed_cpu_time
    if is_noticeable(missing := kernel - probed, kernel):
        warnings.append(
            f"{format_time(missing)} of the kernel's CPU time is in no probed call, and so in no "
            "view here; `--method cpu` needs no probes."
        )
    # Probes read the processor's counter, which runs on while a hypervisor has the processor.
    if kernel and is_noticeable(excess := probed - kernel, kernel):
        warnings.append(
            f"The calls' CPU times add up to {format_time(excess)} more than the kernel's figure."
        )
    warnings += _path_limit_warnings(profile)
    return Coverage(min(probed, kernel) if kernel else None, warnings=tuple(warnings))


def _path_limit_warnings(profile: ProfileData) -> list[str]:
    is_unnamed = is_marker(profile, Marker.PATH_LIMIT)
    if not is_unnamed.any():
        return []
    flat = profile.store.group(
        Scan("calls").keeping("stack", is_under(profile, Marker.PATH_LIMIT)),
        ["stack"],
        time=total("elapsed_time"),
        calls=total("calls"),
    )
    if not len(flat["stack"]):
        return []
    unnamed = int(flat["calls"][is_unnamed[flat["stack"]]].sum())
    return [
        f"{format_time(int(flat['time'].sum()))} stands under "
        f"{Marker.PATH_LIMIT}, where callers are left out, so some inclusive times are low"
        f"{f', and {unnamed:,} calls have no name' if unnamed else ''}; raise --max-paths."
    ]
