"""What the recorder's own processes use."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cutaway.recorder.descendants import children_of

_HELPERS = (b"signal-witness", b"cutaway.always_on.worker")
_MAPPING = re.compile(
    rb"^\w+-\w+ \S+ \S+ (\S+ \d+).*?\nRss: *(\d+).*?\nAnonymous: *(\d+)", re.M | re.S
)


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


def resident_bytes(pids: Iterable[int]) -> int:
    """What they have in RAM together, with their libraries, whoever else has those too."""
    anonymous, of_files = 0, Counter[bytes]()
    for pid in pids:
        with suppress(OSError, IndexError):
            totals = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
            anonymous += int(re.findall(rb"Pss_Anon: *(\d+)", totals)[0])
            own = Counter[bytes]()
            for file, whole, copied in _MAPPING.findall(Path(f"/proc/{pid}/smaps").read_bytes()):
                own[file] += int(whole) - int(copied)
            of_files |= own
    return (anonymous + of_files.total()) * 1024
