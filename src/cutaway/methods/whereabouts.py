"""When and where something happened, in a finding's words. A store needs more than a recording."""

from cutaway.model.columnar import NONE
from cutaway.model.moments import format_moment
from cutaway.model.profile import ProfileData
from cutaway.model.units import format_time


def when(profile: ProfileData, moment: int) -> str:
    run = profile.run
    if run.slice_time and run.started_at:
        return format_moment(round(run.started_at * 1e9) + int(moment))
    return format_time(moment)


def where(profile: ProfileData, thread: int) -> str:
    """Such as " in process 41 on web-3", or nothing."""
    if not profile.run.slice_time:
        return ""
    process = profile.threads.process[thread]
    pid, host = profile.processes.pid[process], profile.processes.host[process]
    return f" in process {pid}" * bool(pid != NONE) + f" on {host}" * bool(host)
