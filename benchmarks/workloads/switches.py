"""Ten tasks that only give way to each other. The arguments are the loop, and how many are idle."""

import asyncio
import json
import sys
import time

import uvloop

_SECONDS, _TASKS, _BATCH = 0.4, 10, 100


async def give_way(end: float) -> int:
    switches = 0
    while time.perf_counter() < end:
        for _ in range(_BATCH):
            await asyncio.sleep(0)
        switches += _BATCH
    return switches


async def main(idle_count: int) -> None:
    over = asyncio.Event()
    idle = [asyncio.create_task(over.wait()) for _ in range(idle_count)]
    await asyncio.sleep(0.05)
    start = time.perf_counter()
    switches = await asyncio.gather(*(give_way(start + _SECONDS) for _ in range(_TASKS)))
    print(json.dumps({"nanoseconds": (time.perf_counter() - start) / sum(switches) * 1e9}))
    over.set()
    await asyncio.gather(*idle)


if sys.argv[1] == "uvloop":
    uvloop.run(main(int(sys.argv[2])))
else:
    asyncio.run(main(int(sys.argv[2])))
