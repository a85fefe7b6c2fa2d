"""A threaded service on the standard library alone, with a pool and an event loop beside it.

Each line that it is sent has a number, and is answered with the sum of its digits' squares. A line
"speed" is answered with the least CPU time that a fixed piece of work takes.
"""

import asyncio
import json
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_lock, _recent = threading.Lock(), dict[int, list[int]]()
_pool, _loop = ThreadPoolExecutor(2), asyncio.new_event_loop()


def _digits(number: int) -> list[int]:
    return [json.loads(json.dumps({"digit": int(each)}))["digit"] for each in str(number)]


async def _square(digit: int) -> int:
    await asyncio.sleep(0)
    return digit * digit


async def _sum_of_squares(digits: list[int]) -> int:
    return sum(await asyncio.gather(*map(_square, digits)))


def _answer(number: int) -> int:
    with _lock:
        digits = _recent[number % 500] = _pool.submit(_digits, number).result()
    return asyncio.run_coroutine_threadsafe(_sum_of_squares(digits), _loop).result()


def _fixed_work() -> int:
    start = time.thread_time_ns()
    for number in range(300):
        with _lock:
            _digits(number)
    return time.thread_time_ns() - start


class _Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with suppress(ConnectionError):
            for line in self.rfile:
                is_speed = line.strip() == b"speed"
                answer = min(_fixed_work() for _ in range(200)) if is_speed else _answer(int(line))
                self.wfile.write(b"%d\n" % answer)


# A pool starts its threads as it needs them, and a late one would pass for the profiler's.
list(_pool.map(threading.Barrier.wait, [threading.Barrier(2)] * 2))
threading.Thread(target=_loop.run_forever, daemon=True).start()
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
    print(server.server_address[1], flush=True)
    server.serve_forever()
