"""Each command that reads a recording, on an ordinary one"""

import subprocess
import sys
import time

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import CUTAWAY, ROUNDS, Command, cost_of, cutaway, peer, print_table, spread
from benchmarks.real_programs import PROGRAMS, seconds, time_whole
from benchmarks.viewer import new_page

_PSTATS = "import pstats; pstats.Stats('run.pstats').sort_stats('tottime').print_stats(30)"
_LOAD = "import cutaway; print(cutaway.load('cpu.cutaway').view('functions'))"
_OPEN = "`open`, until the summary is drawn"


def _record(script: str) -> dict[str, Command | None]:
    """Gives the commands that read what it has recorded."""
    program = [sys.executable, script]
    for method in ("cpu", "calls", "memory"):
        cost_of([*cutaway(f"--method {method} -o {method}.cutaway"), *program])
    cost_of([sys.executable, "-m", "cProfile", "-o", "run.pstats", script])
    if perf := peer("perf record -q -N -o perf.data --call-graph dwarf -F 1000"):
        cost_of([*perf, *program])
    if memray := peer("memray run -q -f -o run.memray --trace-python-allocators"):
        cost_of([*memray, script])

    def ours(words: str, *more: str) -> Command:
        return [*CUTAWAY, *words.split(), *more]

    return {
        "`report`, of `cpu`": ours("report cpu.cutaway"),
        "The same in Python": [sys.executable, "-c", _LOAD],
        "Peer: `perf report`": peer("perf report --stdio --no-inline"),
        "`report`, of `calls`": ours("report calls.cutaway"),
        "Peer: `pstats`": [sys.executable, "-c", _PSTATS],
        "`report`, of `memory`": ours("report memory.cutaway"),
        "Peer: `memray summary`": peer("memray summary run.memray"),
        "`export --to html`, of `memory`": ours("export memory.cutaway --to html -o page.html"),
        "Peer: `memray flamegraph`": peer("memray flamegraph -f -o flames.html run.memray"),
        "`export --to pprof`": ours("export cpu.cutaway --to pprof -o run.pb.gz"),
        "`diff`": ours("diff cpu.cutaway cpu.cutaway"),
        "`sql`": ours("sql cpu.cutaway", "SELECT sum(time) FROM samples"),
        "`doctor`": ours("doctor"),
    }


def _seconds_to_open(page: Page) -> float:
    """The browser is running already."""
    start, command = time.monotonic(), [*CUTAWAY, "open", "--no-browser", "cpu.cutaway"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            page.goto(next(iter(server.stdout or [])).strip())
            page.wait_for_selector(".track")
            return time.monotonic() - start
        finally:
            server.terminate()


def run() -> None:
    columns = {}
    with sync_playwright() as playwright:
        page = new_page(playwright)
        for title in ("A tiny script", "SQLAlchemy", "NetworkX"):
            runs = time_whole(_record(PROGRAMS[title]))
            columns[title] = {name: seconds(runs, name) for name in runs[0]}
            columns[title][_OPEN] = spread([_seconds_to_open(page) for _ in range(ROUNDS)], " s")
    names = next(iter(columns.values()))
    print_table(
        ["Whole command", *columns],
        [[name, *(column[name] for column in columns.values())] for name in names],
    )
