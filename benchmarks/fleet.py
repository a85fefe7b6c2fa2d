"""Views of a made-up day of a fleet"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from json import loads
from pathlib import Path
from time import sleep

from benchmarks.fleet_day import write_day
from benchmarks.harness import CUTAWAY, cost_of, print_table, spread

_HOSTS, _ROUNDS = 100, 3
_FUNCTIONS = "report day --view functions"
_QUESTIONS = {
    "`functions`, one host's day": f"{_FUNCTIONS} --label host=web-7",
    "`functions`, an hour of all": f"{_FUNCTIONS} --to 3600",
    "`functions`, the day of all": _FUNCTIONS,
    "`summary`, the day of all": "report day",
    "`diff` of two versions, the day of all": "diff day --base version=41 --new version=42",
}


@contextmanager
def _cluster() -> Iterator[str]:
    """A scheduler and two workers on loopback. Gives its address."""
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", "scheduler.json"]
    worker = ["worker", "--no-nanny", "--nthreads", "1"]
    with ExitStack() as stack:
        for words in (["scheduler", "--port", "0"], worker, worker):
            command = [sys.executable, "-m", "dask", *words, *shared]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        sleep(10)
        yield loads(Path("scheduler.json").read_text())["address"]


def _row(title: str, words: str) -> list[str]:
    seconds, peaks = zip(
        *(cost_of([*CUTAWAY, *words.split()]) for _ in range(_ROUNDS)), strict=True
    )
    return [title, spread(seconds, " s"), f"{max(peaks) / 1e6:,.0f} MB"]


def run() -> None:
    if not Path("day").exists():
        write_day(Path("day"), _HOSTS)
    size = sum(file.stat().st_size for file in Path("day").rglob("*.parquet"))
    print(f"{_HOSTS} hosts, {size / _HOSTS / 1e6:.1f} MB each")
    rows = [_row(title, words) for title, words in _QUESTIONS.items()]
    if find_spec("distributed"):
        with _cluster() as address:
            title = "`functions`, the day of all, on two Dask workers"
            rows.append(_row(title, f"{_FUNCTIONS} --engine {address}"))
    print_table(["Question", "Time", "Memory of the command"], rows)
