"""The programs that whole commands are timed on, and how they are timed."""

import shlex
import subprocess
import time
from collections.abc import Mapping

from benchmarks.harness import ROUNDS, WORKLOADS, Command, Figures, spread, take_turns

PROGRAMS = {
    title: str(WORKLOADS / "real" / name)
    for title, name in {
        "A tiny script": "tiny.py",
        "SymPy": "algebra.py",
        "SQLAlchemy": "records.py",
        "Jinja": "pages.py",
        "NetworkX": "graphs.py",
        "Pygments": "highlighting.py",
        "Pillow, SciPy": "pictures.py",
    }.items()
}
Runs = list[dict[str, Figures]]


def in_a_row(*commands: Command | None) -> Command | None:
    """One command, if all are installed."""
    present = [shlex.join(each) for each in commands if each]
    return ["sh", "-c", " && ".join(present)] if len(present) == len(commands) else None


def _seconds_of(command: Command) -> Figures:
    start, silence = time.monotonic(), subprocess.DEVNULL
    status = subprocess.run(command, stdout=silence, stderr=silence).returncode
    # py-spy may fail as its program ends, after it has written all.
    if status and "py-spy" not in command[0]:
        raise RuntimeError(f"{shlex.join(command)} failed")
    return {"seconds": time.monotonic() - start}


def time_whole(commands: Mapping[str, Command | None]) -> Runs:
    return take_turns(commands, ROUNDS, _seconds_of)


def seconds(runs: Runs, name: str) -> str:
    return spread([run[name]["seconds"] for run in runs], " s") if name in runs[0] else ""


def _added(runs: Runs, name: str) -> list[float]:
    return [run[name]["seconds"] - run["alone"]["seconds"] for run in runs]


def added(runs: Runs, name: str) -> str:
    return spread(_added(runs, name), " s") if name in runs[0] else ""


def ratio_of_added(runs: Runs, ours: str, theirs: str) -> str:
    if theirs not in runs[0]:
        return ""
    if min(_added(runs, theirs)) <= 0:
        return "within its noise"
    pairs = zip(_added(runs, ours), _added(runs, theirs), strict=True)
    return spread([own / other for own, other in pairs])
