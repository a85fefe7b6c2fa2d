"""Running a workload under several tools, and printing the result."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median

WORKLOADS = Path(__file__).resolve().parent / "workloads"
CUTAWAY = [sys.executable, "-m", "cutaway"]
NEWEST_PYTHON = os.environ.get("PYTHON_3_15") or shutil.which("python3.15")
ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "5"))
"""For the topics that take long."""
Command = Sequence[str]
Figures = dict[str, float]
_MEASURE = """import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def cutaway(options: str = "") -> list[str]:
    return [*CUTAWAY, "record", "-q", "-o", "run.cutaway", *options.split()]


def peer(command: str) -> list[str] | None:
    """None if it is not installed."""
    name, *options = command.split()
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return [path, *options] if path else None


def built_in_sampler(rate: int) -> list[str]:
    options = f"-m profiling.sampling run --mode cpu -r {rate} --collapsed -o stacks"
    return [str(NEWEST_PYTHON), *options.split()]


def compiled(name: str, *flags: str) -> str:
    source = WORKLOADS / name
    subprocess.run(["cc", "-O2", "-g", "-pthread", *flags, "-o", source.stem, source], check=True)
    return f"./{source.stem}"


def workload(name: str, *arguments: object) -> list[str]:
    start = [sys.executable, str(WORKLOADS / name)] if name.endswith(".py") else [compiled(name)]
    return [*start, *map(str, arguments)]


def figures_of(command: Command) -> Figures:
    """A workload measures itself, so that no tool's start-up or report counts."""
    output = subprocess.run(command, capture_output=True, text=True)
    if output.returncode and list(command[: len(CUTAWAY)]) == list(CUTAWAY):
        raise RuntimeError(f"{command} failed: {output.stderr}")
    for line in output.stdout.splitlines():
        if line.startswith("{"):
            return dict(json.loads(line))
    raise RuntimeError(f"{command} printed no figures: {output.stderr}")


def cost_of(command: Command) -> tuple[float, int]:
    """Seconds, and peak resident bytes. A child's peak starts at its parent's, so that is small."""
    output = subprocess.check_output([sys.executable, "-S", "-c", _MEASURE, *command])
    seconds, kibibytes = output.split()
    return float(seconds), int(kibibytes) * 1024


def take_turns(
    commands: Mapping[str, Command | None],
    rounds: int,
    measure: Callable[[Command], Figures] = figures_of,
) -> list[dict[str, Figures]]:
    """Since machines drift."""
    present = {name: command for name, command in commands.items() if command}
    return [{name: measure(command) for name, command in present.items()} for _ in range(rounds)]


def under(tools: Mapping[str, Command | None], program: Command) -> dict[str, Command | None]:
    return {"alone": program} | {name: tool and [*tool, *program] for name, tool in tools.items()}


def spread(values: Sequence[float], unit: str = "×", digits: int = 2) -> str:
    """The median and the range."""
    middle, low, high = (f"{x:,.{digits}f}" for x in (median(values), min(values), max(values)))
    return f"{middle}{unit} ({low} to {high})"


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
