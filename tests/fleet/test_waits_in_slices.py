"""Contention and wall time in a store, against one recording of the very same records."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import UNTIL_BLOCKED_PY, Workshop, by_the_clock, table_of

from cutaway.fleet.listing import list_files
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.loading import open_profile
from cutaway.methods.contention.summing import summed_waits, whole_length
from cutaway.model.columnar import NONE
from cutaway.model.profile import Waits

PASS_SLICES = """
import os, pathlib, time
def slices():
    path = pathlib.Path("slices")
    return int(path.exists() and path.read_text() or 0)
def outlast(count, seconds=0):
    time.sleep(seconds)
    first = 0
    while not (first := first or slices()) or slices() < first + count: time.sleep(0.01)
"""
LOCKS = """
import queue, cutaway
hot, slow, parked, left, right, a, b = (threading.Lock() for _ in range(7))
jobs, requests, is_over = queue.Queue(), queue.SimpleQueue(), False
class Session:
    def __init__(self): self.lock = threading.Lock()
def start(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, name=target.__name__, daemon=True)
    thread.start()
    return thread
def serve(tenant):
    while not is_over:
        with cutaway.span("serve"), cutaway.label(tenant=tenant), hot: time.sleep(0.001)
def open_sessions():
    while not is_over:
        session = Session()
        with session.lock: requests.put(session); time.sleep(0.002)
def use_sessions():
    while True:
        session = requests.get()
        with session.lock: pass
def wait_long():
    with slow: pass
def park(): parked.acquire(); parked.acquire()
def idle(): jobs.get()
def cross(own, other, both):
    own.acquire(); both.wait(); other.acquire()
def forth(both):
    with a:
        both.wait()
        with b: pass
def back(both):
    with b:
        both.wait()
        with a: pass
def blocked(*threads):
    for thread in threads: until_blocked(thread)
    return threads

busy = [start(serve, "x"), start(serve, "y"), start(open_sessions)]
start(use_sessions), start(idle), start(park)
with slow:
    both = threading.Barrier(2)
    waiting = blocked(start(wait_long), start(cross, left, right, both), start(cross, right, left, both))
    both = threading.Barrier(2)
    blocked(start(forth, both), start(back, both))
    outlast(2, seconds=1.1)
left.release(), right.release()  # So that cycle was no deadlock.
is_over = True
for thread in *busy, *waiting: thread.join()
outlast(2)
os._exit(0)
"""
LOOP = """
import asyncio, cutaway
def freeze(): outlast(2)
def hiccup(): time.sleep(0.15)
async def linger():
    await asyncio.sleep(0.04)
    await asyncio.sleep(0.2)
async def handle():
    with cutaway.span("handle"):
        tasks.append(asyncio.create_task(linger()))
        await asyncio.sleep(0.02)
async def main():
    for _ in range(10): await handle()
    hiccup()
    await asyncio.gather(*tasks, asyncio.sleep(0.05))
    freeze()
