"""The ways in which each program is run."""

import sys

ALONE = "alone"
RECORD = [sys.executable, "-m", "cutaway", "record"]
_OPTIONS = {
    "cpu": "--rate 10000",
    "wall": "--method wall --rate 10000",
    "calls": "--method calls",
    "contention": "--method contention",
    "memory": "--method memory",
    "combined": "--method cpu,contention,memory",
}
METHODS = [name for name in _OPTIONS if name != "combined"]


def prefix(method: str, output: str) -> list[str]:
    if method == ALONE:
        return []
    return [*RECORD, "-q", "-o", output, *_OPTIONS[method].split()]
