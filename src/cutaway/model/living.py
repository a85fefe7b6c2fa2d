"""What /proc tells of a process that may still be running."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    name: bytes
    state: bytes
    parent: int
    start_ticks: int
    """Since the machine's start. It tells the process from a later one with the same id."""
    arguments: range
    """Where they lie in its memory."""
    cpu_seconds: float
    """A process's include those of its threads that have ended."""

    @property
    def has_ended(self) -> bool:
        return self.state in (b"Z", b"X")

    @property
    def is_stopped(self) -> bool:
        return self.state in (b"T", b"t")


def threads_of(pid: int) -> list[int]:
    with suppress(OSError):
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    return []


def _read(pid: int | str, tid: int | None, name: str) -> bytes:
    return Path(f"/proc/{pid}/task/{tid}/{name}" if tid else f"/proc/{pid}/{name}").read_bytes()


def status_of(pid: int | str, tid: int | None = None) -> dict[str, str]:
    text = _read(pid, tid, "status")
    fields = (line.partition(":") for line in os.fsdecode(text).split("\n"))
    return {name: value.strip() for name, _, value in fields}


def stat_of(pid: int | str, tid: int | None = None) -> Stat:
    """Raises OSError if it is gone."""
    head, _, tail = _read(pid, tid, "stat").rpartition(b")")  # The name may have any bytes.
    field = dict(enumerate(tail.split(), start=3))  # as proc_pid_stat(5) numbers them
    return Stat(
        name=head.partition(b"(")[2],
        state=field[3],
        parent=int(field[4]),
        start_ticks=int(field[22]),
        arguments=range(int(field[48]), int(field[49])),
        cpu_seconds=(int(field[14]) + int(field[15])) / os.sysconf("SC_CLK_TCK"),
    )


def is_zombie(pid: int) -> bool:
    """Its first thread alone may have ended. Raises OSError if the process is gone."""
    return stat_of(pid, pid).has_ended and len(threads_of(pid)) <= 1


def age_of(pid: int) -> float:
    """In seconds, and at most a hundredth too low. Raises OSError if the process is gone."""
    started = (stat_of(pid, pid).start_ticks + 1) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def start_of(pid: int) -> float:
    """Since 1970, and never early: a file that was written just before must not seem edited."""
    age = age_of(pid)
    return time.time() - age


def clocks_of(pid: int) -> dict[str, int]:
    """The CPU time of each living thread, by its tid as JSON has it."""
    clocks = {}
    for tid in threads_of(pid):
        with suppress(OSError, IndexError):
            if not stat_of(pid, tid).has_ended:
                clocks[str(tid)] = 0  # Some kernels have no schedstat.
                clocks[str(tid)] = int(_read(pid, tid, "schedstat").split()[0])
    return clocks
