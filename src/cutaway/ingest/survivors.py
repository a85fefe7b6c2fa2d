"""Processes that left no word of their end because they have not ended."""

import time
from contextlib import suppress

from cutaway.model.living import age_of, clocks_of
from cutaway.spool.facts import Process
from cutaway.spool.header import Header
from cutaway.spool.session import Session

_CLOCK_SLACK = 50_000_000


def is_still_recording(header: Header, session: Session) -> bool:
    deadline = header.settings.deadline
    is_over = header.closed or 0 < deadline < time.monotonic_ns()
    return session.is_in_use and session.run.wall_time is None and not is_over


def clocks_if_alive(header: Header, session: Session, process: Process) -> dict[int, int] | None:
    """None unless the process outlived the recording. Then, as far as they are known, its threads'
    clocks at the recording's end, by tid."""
    pid, first_heard = process.pid, process.timestamp - session.monotonic_start
    clocks = session.clocks_at_stop.get(str(pid))
    if not clocks:
        if not _is_the_same(session, pid, first_heard) or not (clocks := clocks_of(pid)):
            return None
        if not is_still_recording(header, session):
            return {}
    return {int(tid): clock for tid, clock in clocks.items() if clock}


def _is_the_same(session: Session, pid: int, first_heard: int) -> bool:
    """The pid may have been given out again, or be that of another namespace."""
    with suppress(OSError, IndexError):
        born = time.monotonic_ns() - round(age_of(pid) * 1e9) - session.monotonic_start
        was_launched = session.verdict is not None and not session.is_wide
        return born < first_heard + _CLOCK_SLACK and (born > -_CLOCK_SLACK or not was_launched)
    return False
