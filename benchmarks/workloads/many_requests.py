"""So many requests to a Starlette application, each in a task, without a server.

A few are slow. Their latencies by the program's own clock go to planted.json."""

import asyncio
import json
import sys
import time
from pathlib import Path

import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message

_AT_ONCE, _PLANTED = 50, 5


async def quick(request: Request) -> Response:
    await asyncio.sleep(0)
    return Response()


async def slow(request: Request) -> Response:
    await asyncio.sleep(request.path_params["tenths"] / 10)
    return Response()


async def receive() -> Message:
    return {"type": "http.request"}


async def send(message: Message) -> None:
    pass


async def ask(path: str) -> int:
    start = time.monotonic_ns()
    await app({"type": "http", "method": "GET", "path": path, "headers": []}, receive, send)
    return time.monotonic_ns() - start


async def main(count: int) -> None:
    planted = []
    for part in range(_PLANTED):
        planted.append(asyncio.create_task(ask(f"/slow/{10 + part}")))
        for left in range(count // _PLANTED - 1, 0, -_AT_ONCE):
            await asyncio.gather(*(ask("/quick") for _ in range(min(left, _AT_ONCE))))
    Path("planted.json").write_text(json.dumps(await asyncio.gather(*planted)))


app = Starlette(routes=[Route("/quick", quick), Route("/slow/{tenths:int}", slow)])
uvloop.run(main(int(sys.argv[1])))
