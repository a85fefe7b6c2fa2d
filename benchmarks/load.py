"""Loading a server with wrk, which runs outside the recording."""

import re
import socket
import subprocess
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.harness import Command, Figures
from benchmarks.recorder_costs import cpu_seconds
from cutaway.recorder.descendants import family_of

_CONNECTIONS, _PATIENCE, _WARM_UP_REQUESTS = 32, 60, 50


def ask(port: int, path: str) -> None:
    with closing(HTTPConnection("127.0.0.1", port, _PATIENCE)) as connection:
        connection.request("GET", f"/{path}")
        connection.getresponse().read()


def _load(port: int, path: str, seconds: int, leader: int) -> Figures:
    family = family_of(leader)
    server = [each for each in family if not _module_of(each).startswith("cutaway")]
    before = cpu_seconds(server), cpu_seconds(family)
    wrk = ["wrk", "-t1", f"-c{_CONNECTIONS}", f"-d{seconds}s", f"http://127.0.0.1:{port}/{path}"]
    report = subprocess.check_output(wrk, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    return {
        f"{path} rate": float(re.findall(r"Requests/sec:\s+(\S+)", report)[0]),
        f"{path} cpu": (cpu_seconds(server) - before[0]) / requests,
        f"{path} all cpu": (cpu_seconds(family_of(leader)) - before[1]) / requests,
    }


def _module_of(pid: int) -> str:
    """What it runs with `-m`."""
    with suppress(OSError, ValueError):
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        return words[words.index("-m") + 1]
    return ""


def figures_under_load(command: Command, paths: Sequence[str], seconds: int) -> Figures:
    """For each path: `rate`, and for each request the server's `cpu` and `all cpu`.

    The server takes a listening descriptor as its last argument, and ends at /stop."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        leader = subprocess.Popen([*command, str(descriptor)], pass_fds=[descriptor])
    figures = Figures()
    with leader:
        try:
            for path in [*paths] * _WARM_UP_REQUESTS:
                ask(port, path)
            for path in paths:
                figures |= _load(port, path, seconds, leader.pid)
            ask(port, "stop")
            leader.wait(_PATIENCE)
        finally:
            leader.terminate()
    return figures
