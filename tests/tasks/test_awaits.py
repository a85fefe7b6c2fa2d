"""Awaits under wall and calls, against each program's own clock."""

import sys
from collections import Counter

import pytest
from pytest import approx
from support import by_the_clock, on_few_pythons

CLOCKS = """
import asyncio, collections, json, sys
took = collections.Counter()
class timed:
    def __init__(self, name): self.name = name
    def __enter__(self): self.start = time.perf_counter()
    def __exit__(self, *_): took[self.name] += time.perf_counter() - self.start
"""
WAYS = """
async def gathered():
    with timed("gathered"): await asyncio.sleep(0.1)
async def gathers():
    await asyncio.gather(gathered(), gathered(), gathered())
async def grouped():
    with timed("grouped"): await asyncio.sleep(0.1)
async def groups():
    if sys.version_info < (3, 11): return await asyncio.wait([asyncio.create_task(grouped()) for _ in "ab"])
    async with asyncio.TaskGroup() as group:
        for _ in "ab": group.create_task(grouped())
async def timed_out():
    with timed("timed_out"): await asyncio.sleep(9)
async def times_out():
    try: await asyncio.wait_for(timed_out(), 0.1)
    except asyncio.TimeoutError: pass
async def cancelled():
    with timed("cancelled"): await asyncio.sleep(9)
async def rows():
    for row in range(2):
        with timed("rows"): await asyncio.sleep(0.05)
        yield row
async def iterates():
    async for _ in rows(): pass
async def eager():
    with timed("eager"): await asyncio.sleep(0.05); await asyncio.sleep(0.05)
async def starts_eagerly():
    loop = asyncio.get_running_loop()
    await (asyncio.eager_task_factory(loop, eager()) if sys.version_info >= (3, 12) else loop.create_task(eager()))
async def main():
    task = asyncio.create_task(cancelled())
    asyncio.get_running_loop().call_later(0.1, task.cancel)
    with timed("main"):
        await gathers(); await groups(); await times_out(); await iterates(); await starts_eagerly()
"""
LEAVES = ("gathered", "grouped", "timed_out", "cancelled", "rows", "eager")
PRINT = "print(json.dumps(took))\n"


def record(shop, python, method, source, start="asyncio.run(main())\n"):
    return shop.record(
        python, shop.script(CLOCKS + source + start + PRINT), options=f"--method {method}"
    )


def paths(recording, measure="await_time", **options):
    """Of the program's own functions."""
    own = {
        name
        for name, row in functions(recording, **options).items()
        if row["function_role"] == "user"
    }
    found = Counter()
    for stack, amount in recording.stacks(measure, **options).items():
        path = tuple(name for name in stack if name in own and name != "<module>")
        found[path] += amount
    return found


def functions(recording, **options):
    """By their last names, which the program's own share with some of asyncio's."""
    rows = reversed(recording.rows("functions", **options))
    own_last = sorted(rows, key=lambda row: row["function_role"] == "user")
    return {row["function_name"].rpartition(".")[2]: row for row in own_last}


def check_awaits(recording):
    took, rows = recording.printed, functions(recording)
    for name in LEAVES:
        with by_the_clock():
            assert name in rows
            assert rows[name]["await_time"] / 1e9 == approx(took[name], rel=0.05)
    long_paths = {path for path, time in paths(recording).items() if time > 60e6}
    with by_the_clock():
        assert long_paths == {
            ("main", "gathers", "gathered"),
            ("main", "groups", "grouped"),
            ("main", "times_out", "timed_out"),
            ("main", "iterates", "rows"),
            ("main", "starts_eagerly", "eager"),
            ("cancelled",),
        }
    with by_the_clock():  # A parent is not counted beside its children.
        assert rows["gathers"]["await_time"] / 1e9 == approx(took["gathered"], rel=0.05)


def test_awaits_of_every_kind(shop, python):
    recording = record(shop, python, "wall", WAYS)
    check_awaits(recording)
    counts = {row["task_name"]: row["count"] for row in recording.rows("tasks")}
    assert [counts[f"app.{name}"] for name in ("main", "gathered", "grouped", "eager")] == [
        1,
        3,
        2,
        1,
    ]
    assert {path[-1] for path in paths(recording, task=("gathered",))} == {"gathered"}


def test_awaits_under_uvloop(shop):
    check_awaits(record(shop, sys.executable, "wall", WAYS, "import uvloop; uvloop.run(main())\n"))


@on_few_pythons
def test_latencies_of_every_kind(shop, python):
    recording = record(shop, python, "calls", WAYS)
    took, rows = recording.printed, functions(recording)
    for name in (*LEAVES, "main"):
        row = rows[name]
        assert row["min_latency"] <= row["avg_latency"] <= row["max_latency"]
        with by_the_clock():
            assert row["avg_latency"] * row["calls"] / 1e9 == approx(took[name], rel=0.05)
            assert row["inclusive_suspended_time"] / 1e9 == approx(took[name], rel=0.05)
            assert row["inclusive_elapsed_time"] < 20e6
    assert not any(
        "starts_eagerly" in path and "eager" in path for path in paths(recording, "elapsed_time")
    )


def test_latencies_of_many_tasks_at_once(shop):
    source = """
async def inner(): await asyncio.sleep(0.01)
async def job(): await inner()
async def main(): await asyncio.gather(*(job() for _ in range(20_000)))
"""
    row = record(shop, sys.executable, "calls --include app", source).function("job")
    assert (row["calls"], row["ended_calls"]) == (20_000, 20_000)
    assert row["min_latency"] > 9e6


