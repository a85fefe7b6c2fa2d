"""What the recorder's own processes use."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cutaway.recorder.descendants import children_of

_HELPERS = (b"signal-witness", b"cutaway.always_on.worker")


def recorder_processes(recorder: int) -> list[int]:
    found = [recorder]
    for child in children_of(recorder):
        with suppress(OSError):
            words = Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
            found += [child] if any(helper in words for helper in _HELPERS) else []
    return found


def cpu_seconds(pids: Iterable[int]) -> float:
    seconds = 0.0
    for pid in pids:
        with suppress(OSError):
            seconds += time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid makes it
    return seconds


def resident_bytes(pids: Iterable[int], field: str = "VmRSS") -> int:
    """A page that several share counts for each. VmHWM gives the sum of their peaks."""
    kibibytes = 0
    for pid in pids:
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{pid}/status").read_text()
            kibibytes += int(re.findall(rf"{field}:\s+(\d+)", status)[0])
    return kibibytes * 1024
