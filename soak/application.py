"""A service with some computing, allocating and locking. Its answers can be checked."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable
from typing import Any

_lock, _recent = threading.Lock(), dict[int, str]()


def answer_to(number: int) -> str:
    rows = [{"id": each, "name": f"item {each * number % 97}"} for each in range(number % 200)]
    with sqlite3.connect(":memory:") as database:
        ((length,),) = database.execute("SELECT length(?)", [json.dumps(rows)])
    database.close()
    with _lock:
        text = _recent[number % 500] = f"{length} {sorted(str(row['name']) for row in rows)[:3]}"
    return text


def application(request: dict[str, Any], start: Callable[..., object]) -> list[bytes]:
    start("200 OK", [("Worker", f"{os.getpid()} {os.getuid()}")])
    return [answer_to(int(request["PATH_INFO"][1:])).encode()]
