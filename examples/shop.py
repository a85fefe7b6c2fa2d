"""A shop with too few database connections, and its customers. Needs fastapi and uvicorn."""

import asyncio
import socket
import threading

import fastapi
import uvicorn

import cutaway

app = fastapi.FastAPI()
connections = asyncio.Semaphore(2)


async def query():
    async with connections:
        await asyncio.sleep(0.01)


async def refresh_token():
    await asyncio.sleep(0.4)


@app.get("/checkout/{order}")
async def checkout(order: int):
    if order == 120:
        await refresh_token()
    await query()


async def customer(orders):
    for order in orders:
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(f"GET /checkout/{order} HTTP/1.0\r\n\r\n".encode())
        await reader.read()
        writer.close()


async def customers():
    orders = iter(range(200))
    await asyncio.gather(*(customer(orders) for _ in range(10)))
    server.should_exit = True


def visit():
    with cutaway.paused(thread=True):
        asyncio.run(customers())


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
threading.Thread(target=visit).start()
server.run([listener])
