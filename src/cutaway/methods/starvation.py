"""Threads that waited for a processor, which any method's summary tells of."""

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity

_SHORTEST_STARVATION, _STARVED_SHARE_OF_LIFE = 100_000_000, 0.2
_NOTICEABLE_REST = 0.1
NOTICEABLE_SHARE_OF_RUN = 0.05


def recorded_time(profile: ProfileData) -> int:
    return (profile.run.wall_time or 0) - profile.run.paused_time


def who(profile: ProfileData, threads: Array) -> str:
    """One thread by its name, and by its id too if another in its process has that name."""
    table, first = profile.threads, threads[0]
    name, tid = table.name[first], table.tid[first]
    if len(threads) > 1 or not name:
        return counted(len(threads), "thread")
    is_namesake = (table.name == name) & (table.process == table.process[first])
    is_ambiguous = tid != NONE and (table.tid[is_namesake] != tid).any()
    return f"`{name}` ({tid})" if is_ambiguous else f"`{name}`"


def starvation(profile: ProfileData, runnable: Array, life: Array) -> list[Finding]:
    """From each thread's wait for a processor, and the time that this is a part of."""
    starved = np.flatnonzero(runnable > life * _STARVED_SHARE_OF_LIFE)
    time = runnable[starved].sum()
    if time < max(_SHORTEST_STARVATION, life.max(initial=0) * NOTICEABLE_SHARE_OF_RUN):
        return []
    text = (
        f"{who(profile, starved)} waited {format_time(time)} for a processor while ready to run, "
        f"{time / life[starved].sum():.0%} of {'their lives' if len(starved) > 1 else 'its life'}."
    )
    if runnable.sum() - time > time * _NOTICEABLE_REST:
        text += (
            f" The other threads waited {format_time(runnable.sum() - time)}, "
            f"each for at most {_STARVED_SHARE_OF_LIFE:.0%} of its life."
        )
    figures = {"runnable_time": time, "thread_count": len(starved)}
    return [Finding("starved", Severity.PROBLEM, text, figures)]


def starvation_by_clocks(selection: Selection) -> list[Finding]:
    """The clocks are of whole threads, and the wall method has finer figures."""
    profile, threads = selection.recorded, selection.recorded.threads
    is_polled = any(method.polls_threads for method in profile.methods)
    if is_polled or not selection.query.filters.keeps_whole_threads:
        return []
    runnable = np.maximum(threads.runnable_time - profile.run.paused_time, 0)
    life = np.maximum(threads.end_time - threads.begin_time - profile.run.paused_time, runnable)
    return starvation(profile, runnable * selection.is_kept_thread, life * selection.is_kept_thread)
