"""A busy service for ten minutes: its workers' memory, and the spool"""

import re
from collections.abc import Iterable
from pathlib import Path

from cutaway.spool.session import Session
from soak.gunicorn import load, serving

_LATE_GROWTH = 4e6


def _resident(workers: Iterable[str]) -> int:
    statuses = (Path(f"/proc/{each.split()[0]}/status").read_text() for each in workers)
    return max(int(re.findall(r"VmRSS:\s+(\d+)", text)[0]) * 1024 for text in statuses)


def run(method: str = "combined", minutes: str = "10") -> list[str]:
    sizes, wrong = [], 0
    with serving(method, "--threads=3") as (server, port):
        for tenth in range(1, 11):
            seen = load(port, float(minutes) * 6)
            wrong += seen.pop("wrong", 0)
            sizes.append(_resident(seen))
            spool = Path(Session.from_bytes(Path("run.cutaway").read_bytes()).spool_path)
            print(
                f"{tenth * float(minutes) / 10:.1f} min: {seen.total():,} answers, "
                f"{sizes[-1] / 1e6:.1f} MB in a worker, "
                f"{spool.stat().st_blocks * 512e-6:.0f} MB of spool",
                flush=True,
            )
    growth, size = sizes[-1] - sizes[4], Path("run.cutaway").stat().st_size
    line = (
        f"{wrong} wrong answers, {growth / 1e6:+.1f} MB in the second half, "
        f"status {server.returncode}, a recording of {size / 1e6:.0f} MB"
    )
    print(line)
    return [line] * bool(wrong or server.returncode or growth > _LATE_GROWTH)
