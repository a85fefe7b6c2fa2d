"""Attaches of every kind to one busy service, most of them killed at a random moment"""

import multiprocessing
import os
import pkgutil
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import NamedTuple

from cutaway.cli.main import main

_METHODS = ("memory", "calls", "contention", "cpu", "wall", "cpu,memory", "calls,memory,contention")
_KINDS = (*_METHODS, "wall,contention", "dump")
_UNKILLED_SHARE = 0.03
_EARLY, _LATE = "killed while attaching", "killed later"
_SLOWDOWN, _LATE_GROWTH = 1.1, 8e6
_PROCESSES = multiprocessing.get_context("fork")


class _State(NamedTuple):
    work_time: int
    resident_bytes: int
    traces: tuple[object, ...]
    """What must be just as it was."""


def _ask(port: int, lines: list[str]) -> list[int]:
    with socket.create_connection(("127.0.0.1", port), 60) as connection:
        connection.sendall("".join(f"{line}\n" for line in lines).encode())
        with connection.makefile() as answers:
            return [int(answers.readline()) for _ in lines]


def _keep_asking(port: int, right: "Synchronized[int]") -> None:
    """It ends at the first wrong answer."""
    while True:
        numbers = [str(random.randrange(10**6)) for _ in range(5)]
        assert _ask(port, numbers) == [sum(int(each) ** 2 for each in n) for n in numbers]
        with right.get_lock():
            right.value += len(numbers)
        time.sleep(0.01)


def _attach(kind: str, pid: int, folder: str) -> None:
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    os.setsid()
    with open(f"{folder}/output", "wb") as output:
        os.dup2(output.fileno(), 1), os.dup2(output.fileno(), 2)
    record = f"record -q -o {folder}/run.cutaway --duration 0.15 --method {kind} --pid"
    sys.argv[1:] = [*("dump" if kind == "dump" else record).split(), str(pid)]
    main()


def _attach_once(kind: str, pid: int, seconds: float | None) -> str:
    folder = tempfile.mkdtemp(dir=".")
    recorder = _PROCESSES.Process(target=_attach, args=(kind, pid, os.path.abspath(folder)))
    recorder.start()
    recorder.join(seconds)
    recorder.kill()
    recorder.join()
    output = Path(folder, "output")
    said = output.read_text().strip() if output.exists() else ""
    recording = Path(folder, "run.cutaway")
    has_begun = recording.exists() and recording.stat().st_size > 0
    shutil.rmtree(folder, ignore_errors=True)
    code = recorder.exitcode or 0
    if code < 0:
        return _LATE if has_begun else _EARLY
    return f"failed: {said[-200:]}" if code else "finished"


def _state(pid: int, port: int) -> _State:
    time.sleep(4)  # A loader that was left waiting gives up.
    folder = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    traces = (
        *(status[name].strip() for name in ("Threads", "SigCgt", "SigIgn", "TracerPid")),
        len(os.listdir(folder / "fd")),
        (folder / "maps").read_text().count("cutaway-spool"),
        (folder / "timers").read_text(),
    )
    return _State(_ask(port, ["speed"])[0], int(status["RssAnon"].split()[0]) * 1024, traces)


def _under_load(port: int, pid: int, count: int, outcomes: Counter[str]) -> int | None:
    """How many answers were right, or None if one was not."""
    right = _PROCESSES.Value("q", 0)
    clients = [_PROCESSES.Process(target=_keep_asking, args=(port, right)) for _ in range(3)]
    for client in clients:
        client.start()
    time.sleep(0.5)
    latest_kill = 0.5
    for _ in range(count):
        seconds = None if random.random() < _UNKILLED_SHARE else random.uniform(0, latest_kill)
        outcomes[outcome := _attach_once(random.choice(_KINDS), pid, seconds)] += 1
        latest_kill *= 1.04 if outcome == _EARLY else 0.97  # However fast the machine, both occur.
        if not all(client.is_alive() for client in clients):
            break
    is_right = all(client.is_alive() for client in clients)
    for client in clients:
        client.kill()
        client.join()
    return right.value if is_right else None


def run(count: str = "1000", python: str = sys.executable) -> list[str]:
    for module in ("cli.record", "recorder.injection.recorder", "dump.taking"):
        pkgutil.resolve_name(f"cutaway.{module}")  # So that no kill falls in an import.
    program = Path(__file__).with_name("programs") / "threaded_service.py"
    outcomes, states, answers = Counter[str](), [], 0
    with subprocess.Popen([python, program], stdout=subprocess.PIPE) as service:
        try:
            assert service.stdout
            port = int(service.stdout.readline())
            for part in (0, int(count) // 2, int(count) - int(count) // 2):
                if (right := _under_load(port, service.pid, part, outcomes)) is None:
                    return [f"After {dict(outcomes)}, an answer was wrong: {service.poll()}"]
                answers += right
                states.append(_state(service.pid, port))
        finally:
            service.kill()
    first, middle, last = states
    sizes = " then ".join(f"{each.resident_bytes / 1e6:.1f}" for each in states)
    line = (
        f"{dict(outcomes)}; {answers:,} right answers; {last.work_time / first.work_time:.2f}× the "
        f"time for fixed work; {sizes} MB; "
        f"{'no traces' if last.traces == first.traces else f'{first.traces} became {last.traces}'}"
    )
    print(line)
    is_sound = (
        last.traces == first.traces
        and outcomes.keys() <= {_EARLY, _LATE, "finished"}
        and last.work_time < first.work_time * _SLOWDOWN
        and last.resident_bytes < middle.resident_bytes + _LATE_GROWTH
    )
    return [] if is_sound else [line]
