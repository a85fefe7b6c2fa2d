"""Processes that left no word of their end because they have not ended."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.living import age_of, clocks_of, is_zombie
from cutaway.spool.facts import Process
from cutaway.spool.header import Header
from cutaway.spool.session import Session

_CLOCK_SLACK, _REUSE_SLACK = 50_000_000, 5_000_000_000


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


def clocks_if_seen(session: Session, process: Process) -> dict[str, int]:
    """Empty if the process is not to be found in /proc."""
    is_seen = _is_the_same(session, process.pid, process.timestamp - session.monotonic_start)
    return clocks_of(process.pid) if is_seen else {}


def gone_among(processes: list[Process]) -> list[Process]:
    """Those that have certainly ended. A process may know itself by another namespace's pid."""
    unseen = [each for each in processes if _seems_gone(each)]
    inner_pids = _inner_pids() if unseen else set()
    return [each for each in unseen if each.pid not in inner_pids]


def _seems_gone(process: Process) -> bool:
    try:
        os.kill(process.pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # /proc may hide it.
        pass
    with suppress(OSError, IndexError):
        return is_zombie(process.pid) or _born_at(process.pid) > process.timestamp + _REUSE_SLACK
    return False


def _inner_pids() -> set[int]:
    found = set[int]()
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            line = status.read_bytes().partition(b"\nNSpid:")[2].partition(b"\n")[0]
            found.update(map(int, line.split()[1:]))
    return found


def _born_at(pid: int) -> int:
    return time.monotonic_ns() - round(age_of(pid) * 1e9)


def _is_the_same(session: Session, pid: int, first_heard: int) -> bool:
    """The pid may have been given out again, or be that of another namespace."""
    with suppress(OSError, IndexError):
        born = _born_at(pid) - session.monotonic_start
        was_launched = session.verdict is not None and not session.is_wide
        return born < first_heard + _CLOCK_SLACK and (born > -_CLOCK_SLACK or not was_launched)
    return False
