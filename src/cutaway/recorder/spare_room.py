"""Whether another process can work beside the program without taking anything from it."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LEAST_PROCESSORS, _LEAST_MEMORY = 2, 1 << 30
_CGROUPS = Path("/sys/fs/cgroup")


def has_spare_room() -> bool:
    """A low priority is no help against a cgroup's quota, or its limit on memory."""
    try:
        available = re.findall(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
        memberships = Path("/proc/self/cgroup").read_text()
    except OSError:
        return False
    return (
        len(os.sched_getaffinity(0)) >= _LEAST_PROCESSORS
        and resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
        and any(int(kibibytes) * 1024 >= _LEAST_MEMORY for kibibytes in available)
        and not any(map(is_tight, folders_of(memberships, _CGROUPS)))
    )


def folders_of(memberships: str, root: Path) -> Iterator[Path]:
    """Of each cgroup in this text of /proc/PID/cgroup, and of all above it."""
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from (root / controllers / each for each in (own, *own.parents))


def is_tight(cgroup: Path) -> bool:
    """By the files of either version of cgroups."""
    quota = _numbers(cgroup, "cpu.max") or _numbers(cgroup, "cpu.cfs_quota_us", "cpu.cfs_period_us")
    if quota and 0 < quota[0] < _LEAST_PROCESSORS * quota[1]:
        return True
    memory = _numbers(cgroup, "memory.max", "memory.current") or _numbers(
        cgroup, "memory.limit_in_bytes", "memory.usage_in_bytes"
    )
    return bool(memory) and memory[0] - memory[1] < _LEAST_MEMORY


def _numbers(cgroup: Path, *files: str) -> list[int]:
    """There are none if a file is missing, or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in (cgroup / file).read_text().split()]
    return []
