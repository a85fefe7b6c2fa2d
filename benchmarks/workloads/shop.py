"""A FastAPI service. The arguments are its loop, and the descriptor of a listening socket."""

import asyncio
import socket
import sys

import uvicorn
from fastapi import FastAPI

ITEMS = [{"id": number, "name": f"item {number}"} for number in range(20)]


async def small() -> dict[str, bool]:
    return {"ok": True}


async def fetch(number: int) -> dict[str, object]:
    await asyncio.sleep(0.001)
    return ITEMS[number]


async def awaiting() -> list[dict[str, object]]:
    first = await fetch(0)
    return [first, *await asyncio.gather(fetch(1), fetch(2))]


def sync() -> list[dict[str, object]]:
    return ITEMS


async def stop() -> None:
    server.should_exit = True


app = FastAPI()
for endpoint in (small, awaiting, sync, stop):
    app.get(f"/{endpoint.__name__}")(endpoint)
server = uvicorn.Server(uvicorn.Config(app, loop=sys.argv[1], log_level="warning"))
server.run([socket.socket(fileno=int(sys.argv[2]))])
