"""What the kernel's clocks show of waiting that a method does not record."""

import numpy as np

from cutaway.methods.wall.declaration import WALL
from cutaway.model.columnar import NONE, Array
from cutaway.model.methods import State
from cutaway.model.profile import Profile, ResourceKind
from cutaway.model.scan import Scan, total
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.filters import Filters
from cutaway.query.grouping import sums_by_thread
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity

_SHORTEST_STARVATION, _STARVED_SHARE_OF_LIFE = 100_000_000, 0.2
_SHORTEST_IDLENESS = 200_000_000
_SHORTEST_UNSEEN = 20_000_000
_NOTICEABLE_SHARE_OF_RUN = 0.05


def _recorded_time(profile: Profile) -> int:
    return (profile.run.wall_time or 0) - profile.run.paused_time


def _who(profile: Profile, threads: Array) -> str:
    name = profile.threads.name[threads[0]]
    return f"`{name}`" if len(threads) == 1 and name else counted(len(threads), "thread")


def starvation(profile: Profile, runnable: Array, life: Array) -> list[Finding]:
    """From each thread's wait for a processor, and the time that this is a part of."""
    starved = np.flatnonzero(runnable > life * _STARVED_SHARE_OF_LIFE)
    time = runnable[starved].sum()
    if time < max(_SHORTEST_STARVATION, life.max(initial=0) * _NOTICEABLE_SHARE_OF_RUN):
        return []
    text = (
        f"{_who(profile, starved)} waited {format_time(time)} for a processor while ready to run, "
        f"{time / life[starved].sum():.0%} of {'their' if len(starved) > 1 else 'its'} time."
    )
    figures = {"runnable_time": time, "thread_count": len(starved)}
    return [Finding("starved", Severity.PROBLEM, text, figures)]


def starvation_by_clocks(selection: Selection) -> list[Finding]:
    """The clocks are of whole threads, and the wall method has finer figures."""
    profile, threads = selection.recorded, selection.recorded.threads
    if WALL in profile.methods or not selection.query.filters.keeps_whole_threads:
        return []
    runnable = np.maximum(threads.runnable_time - profile.run.paused_time, 0)
    life = np.maximum(threads.end_time - threads.begin_time - profile.run.paused_time, runnable)
    return starvation(profile, runnable * selection.is_kept_thread, life * selection.is_kept_thread)


def mostly_waiting(selection: Selection) -> list[Finding]:
    """For CPU samples, which show nothing of a run that spent its time otherwise."""
    profile = selection.recorded
    wall_time, cpu_time = _recorded_time(profile), profile.run.kernel_cpu_time
    if cpu_time is None or profile.run.is_wide or selection.query.filters != Filters():
        return []
    runnable = np.maximum(profile.threads.runnable_time, 0).sum()
    if wall_time - cpu_time - runnable <= max(wall_time / 2, _SHORTEST_IDLENESS):
        return []
    text = (
        f"The run mostly waited: {format_time(cpu_time)} of CPU in {format_time(wall_time)}. "
        "CPU samples cannot show for what; `record --method wall` does."
    )
    figures = {"wall_time": wall_time, "cpu_time": cpu_time}
    # Beside recorded waits, it is those that matter.
    severity = Severity.NOTE if profile.store.size("waits") else Severity.COST
    return [Finding("mostly_waiting", severity, text, figures)]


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
        _SHORTEST_UNSEEN, _recorded_time(profile) * _NOTICEABLE_SHARE_OF_RUN * (not is_all)
    ):
        return None
    threads = np.flatnonzero(unseen > unseen.max() / 100)
    text = (
        "No wait for a lock was recorded here, but " if is_all else "Outside the recorded waits, "
    )
    text += "" if filters.keeps_whole_threads else "over the whole run "
    text += f"{_who(profile, threads)} waited {format_time(time)} "
    text += "in ways that this method does not see: "
    locks = "locks and queues that bypass the C library's, as Rust's, Go's and OpenMP's do"
    figures = {"blocked_time": time, "thread_count": len(threads)}
    severity = Severity.COST if is_all else Severity.NOTE
    if has_states:
        options = {"sort": "lock_time"}
        return Finding(
            "unseen_waiting", severity, f"{text}{locks}.", figures, "call-tree", options, WALL.name
        )
    may_be_starved = unseen[profile.threads.runnable_time == NONE].sum() > time / 10
    text += f"{'a busy processor, ' * bool(may_be_starved)}sleep, I/O, or {locks}."
    return Finding(
        "unseen_waiting",
        severity,
        f"{text} `record --method wall` tells which, and where.",
        figures,
    )


def _unhooked_lock_time(profile: Profile) -> Array:
    """For each thread."""
    in_locks = Scan("states").where(f"state = {State.LOCK}")
    polled = sums_by_thread(profile, in_locks, time=total("time"))["time"]
    not_for_gil = Scan("waits").keeping("resource", profile.resources.kind != ResourceKind.GIL)
    hooked = sums_by_thread(profile, not_for_gil, time=total("blocked_time"))["time"]
    # A poll's figure is not exact.
    return np.where(polled > hooked * 1.1, polled - hooked, 0)


def _unexplained_time(profile: Profile) -> Array:
    """For each thread, and at least: a recorded wait includes some waiting for a processor."""
    run, threads = profile.run, profile.threads
    off_cpu = threads.off_cpu_time
    if run.exit_status is not None and len(profile.processes) == 1:
        # A signal leaves no last readings, but the process's own total is known.
        life = threads.end_time - threads.begin_time - threads.kernel_cpu_time
        unassigned = max((run.kernel_cpu_time or 0) - threads.kernel_cpu_time.sum(), 0)
        is_unread = (off_cpu == NONE) | (run.exit_status < 0)
        off_cpu = np.maximum(off_cpu, np.where(is_unread, life - unassigned, 0))
    recorded = sums_by_thread(profile, Scan("waits"), time=total("blocked_time"))["time"]
    result: Array = off_cpu - np.maximum(threads.runnable_time, 0) - recorded - run.paused_time
    return result
