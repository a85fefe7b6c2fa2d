"""Real programs with planted costs: the laws, their results, and each first screen"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import cutaway
from cutaway.loading import open_profile
from soak.catalogue import PROGRAMS, QUICK, Program
from soak.first_screen import FirstScreen, Truth, judge
from soak.laws import broken_laws
from soak.methods import METHODS, RECORD

_HUNG_AFTER = 300
# On a narrower screen, locations would be shortened.
_ENVIRONMENT = {"COLUMNS": "160", "PYTHONPATH": str(Path(__file__).parents[1])}
# What every service is asked, in this order: the path, how often, and by how many clients at once.
_LOAD = (("search", 20, 1), ("query", 16, 8), ("reserve", 8, 8), ("login", 20, 1), ("stop", 1, 1))


@dataclass
class _Outcome:
    status: int
    truth: Truth
    screen: str


def _command(program: Program) -> list[str]:
    if not program.compiler_flags:
        return [sys.executable, str(program.source)]
    binary = f"./{program.source.stem}"
    subprocess.run(
        [program.needs, *program.compiler_flags, program.source, "-o", binary], check=True
    )
    return [binary]


def _ask(port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port, _HUNG_AFTER)) as connection:
        try:
            connection.request("GET", path, headers={"Connection": "close"})
            response = connection.getresponse()
            return f"{path} {response.status} {response.read()!r}"
        except (OSError, HTTPException) as error:
            return f"{path} {error!r}"


def _load(port: int) -> list[str]:
    answers: list[str] = []
    for name, count, clients in _LOAD:
        with ThreadPoolExecutor(clients) as pool:
            answers += pool.map(_ask, [port] * count, [f"/{name}/{n}" for n in range(count)])
    return answers


def _execute(program: Program, command: list[str]) -> _Outcome:
    output, screen = Path("stdout"), Path("stderr")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        output.open("w") as stdout,
        screen.open("w") as stderr,
    ):
        port, descriptors = listener.getsockname()[1], [listener.fileno()] * program.is_service
        process = subprocess.Popen(
            [*command, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            pass_fds=descriptors,
            process_group=0,
            env=os.environ | _ENVIRONMENT,
        )
    try:
        answers = _load(port) if program.is_service else []
        with suppress(subprocess.TimeoutExpired):
            process.wait(_HUNG_AFTER)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    truth = Truth.read(output.read_text(), program.file_name)
    truth.result += answers
    return _Outcome(process.wait(), truth, screen.read_text())


def _faults(outcome: _Outcome, alone: _Outcome, path: Path) -> list[str]:
    if outcome.status:
        return [f"ended with status {outcome.status}: {outcome.screen[-500:]}"]
    faults = broken_laws(open_profile(path))
    if outcome.truth.result != alone.truth.result:
        faults.append(f"changes the result: {set(outcome.truth.result) ^ set(alone.truth.result)}")
    screen = FirstScreen.read(outcome.screen, cutaway.load(path))
    return faults + [f"{check}: {example}" for check, example in judge(screen, outcome.truth)]


def _soak(name: str, options: Namespace) -> list[str]:
    program = PROGRAMS[name]
    if not (shutil.which if program.compiler_flags else find_spec)(program.needs):
        return [f"{name}: needs {program.needs}; see the corpus in docs/architecture.md"]
    command = _command(program)
    alone = _execute(program, command)
    if alone.status or not alone.truth.result:
        return [f"{name}: ends with status {alone.status} alone: {alone.screen[-500:]}"]
    all_faults = []
    for method, round_ in product(options.method or METHODS, range(1, options.repeat + 1)):
        started, path = time.monotonic(), Path(options.keep, f"{name}-{method}-{round_}.cutaway")
        outcome = _execute(program, [*RECORD, "-o", str(path), "--method", method, *command])
        path.with_suffix(".txt").write_text(outcome.screen)
        faults = _faults(outcome, alone, path)
        verdict = "\n    ".join(faults) or "right"
        print(f"{name}, {method}, {time.monotonic() - started:.1f} s: {verdict}", flush=True)
        all_faults += [f"{name}, {method}: {fault}" for fault in faults]
    return all_faults


def _from_the_shell(path: str) -> Path:
    """The soak has moved to a folder of its own."""
    return Path(os.environ.get("PWD", "."), path)


def run(*arguments: str) -> list[str]:
    parser = ArgumentParser(prog="python -m soak corpus")
    parser.add_argument("programs", nargs="*", help=f"quick, or of: {', '.join(PROGRAMS)}")
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--repeat", type=int, default=3, metavar="N")
    parser.add_argument(
        "--keep", type=_from_the_shell, default=Path(), help="a folder for recordings and screens"
    )
    options = parser.parse_args(arguments)
    names = QUICK if options.programs == ["quick"] else options.programs or PROGRAMS
    if unknown := set(names) - PROGRAMS.keys():
        parser.error(f"there is no program {min(unknown)}")
    options.keep.mkdir(parents=True, exist_ok=True)
    return [fault for name in names for fault in _soak(name, options)]
