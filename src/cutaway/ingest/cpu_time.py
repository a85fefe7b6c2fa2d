"""The kernel's figure for a run's CPU time, which the self-check holds the recording against."""

from dataclasses import replace

from cutaway.ingest.intake import Intake
from cutaway.ingest.lives import Lives
from cutaway.model.run import Run


def with_cpu_time(intake: Intake, ending: Lives, run: Run, reads_clocks: bool) -> Run:
    """Only some methods read the clocks as they go, and so miss no more than the last moments."""
    # What the kernel reports at the end leaves out children that nobody waited for.
    kernel = max(run.kernel_cpu_time or 0, ending.cpu_time)
    unfollowed: int | None = kernel - int(ending.threads.kernel_cpu_time.sum())
    if not ending.is_clock_final.all():
        if run.kernel_cpu_time is None and not reads_clocks:
            return run
        kernel = max(kernel, *map(intake.journal.count, ("sampled_time", "probed_time")))
        # What no clock shows is the killed threads', unless something else is missing as well.
        header = intake.spool.header
        is_all_followed = not (
            run.unfollowed_processes
            or ending.is_confined.any()
            or header.is_full
            or header.lacked_memory
        )
        unfollowed = int(ending.unfollowed_time.sum()) if is_all_followed else None
    return replace(run, kernel_cpu_time=kernel, unfollowed_cpu_time=unfollowed)
