"""A greenlet for each request. The argument is the descriptor of a listening socket."""

import difflib
import sys
from collections.abc import Callable
from typing import Any

import gevent
from gevent import lock, pywsgi, socket

from soak.programs.plants import (
    MEGABYTE,
    called,
    computing,
    keeping,
    serving,
    suspended,
    suspended_by_a_lock,
)

CATALOGUE = [f"article {number * 7919}" for number in range(600)]
stock = lock.Semaphore()
sessions: list[bytes] = []


def search(number: int) -> object:
    with computing():
        matches = difflib.get_close_matches(f"article {number}", CATALOGUE)
    called(search, 1)
    return matches


def query(number: int) -> object:
    with suspended():
        gevent.sleep(0.2)
    return number


def reserve(number: int) -> object:
    with suspended_by_a_lock():
        stock.acquire()
    gevent.sleep(0.02)
    stock.release()
    return number


def login(number: int) -> object:
    # This starts the hub's pool, whose thread then stays parked, as in any gevent worker.
    gevent.get_hub().threadpool.apply(abs, (number,))
    with keeping(2 * MEGABYTE):
        sessions.append(b"s" * (2 * MEGABYTE + number))
    return len(sessions)


def stop(number: int) -> object:
    gevent.spawn_later(0.05, server.stop)
    return number


HANDLERS = {handler.__name__: handler for handler in (search, query, reserve, login, stop)}


def application(request: dict[str, Any], start: Callable[..., object]) -> list[bytes]:
    _, name, number = request["PATH_INFO"].split("/")
    start("200 OK", [])
    return [str(HANDLERS[name](int(number))).encode()]


listener = socket.socket(fileno=int(sys.argv[1]))
listener.setblocking(False)
server = pywsgi.WSGIServer(listener, application, log=None)
with serving():
    server.serve_forever()
