"""Running the application under gunicorn, with load."""

import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from soak.application import answer_to
from soak.methods import prefix

_ANSWERS = list(map(answer_to, range(1000)))


@contextmanager
def serving(method: str, *options: str) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """The recorder, or else the server, and the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=2", *options]
        command += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={Path(__file__).parents[1]}"]
        command += ["--log-level=warning", "--pid=server.pid", "soak.application:application"]
        with subprocess.Popen(
            [*prefix(method, "run.cutaway"), *command], pass_fds=[listener.fileno()]
        ) as server:
            try:
                yield server, listener.getsockname()[1]
            finally:
                server.terminate()


def _client(port: int, end: float) -> Counter[str]:
    seen, number = Counter[str](), 0
    while time.monotonic() < end:
        number, connection = (number + 7) % len(_ANSWERS), HTTPConnection("127.0.0.1", port, 30)
        try:
            connection.request("GET", f"/{number}", headers={"Connection": "close"})
            response = connection.getresponse()
            is_right = response.read().decode() == _ANSWERS[number]
            seen[response.headers["Worker"] if is_right else "wrong"] += 1
        except (OSError, HTTPException):
            seen["wrong"] += 1
        connection.close()
    return seen


def load(port: int, seconds: float) -> Counter[str]:
    """Right answers by the worker's process and user id, and the `wrong` ones."""
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(_client, [port] * 4, [time.monotonic() + seconds] * 4), Counter())
