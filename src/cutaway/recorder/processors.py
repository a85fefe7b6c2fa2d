"""How busy each logical processor is."""

import os
from pathlib import Path


def processor_times() -> dict[str, list[int]]:
    """Busy and idle nanoseconds since boot, for those that are online."""
    tick, times = 10**9 // os.sysconf("SC_CLK_TCK"), {}
    for name, *words in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name.startswith("cpu") and name != "cpu":
            user, nice, system, idle, waiting, *others = (int(word) * tick for word in words[:8])
            times[name[3:]] = [user + nice + system + sum(others), idle + waiting]
    return times


def times_since(start: dict[str, list[int]]) -> dict[str, list[int]]:
    return times_between(start, processor_times())


def times_between(start: dict[str, list[int]], end: dict[str, list[int]]) -> dict[str, list[int]]:
    return {
        cpu: [max(after - before, 0) for before, after in zip(start[cpu], times, strict=True)]
        for cpu, times in end.items()
        if cpu in start
    }