def test_a_task_that_is_dropped_or_killed_waits_only_until_then(shop):
    source = """
import gc, os
async def dropped(): await asyncio.get_running_loop().create_future()
async def stuck(): await asyncio.sleep(99)
async def main():
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    kept = asyncio.create_task(stuck())
    with timed("stuck"):
        with timed("dropped"):
            asyncio.create_task(dropped()); await asyncio.sleep(0.1); gc.collect(0); gc.collect()
        await asyncio.sleep(0.3)
    print(json.dumps(took), flush=True); os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    recording = shop.record(shop.script(CLOCKS + source), options="--method wall", status=-9)
    for name, seconds in recording.printed.items():
        with by_the_clock():
            assert recording.function(name)["await_time"] / 1e9 == approx(seconds, abs=0.04)


def test_tasks_that_await_each_other_still_count(shop):
    source = """
async def one(): await tasks[1]
async def other(): await tasks[0]
async def main():
    tasks.extend(map(asyncio.create_task, (one(), other())))
    await asyncio.sleep(0.2)
    import os; print("{}", flush=True); os._exit(0)
tasks = []
"""
    with by_the_clock():
        assert record(shop, sys.executable, "wall", source).function("other")["await_time"] > 150e6


TRIO = """
import trio
async def child():
    with timed("child"): await trio.sleep(0.1)
def blocks():
    with timed("blocks"): time.sleep(0.1)
async def stalls(): time.sleep(0.15)
async def main():
    async with trio.open_nursery() as nursery:
        for _ in "ab": nursery.start_soon(child)
    await trio.to_thread.run_sync(blocks)
    await stalls()
"""


def test_trio(shop):
    recording = record(shop, sys.executable, "wall", TRIO, "trio.run(main)\n")
    took, times = recording.printed, paths(recording, "time")
    with by_the_clock():
        assert times["main", "child"] / 1e9 == approx(took["child"], rel=0.05)
        assert times["main", "blocks"] / 1e9 == approx(took["blocks"], rel=0.05)
        assert times[("main",)] < 30e6
        assert "app.stalls" in recording.table("summary").findings[0].text


@pytest.mark.parametrize(
    "start",
    [
        "import uvloop; uvloop.run(main())\n",
        "import gevent; gevent.joinall([gevent.spawn(blocker), gevent.spawn(gevent.sleep, 0.01)])\n",
    ],
    ids=["uvloop", "gevent"],
)
def test_a_stall_is_found(shop, start):
    source = (
        "def blocker(): time.sleep(0.2)\nasync def main(): await asyncio.sleep(0.01); blocker()\n"
    )
    findings = record(shop, sys.executable, "wall", source, start).table("summary").findings
    stalls = [each for each in findings if each.kind == "stall"]
    with by_the_clock():  # Its line is found by polls, and a stall of the machine may be longer.
        assert stalls
        assert "app.blocker" in stalls[0].text
        assert stalls[0].figures["duration"] == approx(200e6, rel=0.1)


GREENLETS = """
from gevent import monkey; monkey.patch_all()
import gevent
def query():
    with timed("query"): time.sleep(0.05)
def first():
    for _ in range(4): burn(0.005); query()
def second():
    for _ in range(4): burn(0.005); gevent.sleep(0)
def spawner(): gevent.spawn(second).join()
def main(): gevent.joinall([gevent.spawn(first), gevent.spawn(spawner)])
"""


@pytest.mark.parametrize(
    ("method", "measure", "waiting"),
    [("wall", "time", "await_time"), ("calls", "elapsed_time", "inclusive_suspended_time")],
)
def test_no_path_mixes_two_greenlets(shop, method, measure, waiting):
    recording = record(shop, sys.executable, method, GREENLETS, "main()\n")
    owners = {"main", "first", "second", "spawner"}
    assert all(len(owners & set(path)) <= 1 for path in paths(recording, measure))
    with by_the_clock():
        assert recording.function("query")[waiting] / 1e9 == approx(
            recording.printed["query"], rel=0.05
        )
    counts = {row["task_name"]: row["count"] for row in recording.rows("tasks")}
    assert counts == {"app.first": 1, "app.second": 1, "app.spawner": 1}


def test_suspended_tasks_are_sampled_from_outside(shop, python):
    source = """
import select
async def child(): await asyncio.sleep(99)
async def parent(): await asyncio.gather(child(), child())
async def unaccelerated(): await asyncio.sleep(99)
async def main():
    tasks = asyncio.create_task(parent()), asyncio.tasks._PyTask(unaccelerated())
    await asyncio.sleep(0.01)
    print(flush=True)
    while not select.select([0], [], [], 0)[0]: await asyncio.sleep(0.01)
    await asyncio.sleep(0.4)
asyncio.run(main())
"""
    with shop.running(python, shop.script(CLOCKS + source)) as program:
        recording = shop.attach(program, "--method wall")
    times = paths(recording)
    with by_the_clock():
        assert times["parent", "child"] == approx(2 * times[("main",)], rel=0.1)
        assert times[("main",)] > 350e6
        assert times[("unaccelerated",)] == approx(times[("main",)], rel=0.1)
        assert times[("parent",)] < 20e6
        assert {"app.main", "app.child"} <= {row["task_name"] for row in recording.rows("tasks")}
