"""Coroutines on uvicorn's loop. The argument is the descriptor of a listening socket."""

import asyncio
import difflib
import socket
import sys

import uvicorn
from fastapi import FastAPI

from soak.programs.plants import (
    MEGABYTE,
    called,
    computing,
    keeping,
    serving,
    suspended,
    suspended_by_a_lock,
)

app = FastAPI()
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
CATALOGUE = [f"article {number * 7919}" for number in range(600)]
stock = asyncio.Lock()
sessions: list[bytes] = []


@app.get("/search/{number}")
async def search(number: int) -> list[str]:
    with computing():
        matches = difflib.get_close_matches(f"article {number}", CATALOGUE)
    called(search, 1)
    return matches


@app.get("/query/{number}")
async def query(number: int) -> int:
    with suspended():
        await asyncio.sleep(0.2)
    return number


@app.get("/reserve/{number}")
async def reserve(number: int) -> int:
    with suspended_by_a_lock():
        await stock.acquire()
    await asyncio.sleep(0.02)
    stock.release()
    return number


@app.get("/login/{number}")
async def login(number: int) -> int:
    with keeping(2 * MEGABYTE):
        sessions.append(b"s" * (2 * MEGABYTE + number))
    return len(sessions)


@app.get("/stop/{number}")
async def stop(number: int) -> int:
    server.should_exit = True
    return number


with serving():
    server.run([socket.socket(fileno=int(sys.argv[1]))])
