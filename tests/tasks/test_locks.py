"""The locks and semaphores of tasks, under contention."""

import sys

import pytest
from pytest import approx
from support import by_the_clock, on_few_pythons

ASYNC = """
import json, {library} as library
lock = library.Lock()
waited, waiters = dict(lock=0, slots=0), []
async def holds():
    async with lock:
        while len(waiters) < 2: await library.sleep(0.001)
        await library.sleep(0.2)
async def waits():
    while not lock.locked(): await library.sleep(0.001)
    waiters.append(start := time.perf_counter())
    async with lock: waited["lock"] += time.perf_counter() - start
async def limited(slots):
    start = time.perf_counter()
    async with slots:
        waited["slots"] += time.perf_counter() - start
        await library.sleep(0.2)
async def main():
    slots = library.Semaphore(2)
    {start}
"""
STARTS = {
    "asyncio": (
        "await library.gather(holds(), waits(), waits(), *(limited(slots) for _ in range(4)))",
        "library.run(main())",
    ),
    "trio": (
        "async with library.open_nursery() as nursery: "
        "[nursery.start_soon(*each) for each in [[holds], [waits], [waits], *[[limited, slots]] * 4]]",
        "library.run(main)",
    ),
}
GEVENT = """
import json, gevent, gevent.lock
lock, slots = gevent.lock.Semaphore(), gevent.lock.BoundedSemaphore(2)
waited, waiters = dict(lock=0, slots=0), []
def holds():
    with lock:
        while len(waiters) < 2: gevent.sleep(0.001)
        gevent.sleep(0.2)
def waits():
    while not lock.locked(): gevent.sleep(0.001)
    waiters.append(start := time.perf_counter())
    with lock: waited["lock"] += time.perf_counter() - start
def limited():
    start = time.perf_counter(); slots.acquire()
    waited["slots"] += time.perf_counter() - start
    gevent.sleep(0.2); slots.release()
gevent.joinall([gevent.spawn(each) for each in [holds, waits, waits, *[limited] * 4]])
"""


def program_for(library):
    start, run = STARTS[library]
    return f"{ASYNC.format(library=library, start=start)}{run}\n"


def check(shop, python, source):
    script = shop.script(source + "print(json.dumps(waited))\n")
    recording = shop.record(python, script, options="--method contention")
    rows = {row["resource_name"]: row for row in recording.rows("resources")}
    assert rows["slots"]["resource_kind"] == "semaphore"
    for name, seconds in recording.printed.items():
        assert rows[name]["contentions"] == 2
        with by_the_clock():
            assert rows[name]["blocked_time"] / 1e9 == approx(seconds, rel=0.05)
    with by_the_clock():
        assert recording.rows("holders", resource=("lock",))[0]["function_name"] == "app.holds"
        assert recording.table("waits", task=("waits",)).totals["contentions"] == 2
        text = " ".join(each.text for each in recording.table("summary").findings)
        assert "tasks waited" in text
        assert "another task held it" in text


def test_asyncio(shop, python):
    check(shop, python, program_for("asyncio"))


@pytest.mark.parametrize("source", [program_for("trio"), GEVENT], ids=["trio", "gevent"])
def test_other_libraries(shop, source):
    check(shop, sys.executable, source)


@on_few_pythons
def test_a_wait_that_is_cancelled_is_no_deadlock_and_locks_are_not_confused(shop, python):
    source = """
        import asyncio
        async def contend(which):
            first, second = (asyncio.Lock(), None) if which else (None, asyncio.Lock())
            await (first or second).acquire()
            async def wait():
                if which: await first.acquire()
                else: await second.acquire()
            try: await asyncio.wait_for(wait(), 0.15)
            except asyncio.TimeoutError: pass
        for which in (0, 1): asyncio.run(contend(which)); __import__("gc").collect()
        """
    recording = shop.record(python, shop.script(source), options="--method contention")
    waits = [(row["resource_name"], row["outcome"]) for row in recording.rows("waits")]
    assert [each for each in waits if each[0] != "GIL"] == [
        ("second", "interrupted"),
        ("first", "interrupted"),
    ]
    assert not {"deadlock", "own_lock"} & {
        each.kind for each in recording.table("summary").findings
    }
