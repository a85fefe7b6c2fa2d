"""A thread for each request. The argument is the descriptor of a listening socket."""

import difflib
import logging
import sys
import threading
import time

from flask import Flask
from werkzeug.serving import make_server

from soak.programs.plants import MEGABYTE, blocked, called, computing, keeping, serving, waiting

app = Flask(__name__)
CATALOGUE = [f"article {number * 7919}" for number in range(600)]
stock = threading.Lock()
sessions: list[bytes] = []


@app.get("/search/<int:number>")
def search(number: int) -> list[str]:
    with computing():
        matches = difflib.get_close_matches(f"article {number}", CATALOGUE)
    called(search, 1)
    return matches


@app.get("/query/<int:number>")
def query(number: int) -> list[int]:
    with waiting():
        time.sleep(0.2)
    return [number]


@app.get("/reserve/<int:number>")
def reserve(number: int) -> list[int]:
    with blocked():
        stock.acquire()
    time.sleep(0.02)
    stock.release()
    return [number]


@app.get("/login/<int:number>")
def login(number: int) -> list[int]:
    with keeping(2 * MEGABYTE):
        sessions.append(b"s" * (2 * MEGABYTE + number))
    return [len(sessions)]


@app.get("/stop/<int:number>")
def stop(number: int) -> list[int]:
    threading.Thread(target=server.shutdown).start()
    return [number]


logging.getLogger("werkzeug").setLevel(logging.WARNING)
server = make_server("127.0.0.1", 0, app, threaded=True, fd=int(sys.argv[1]))
server.daemon_threads = False  # So that the last answer is sent.
with serving():
    server.serve_forever(poll_interval=0.05)
