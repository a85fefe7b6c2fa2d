"""Always on: a service under `record --store`, and under pyroscope-io"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.harness import CUTAWAY, WORKLOADS, Command, print_table, spread, workload
from benchmarks.load import ask
from benchmarks.recorder_costs import cpu_seconds, recorder_processes, resident_bytes
from cutaway.model.living import clocks_of
from cutaway.recorder.descendants import family_of

_SERVICES = {
    "FastAPI on uvicorn": (["shop.py", "uvloop"], "now"),
    "Flask on gunicorn": (["kiosk.py"], "after-fork"),
}
_METHODS = {"Cutaway": "cpu", "Cutaway, `--method wall`": "wall"}
_PEER, _CONTROL = "pyroscope-io", "Nothing, for the noise"
_LOAD_SECONDS, _WARM_UP_REQUESTS, _MINUTE = 3, 200, 60


class _Collector(BaseHTTPRequestHandler):
    """Stands in for Pyroscope's server."""

    received = 0

    def do_POST(self) -> None:
        _Collector.received += len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class _Server(NamedTuple):
    leader: int
    port: int
    store: Path

    @property
    def worker(self) -> int:
        """The process that answers."""
        return [pid for pid in family_of(self.leader) if pid not in self.recorder][-1]

    @property
    def recorder(self) -> list[int]:
        found = recorder_processes(self.leader)
        return found if len(found) > 1 else []

    def start_load(self, seconds: int) -> "subprocess.Popen[str]":
        command = ["wrk", "-t1", "-c8", f"-d{seconds}s", f"http://127.0.0.1:{self.port}/small"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def _command(service: str, tool: str, store: str, collector: str) -> Command:
    arguments, when = _SERVICES[service]
    program = workload(*arguments)
    if tool in _METHODS:
        return [*CUTAWAY, "record", "-q", "--store", store, "--method", _METHODS[tool], *program]
    if tool == _PEER:
        return [sys.executable, str(WORKLOADS / "with_pyroscope.py"), when, collector, *program[1:]]
    return program


@contextmanager
def _serving(service: str, tool: str, collector: str) -> Iterator[_Server]:
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        command = [*_command(service, tool, f"{folder}/store", collector), str(listener.fileno())]
        steady = {"PYTHONHASHSEED": "0", "NO_PROXY": "127.0.0.1"}
        steady |= {"XDG_STATE_HOME": folder, "XDG_RUNTIME_DIR": folder}
        with subprocess.Popen(
            command, pass_fds=[listener.fileno()], env=os.environ | steady
        ) as leader:
            try:
                yield _Server(leader.pid, listener.getsockname()[1], Path(folder, "store"))
            finally:
                leader.terminate()


def _warm_up(server: _Server) -> None:
    """Also waits until the recorder has done its imports."""
    for _ in range(_WARM_UP_REQUESTS):
        ask(server.port, "small")
    used = -1.0
    while (now := cpu_seconds(server.recorder)) > used + 0.01:
        used = now
        time.sleep(0.2)


def _requests_of(load: "subprocess.Popen[str]") -> int:
    report = load.communicate()[0]
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return int(re.findall(r"(\d+) requests in", report)[0])


def _one_round(service: str, tools: list[str], collector: str) -> dict[str, tuple[float, int]]:
    """For each tool, the answering thread's CPU time for a request, and its process's memory.

    All run at once on one processor, so that they meet the same drift of its speed."""
    with ExitStack() as running:
        servers = [running.enter_context(_serving(service, each, collector)) for each in tools]
        for server in servers:
            _warm_up(server)
        workers, processors = [server.worker for server in servers], os.sched_getaffinity(0)
        for worker in workers:
            os.sched_setaffinity(worker, [max(processors)])
        before = [clocks_of(worker)[str(worker)] for worker in workers]
        loads = [server.start_load(_LOAD_SECONDS) for server in servers]
        for load in loads:
            os.sched_setaffinity(load.pid, [min(processors)])
        counts = list(map(_requests_of, loads))
        return {
            tool: ((clocks_of(worker)[str(worker)] - used) / count, resident_bytes([worker]))
            for tool, worker, used, count in zip(tools, workers, before, counts, strict=True)
        }


def _slowdowns(tools: list[str], collector: str, rounds: int) -> None:
    rows = []
    for service in _SERVICES:
        order, runs = deque(["alone", _CONTROL, *tools]), []
        for _ in range(rounds):
            runs.append(_one_round(service, list(order), collector))
            order.rotate()
        alone = [run["alone"] for run in runs]
        for tool in (*tools, _CONTROL):
            pairs = list(zip(alone, (run[tool] for run in runs), strict=True))
            rows.append(
                [
                    service,
                    tool,
                    f"{median(time for time, _ in alone) / 1e3:.0f} µs",
                    spread([under / plain for (plain, _), (under, _) in pairs], digits=3),
                    f"{median(under - plain for (_, plain), (_, under) in pairs) / 1e6:.1f} MB",
                ]
            )
    print_table(["Service", "Tool", "A request, alone", "Slowdown", "Memory added"], rows)


def _busy_minute(service: str, tool: str, collector: str) -> list[str]:
    """It holds the recorder's first slice, which has the most to name."""
    with _serving(service, tool, collector) as server:
        _warm_up(server)
        worker, recorder = server.worker, server.recorder

        def own_seconds() -> float:
            if recorder:
                return cpu_seconds(recorder)
            return cpu_seconds([worker]) - clocks_of(worker)[str(worker)] / 1e9

        before, received, most_memory = own_seconds(), _Collector.received, 0
        load = server.start_load(_MINUTE + 1)
        while load.poll() is None:
            most_memory = max(most_memory, resident_bytes(recorder))
            time.sleep(0.1)
        requests, share = _requests_of(load), (own_seconds() - before) / _MINUTE
        written = sum(file.stat().st_size for file in server.store.rglob("*.parquet"))
        size = written + _Collector.received - received
    memory = f"{most_memory / 1e6:.0f} MB" if recorder else "in the program"
    return [
        tool,
        f"{requests / (_MINUTE + 1):,.0f}",
        f"{share:.2%}",
        memory,
        f"{size / 1e3:.0f} kB",
    ]


def run(rounds: int = 10) -> None:
    tools = [*_METHODS, *[_PEER] * bool(find_spec("pyroscope"))]
    with ThreadingHTTPServer(("127.0.0.1", 0), _Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{collector.server_port}"
        _slowdowns(tools, address, rounds)
        rows = [_busy_minute(next(iter(_SERVICES)), tool, address) for tool in tools]
        collector.shutdown()
    print_table(
        ["Tool", "Requests a second", "Its share of a core", "Its memory", "A busy minute"], rows
    )
