"""A forking worker that runs one task, with a folder for its broker."""

import difflib
import os
import signal
import tempfile
import time

from celery import Celery

from soak.programs.plants import (
    MEGABYTE,
    blocked,
    busy_lock,
    called,
    computing,
    keeping,
    say,
    serving,
    waiting,
)

CATALOGUE = [f"article {number * 7919}" for number in range(12_000)]
PAGES = 30
WORKER = os.getpid()
reports: list[bytes] = []

queue = tempfile.mkdtemp(dir=".")
app = Celery(broker="filesystem://localhost")
app.conf.broker_transport_options = {
    "data_folder_in": queue,
    "data_folder_out": queue,
    "control_folder": queue,
    "polling_interval": 0.01,
}
app.conf.worker_enable_remote_control = False
app.conf.worker_redirect_stdouts = False
app.conf.worker_prefetch_multiplier = 0


def render(page: int) -> int:
    with keeping(2 * MEGABYTE):
        reports.append(b"r" * (2 * MEGABYTE + page))
    return len(reports)


@app.task
def report() -> None:
    with computing():
        matches = difflib.get_close_matches("article 1234", CATALOGUE)
    with waiting():
        time.sleep(0.9)  # Longer than the worker takes to start.
    connection = busy_lock()
    with blocked():
        connection.acquire()
    say(matches, max(map(render, range(PAGES))))
    called(render, PAGES)
    os.kill(WORKER, signal.SIGTERM)
    wake.delay()


@app.task
def wake() -> None:
    """The worker sees that it must stop when the next message comes."""


report.delay()
with serving():
    app.worker_main(["-q", "worker", "--concurrency=1", "--without-mingle", "--without-gossip"])
