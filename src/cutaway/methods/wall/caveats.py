"""What the poller of wall time could not see in a run, for every view of it."""

import numpy as np

from cutaway.methods.wall.declaration import STATE_MEASURES
from cutaway.model.columnar import rows_by
from cutaway.model.methods import State
from cutaway.model.profile import Marker, ProfileData
from cutaway.model.units import format_time
from cutaway.query.selection import Selection

_NOTICEABLE_SHARE, _NOTICEABLE_TIME = 0.05, 20_000_000
_IDLE_POLLS = 48
"""As in native/outside/states.c."""
_NOTICEABLE_ROUNDS = 4


def _most_threads_at_once(profile: ProfileData) -> int:
    """On one host, since each has a poller of its own."""
    host, most = np.unique(profile.processes.host.astype(str), return_inverse=True)[1], 0
    for rows in rows_by(host[profile.threads.process]).values():
        begins, ends = (
            np.sort(profile.threads.begin_time[rows]),
            np.sort(profile.threads.end_time[rows]),
        )
        most = max(most, (np.arange(len(begins)) + 1 - np.searchsorted(ends, begins)).max())
    return int(most)


def wall_caveats(selection: Selection) -> list[str]:
    profile, caveats = selection.profile, []
    if profile.run.is_imported:
        return []
    is_unobserved = (profile.functions.name == Marker.NOT_SAMPLED)[selection.function]
    runnable = selection.measures.index(STATE_MEASURES[State.RUNNABLE])
    time = selection.own[is_unobserved, runnable].sum()
    if time > max(selection.totals[0] * _NOTICEABLE_SHARE, _NOTICEABLE_TIME):
        caveats.append(
            f"{format_time(time)} that counts as runnable, under {Marker.NOT_SAMPLED}, was not "
            "observed: those threads may have been blocked."
        )
    at_once = profile.remembered(_most_threads_at_once)
    if (rounds := at_once // _IDLE_POLLS) >= _NOTICEABLE_ROUNDS and profile.run.period:
        caveats.append(
            f"With {at_once:,} threads, idle ones were polled in turns, as seldom as every "
            f"{format_time((rounds + 1) * profile.run.period)}; the shorter waits of a thread "
            "that has just woken may be missed."
        )
    return caveats
