"""One dump of a running program, with merged stacks"""

import signal
import subprocess
from collections import defaultdict

from benchmarks.harness import CUTAWAY, Command, cost_of, peer, print_table, spread, workload

_ROUNDS = 7


def _longest_pause(program: "subprocess.Popen[str]") -> float:
    program.send_signal(signal.SIGUSR1)
    return float(next(iter(program.stdout or [])))


def _rows(tools: dict[str, Command], idle_threads: int) -> list[list[str]]:
    times, pauses = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    command = workload("watched.py", idle_threads)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            next(iter(program.stdout or []))
            for _ in range(1 + _ROUNDS):  # The first fills the cache of symbols.
                for name, tool in tools.items():
                    _longest_pause(program)
                    times[name].append(cost_of([*tool, str(program.pid)])[0])
                    pauses[name].append(_longest_pause(program) * 1000)
        finally:
            program.kill()
    return [
        [name, str(idle_threads), spread(times[name][1:], " s"), spread(pauses[name][1:], " ms", 1)]
        for name in tools
    ]


def run() -> None:
    tools: dict[str, Command] = {"Cutaway": [*CUTAWAY, "dump"]}
    if spy := peer("py-spy dump --native --pid"):
        tools["py-spy --native"] = spy
    rows = [row for idle_threads in (0, 200) for row in _rows(tools, idle_threads)]
    print_table(["Tool", "Idle threads", "Whole command", "Longest pause"], rows)
