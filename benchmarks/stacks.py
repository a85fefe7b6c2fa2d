"""Stacks through code without unwind tables"""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.harness import CUTAWAY, WORKLOADS, Command, compiled, cutaway, peer, print_table

Stacks = Counter[tuple[str, ...]]
_CUT = "[stack cut]"
_EXAMPLE = Path(__file__).resolve().parent.parent / "examples/orders.py"
_TORCH_PYTHON = os.environ.get("PYTHON_WITH_TORCH")
_NO_TABLES = "-fno-asynchronous-unwind-tables"
_NODE = ["node", "--perf-basic-prof"]
_JAVA = ["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
_COMPILED_AT_ONCE = [
    "-Xcomp",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=compileonly,Turns::*",
]
_FRAME_POINTER = "-XX:+PreserveFramePointer"
# The C library keeps no frame pointer, so perf's walk ends at its first function.
_ROOTS = re.compile(r"_start|__libc_start_(call_)?main|start_thread|(__)?clone3?")
_TURN = re.compile(r"\b([ab])([0-3])\b")
_RATE = 10_000


def _ours(command: Command, options: str = "") -> Stacks:
    subprocess.run([*cutaway(options), *command], check=True, stdout=subprocess.DEVNULL)
    Path("stacks.txt").unlink(missing_ok=True)
    export = ["export", "--to", "folded", "--frames", "all", "-o", "stacks.txt", "run.cutaway"]
    subprocess.run([*CUTAWAY, *export], check=True, capture_output=True)
    stacks: Stacks = Counter()
    for line in Path("stacks.txt").read_text().splitlines():
        stack, _, weight = line.rpartition(" ")
        if "[not sampled]" not in stack:
            stacks[tuple(stack.split(";"))] += int(weight)
    return stacks


def _perfs(command: Command, rate: int = 1000) -> Stacks:
    stacks: Stacks = Counter()
    if not (record := peer(f"perf record -q -g -e cpu-clock:u -F {rate} -o perf.data")):
        return stacks
    subprocess.run([*record, *command], check=True, stdout=subprocess.DEVNULL)
    script = subprocess.check_output([record[0], "script", "-F", "ip,sym"], text=True)
    for sample in script.strip().split("\n\n"):
        names = [line.strip().partition(" ")[2] for line in sample.splitlines()]
        stacks[tuple(reversed(names))] += 1
    return stacks


def _share(count: int, stacks: Stacks) -> str:
    return f"{count / stacks.total():.1%}" if stacks else ""


def _cut_shares(programs: dict[str, Command]) -> None:
    rows = []
    for name, command in programs.items():
        row = [name]
        for options in ("", "--event cpu-clock"):
            ours = _ours(command, options)
            row.append(_share(sum(count for stack, count in ours.items() if _CUT in stack), ours))
        perfs = _perfs(command)
        whole = sum(count for stack, count in perfs.items() if any(map(_ROOTS.fullmatch, stack)))
        rows.append([*row, _share(perfs.total() - whole, perfs)])
    print_table(["Stacks that are cut", "Cutaway", "From outside", "perf record -g"], rows)


def _is_possible(stack: tuple[str, ...]) -> bool:
    """Each function of a chain stands under the one before it, or under a mark."""
    caller = ""
    for name in stack:
        if name == _CUT:
            caller = _CUT
        elif found := _TURN.search(name):
            chain, depth = found[1], found[2]
            expected = f"{chain}{int(depth) - 1}" if int(depth) else ""
            # The JVM names a method's stubs after the method.
            if caller not in (_CUT, expected, found[0]):
                return False
            caller = found[0]
    return True


def _impossible(stacks: Stacks) -> str:
    trials = Counter({s: count for s, count in stacks.items() if any(map(_TURN.search, s))})
    wrong = sum(count for stack, count in trials.items() if not _is_possible(stack))
    return f"{wrong:,} of {trials.total():,}" if trials else ""


def _known_chains(name: str, command: Command) -> list[str]:
    inside = _ours(command, f"--rate {_RATE}")
    outside = _ours(command, f"--event cpu-clock:{10**9 // _RATE}")
    return [name, *map(_impossible, (inside, outside, _perfs(command, _RATE)))]


def run() -> None:
    programs: dict[str, Command] = {
        "`examples/orders.py`": [sys.executable, str(_EXAMPLE)],
        "NumPy's matrix products": [sys.executable, str(WORKLOADS / "products.py")],
    }
    chains: dict[str, Command] = {}
    if _TORCH_PYTHON:
        programs["Training with torch"] = [_TORCH_PYTHON, str(WORKLOADS / "training.py")]
    for name, flag in (("with", "-fno-omit-frame-pointer"), ("without", "-fomit-frame-pointer")):
        program = shutil.move(compiled("turns.c", _NO_TABLES, flag), f"./turns-{name}")
        chains[f"C, {name} frame pointers"] = [program, "2000"]
    if shutil.which("node"):
        programs["Node"] = [*_NODE, str(WORKLOADS / "shapes.js")]
        flags = ["--no-turbo-inlining", "--interpreted-frames-native-stack"]
        chains["Node"] = [*_NODE, *flags, str(WORKLOADS / "turns.js"), "2000"]
    if shutil.which("javac"):
        subprocess.run(["javac", "-d", ".", *WORKLOADS.glob("*.java")], check=True)
        for name, flags in (("Java", []), (f"Java, `{_FRAME_POINTER}`", [_FRAME_POINTER])):
            programs[name] = [*_JAVA, *flags, "Shapes"]
            # Interpreted frames would have no names.
            chains[name] = [*_JAVA, *flags, "-XX:-Inline", *_COMPILED_AT_ONCE, "Turns", "2000"]
    _cut_shares(programs)
    rows = [_known_chains(name, command) for name, command in chains.items()]
    print_table(["Impossible stacks", "Cutaway", "From outside", "perf record -g"], rows)