tasks = []
asyncio.run(main())
"""


def both_ways(folder, method, *source):
    with closing(Workshop(folder)) as shop:
        program = shop.write("app.py", PASS_SLICES, *source)
        driver = Path(__file__).with_name("both_ways.py")
        rate = "200" if method == "wall" else "19"
        result = shop.run(sys.executable, driver, method, rate, "0.05", sys.executable, program)
    assert result.returncode == 0, result.stderr
    return open_profile(folder / "whole.cutaway"), OpenStore(Folder(folder / "store"))


@pytest.fixture(scope="module")
def locks(tmp_path_factory):
    whole, store = both_ways(
        tmp_path_factory.mktemp("locks"), "contention", UNTIL_BLOCKED_PY, LOCKS
    )
    return whole, store.profile(Stretch()), store


def sums(profile, view, key, column, **options):
    found = Counter()
    for row in table_of(profile, view, **options).rows:
        found[tuple(row[name] for name in key.split())] += row[column] or 0
    return +found


def findings(profile, kind):
    return [each for each in table_of(profile, "summary").findings if each.kind == kind]


def test_waits_add_up_as_in_one_recording(locks):
    whole, summed, _ = locks
    assert summed.store.size("waits") < whole.store.size("waits")
    named = {"resource": ("hot", "slow", "Session.lock", "a", "b", "jobs", "GIL")}
    for view, key, scope, options in (
        ("resources", "resource_name", "", named),
        ("threads", "thread_id", "inclusive_", {"waits": "all"}),
        ("lines", "location", "inclusive_", named | {"frames": "mine"}),
        ("spans", "span_name", "inclusive_", {}),
        ("labels", "label_value", "inclusive_", {"label": ("tenant=x",)}),
    ):
        for column in (f"{scope}blocked_time", f"{scope}contentions"):
            ours, theirs = (sums(each, view, key, column, **options) for each in (summed, whole))
            ours.pop((summed.run.host,), None)
            assert ours.keys() == theirs.keys() != set()
            with by_the_clock():  # A thread may write of a wait later than its slice is read.
                assert ours == pytest.approx(theirs, rel=1e-3), (view, column)
    ours, theirs = (
        sums(
            each,
            "holders",
            "resource_name thread_names location",
            "caused_blocked_time",
            resource=("hot", "Session.lock"),
        )
        for each in (summed, whole)
    )
    with by_the_clock():
        assert ours == pytest.approx(theirs, rel=1e-3)
    ranked = table_of(summed, "resources").column("resource_name").tolist()
    assert ranked.count("Session.lock") == 1
    assert not {"jobs", "parked", "requests"} & set(ranked)


def test_a_wait_that_outlasts_slices_is_one_wait(locks):
    whole, summed, _ = locks
    (ours,), (theirs,) = (table_of(p, "waits", resource=("slow",)).rows for p in (summed, whole))
    for name in ("outcome", "location", "holder_thread_name", "holder_location"):
        assert ours[name] == theirs[name]
    with by_the_clock():  # Its end may be written later than its slice is read.
        assert ours["duration"] == theirs["duration"]
    for name in ("slow", "hot"):
        ours, theirs = (table_of(p, "resources", resource=(name,)).rows for p in (summed, whole))
        with by_the_clock():
            assert ours[0]["longest_wait"] == theirs[0]["longest_wait"]
    listed = table_of(summed, "waits", resource=("hot",))
    with by_the_clock():
        assert listed.column("duration").max() <= theirs[0]["longest_wait"] * 1.5
    assert "keeps only each slice's longest waits" in " ".join(listed.warnings)


def test_a_deadlock_shows_while_it_lasts_and_no_other_is_invented(locks):
    whole, summed, store = locks
    (theirs,), (ours,) = findings(whole, "deadlock"), findings(summed, "deadlock")
    assert not [each for each in findings(summed, "lock") if each.text.startswith(("`a`", "`b`"))]
    hanging = sorted(list_files(store.place, Stretch()).names)[-2]
    (alone,) = findings(store.profile(Stretch(hanging.begin, hanging.end)), "deadlock")
    with by_the_clock():
        assert ours.figures["duration"] == pytest.approx(theirs.figures["duration"], rel=0.01)
        assert alone.figures["duration"] > hanging.end - hanging.begin
    for each in (ours, alone):
        assert f"on {summed.run.host}" in each.text
        assert "which `back` holds" in each.text
        assert "which `forth` holds" in each.text


def test_summing_keeps_totals_and_the_longest_waits():
    chance, count = np.random.default_rng(1), 20_000
    thread, resource, stack = chance.integers(0, 5, (3, count))
    time = chance.integers(1, 10**7, count)
    waits = Waits.of(
        thread=thread,
        context=thread,
        resource=resource,
        stack=stack,
        blocked_time=time,
        contentions=np.ones(count),
        outcome=np.zeros(count),
    )
    summed = waits
    for _ in range(2):
        summed = summed_waits(summed, np.arange(5) < 3, np.zeros(len(summed), bool))
        assert len(summed) <= 5**3 + 45
        for key, value in (
            (key, value) for key in ("thread", "resource", "stack") for value in range(5)
        ):
            ours, theirs = (each.take(getattr(each, key) == value) for each in (summed, waits))
            assert ours.blocked_time.sum() == theirs.blocked_time.sum()
            assert ours.contentions.sum() == len(theirs)
            assert whole_length(ours).max() == theirs.blocked_time.max()
        single = summed.blocked_time[(summed.outcome != NONE) & (summed.resource < 3)]
        assert sorted(single)[-25:] == sorted(time[resource < 3])[-25:]


def test_stalls_and_spans_are_explained_as_in_one_recording(tmp_path):
    whole, store = both_ways(tmp_path, "wall", LOOP)
    summed = store.profile(Stretch())
    ours, theirs = (
        next((each for each in findings(profile, "stall") if "in app.outlast" in each.text), None)
        for profile in (summed, whole)
    )
    (span,) = findings(summed, "span")
    assert sums(summed, "tasks", "task_name", "count") == sums(whole, "tasks", "task_name", "count")
    with by_the_clock():
        assert None not in (ours, theirs)
        assert ours.figures["duration"] == theirs.figures["duration"]
        middle = summed.store.origin + ours.figures["begin_time"] + ours.figures["duration"] // 2
        frozen = min(each for each in list_files(store.place, Stretch()).names if each.end > middle)
        alone = findings(store.profile(Stretch(frozen.begin, frozen.end)), "stall")
        assert "in app.outlast" in str(alone)
        assert "asleep in app.hiccup" in str(findings(summed, "stall"))
        assert "awaiting `asyncio.sleep(0.04)`" in span.text
