"""The kernel's figure for a run's CPU time, which the self-check holds the recording against."""

from dataclasses import replace

from cutaway.ingest.spool_file import Spool
from cutaway.ingest.tasks import Tasks
from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.wall.declaration import WALL
from cutaway.model.profile import Profile


def with_cpu_time(profile: Profile, spool: Spool, tasks: Tasks) -> Profile:
    run = profile.run
    # What the kernel reports at the end leaves out children that nobody waited for.
    kernel = max(run.kernel_cpu_time or 0, tasks.cpu_time)
    unfollowed: int | None = kernel - int(tasks.threads.kernel_cpu_time.sum())
    if not tasks.is_clock_final.all():
        # Only some methods read the clocks as they go, and so miss no more than the last moments.
        if run.kernel_cpu_time is None and not any(
            method in profile.methods for method in (CPU, WALL, CALLS)
        ):
            return profile
        kernel = max(kernel, profile.sampled_cpu_time, profile.probed_cpu_time)
        # What no clock shows is the killed threads', unless something else is missing as well.
        is_all_followed = not (
            run.unfollowed_processes
            or tasks.is_confined.any()
            or spool.header.is_full
            or spool.header.lacked_memory
        )
        unfollowed = int(tasks.unfollowed_time.sum()) if is_all_followed else None
    run = replace(run, kernel_cpu_time=kernel, unfollowed_cpu_time=unfollowed)
    return replace(profile, run=run)
