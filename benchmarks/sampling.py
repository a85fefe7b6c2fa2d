"""CPU sampling"""

from statistics import median

from benchmarks.harness import (
    NEWEST_PYTHON,
    Command,
    Figures,
    built_in_sampler,
    compiled,
    cutaway,
    peer,
    print_table,
    spread,
    take_turns,
    under,
    workload,
)

SLOWDOWN = "Slowdown by pauses only"
_ROUNDS, _LONG_RUN = 7, 20
_BUILT_IN, _NEWEST_ALONE = "`profiling.sampling`, on 3.15", "alone, on 3.15"


def slowdown(runs: list[dict[str, Figures]], tool: str, alone: str = "alone") -> str:
    """Of pauses.py. Its whole time would show the machine's drift, which is ten times as large."""
    return spread([run[tool]["stretch"] / run[alone]["stretch"] for run in runs], digits=3)


def _cells(runs: list[dict[str, Figures]], tool: str) -> list[str]:
    alone = _NEWEST_ALONE if tool == _BUILT_IN else "alone"
    added = median(run[tool]["resident"] - run[alone]["resident"] for run in runs)
    return [slowdown(runs, tool, alone), f"{max(added, 0) / 1e6:.1f} MB"]


def _at_fixed_rate(rate: int, idle_threads: int) -> list[list[str]]:
    empty_handler = compiled("empty_handler.c", "-shared", "-fPIC")
    tools: dict[str, Command | None] = {
        "Cutaway": cutaway(f"--rate {rate}"),
        "The signal alone": ["env", f"LD_PRELOAD={empty_handler}", f"RATE={rate}"],
        "perf record -g": peer(f"perf record -q -o perf.data -g -F {rate}"),
    }
    is_usual = (rate, idle_threads) == (1000, 0)
    if is_usual:
        tools["py-spy --native"] = peer(f"py-spy record --native -r {rate} -f raw -o spy.txt --")
    commands = under(tools, program := workload("pauses.py", idle_threads))
    if is_usual and NEWEST_PYTHON:
        commands[_NEWEST_ALONE] = [NEWEST_PYTHON, *program[1:]]
        commands[_BUILT_IN] = [*built_in_sampler(rate), *program[1:]]
    runs = take_turns(commands, _ROUNDS)
    return [
        [tool, f"{rate:,} Hz", str(idle_threads), *_cells(runs, tool)]
        for tool in runs[0]
        if tool not in ("alone", _NEWEST_ALONE)
    ]


def _stepped_down() -> list[str]:
    late = [*cutaway(), *workload("pauses.py", 0, "--after", _LONG_RUN)]
    # In this order, the two measure themselves at nearly the same time.
    runs = take_turns({"Cutaway": late, "alone": workload("pauses.py", 0)}, _ROUNDS)
    return ["Cutaway", f"Its own, after {_LONG_RUN} s", "0", *_cells(runs, "Cutaway")]


def run() -> None:
    rows = [_stepped_down()]
    for rate, idle_threads in ((1000, 0), (10_000, 0), (1000, 200)):
        rows += _at_fixed_rate(rate, idle_threads)
    print_table(["Tool", "Rate", "Idle threads", SLOWDOWN, "Memory added"], rows)
