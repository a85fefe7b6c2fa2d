"""What /proc tells of a process that may still be running."""

import os
import time
from contextlib import suppress
from pathlib import Path

_STATE, _START_TIME = 0, 19
"""Places in a stat file, after the name."""


def threads_of(pid: int) -> list[int]:
    with suppress(OSError):
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    return []


def status_of(pid: int | str, tid: int | None = None) -> dict[str, str]:
    text = Path(f"/proc/{pid}/{f'task/{tid}/' if tid else ''}status").read_bytes()
    fields = (line.partition(":") for line in os.fsdecode(text).split("\n"))
    return {name: value.strip() for name, _, value in fields}


def _stat(pid: int, tid: int) -> list[bytes]:
    return Path(f"/proc/{pid}/task/{tid}/stat").read_bytes().rpartition(b")")[2].split()


def is_zombie(pid: int) -> bool:
    """Its first thread alone may have ended. Raises OSError if the process is gone."""
    return _stat(pid, pid)[_STATE] in (b"Z", b"X") and len(threads_of(pid)) <= 1


def age_of(pid: int) -> float:
    """In seconds, and at most a hundredth too low. Raises OSError if the process is gone."""
    started = (int(_stat(pid, pid)[_START_TIME]) + 1) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def clocks_of(pid: int) -> dict[str, int]:
    """The CPU time of each living thread, by its tid as JSON has it."""
    clocks = {}
    for tid in threads_of(pid):
        with suppress(OSError, IndexError):
            if _stat(pid, tid)[_STATE] not in (b"Z", b"X"):
                clocks[str(tid)] = 0  # Some kernels have no schedstat.
                schedule = Path(f"/proc/{pid}/task/{tid}/schedstat").read_bytes()
                clocks[str(tid)] = int(schedule.split()[0])
    return clocks
