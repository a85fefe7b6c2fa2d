"""Waiting that the hooks did not see."""

import numpy as np

from cutaway.methods.starvation import NOTICEABLE_SHARE_OF_RUN, recorded_time, who
from cutaway.methods.wall.declaration import WALL
from cutaway.model.columnar import NONE, Array
from cutaway.model.methods import State
from cutaway.model.profile import ProfileData, ResourceKind
from cutaway.model.scan import Scan, total
from cutaway.model.units import format_time
from cutaway.query.grouping import sums_by_thread
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity

_SHORTEST_UNSEEN = 20_000_000
_OF_THREADS = Scan("waits").where("NOT is_of_task")


def unseen_waiting(selection: Selection, is_all: bool) -> Finding | None:
    """The time in which threads were blocked outside every wait that contention recorded.

    `is_all` says that no wait for a lock is shown, which must then not pass for an all-clear."""
    profile, filters = selection.recorded, selection.query.filters
    if not (is_all or filters.keeps_whole_threads):
        return None
    has_states = WALL in profile.methods
    unseen = _unhooked_lock_time(profile) if has_states else _unexplained_time(profile)
    unseen = np.maximum(unseen, 0) * selection.is_kept_thread
    time = unseen.sum()
    if time < max(
        _SHORTEST_UNSEEN, recorded_time(profile) * NOTICEABLE_SHARE_OF_RUN * (not is_all)
    ):
        return None
    threads = np.flatnonzero(unseen > unseen.max() / 100)
    text = (
        "No wait for a lock was recorded here, but " if is_all else "Outside the recorded waits, "
    )
    text += "" if filters.keeps_whole_threads else "over the whole run "
    text += f"{who(profile, threads)} waited {format_time(time)} "
    text += "in ways that this method does not see: "
    locks = "locks that are no futexes, such as those on files"
    figures = {"blocked_time": time, "thread_count": len(threads)}
    severity = Severity.COST if is_all else Severity.NOTE
    if has_states:
        options = {"sort": "lock_time"}
        return Finding(
            "unseen_waiting", severity, f"{text}{locks}.", figures, "call-tree", options, WALL.name
        )
    may_be_starved = unseen[profile.threads.runnable_time == NONE].sum() > time / 10
    text += f"{'a busy processor, ' if may_be_starved else ''}sleep, I/O, or {locks}."
    return Finding(
        "unseen_waiting",
        severity,
        f"{text} `record --method wall` tells which, and where.",
        figures,
    )


def _unhooked_lock_time(profile: ProfileData) -> Array:
    """For each thread."""
    in_locks = Scan("states").where(f"state = {State.LOCK}")
    polled = sums_by_thread(profile, in_locks, time=total("time"))["time"]
    not_for_gil = _OF_THREADS.keeping("resource", profile.resources.kind != ResourceKind.GIL)
    hooked = sums_by_thread(profile, not_for_gil, time=total("blocked_time"))["time"]
    # A poll's figure is not exact.
    return np.where(polled > hooked * 1.1, polled - hooked, 0)


def _unexplained_time(profile: ProfileData) -> Array:
    """For each thread, and at least: a recorded wait includes some waiting for a processor."""
    run, threads = profile.run, profile.threads
    off_cpu = threads.off_cpu_time
    if run.exit_status is not None and len(profile.processes) == 1:
        # A signal leaves no last readings, but the process's own total is known.
        life = threads.end_time - threads.begin_time - threads.kernel_cpu_time
        unassigned = max((run.kernel_cpu_time or 0) - threads.kernel_cpu_time.sum(), 0)
        is_unread = (off_cpu == NONE) | (run.exit_status < 0)
        off_cpu = np.maximum(off_cpu, np.where(is_unread, life - unassigned, 0))
    recorded = sums_by_thread(profile, _OF_THREADS, time=total("blocked_time"))["time"]
    result: Array = off_cpu - np.maximum(threads.runnable_time, 0) - recorded - run.paused_time
    return result
