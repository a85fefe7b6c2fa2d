"""Slices add up to what one recording of the same spool has, though ingest forgets all it can."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx
from support import Recording, by_the_clock, table_of

from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.spool.records import ID_LIMIT
from soak.laws import broken_laws

PROGRAM = """
    import asyncio, io, json, os, signal, subprocess, sys, threading
    from wsgiref.handlers import SimpleHandler
    from pathlib import Path
    import cutaway

    def made(): return int(Path("slices").read_text()) if os.path.exists("slices") else 0
    async def slices(count):
        wanted = made() + count
        while made() < wanted: await asyncio.sleep(0.02)
    async def job(number):
        with cutaway.label(kind="odd" if number % 2 else "even"), cutaway.span("job"):
            await asyncio.sleep(0.001)
            burn(0.002)
    async def outliving(go):
        await go.wait()
        late()
    async def never(): await asyncio.sleep(1000)
    def late(): burn(0.25)
    def early(): burn(0.25)
    def staying(before):
        while made() == before: burn(0.001), time.sleep(0.01)
        burn(0.2)
    def short(): burn(0.005)

    async def main():
        go, forever = asyncio.Event(), asyncio.create_task(never())
        with cutaway.label(kind="outliving"), cutaway.span("starter"):
            last = asyncio.create_task(outliving(go))
        for turn in range(2):
            early()
            await asyncio.gather(*map(job, range(40)))
            threads = [threading.Thread(target=short) for _ in range(10)]
            [each.start() for each in threads], [each.join() for each in threads]
            subprocess.run(["true"])
            if not os.fork(): short(), os.kill(os.getpid(), signal.SIGKILL)  # Nobody waits for it.
            for number in range(1100):
                with cutaway.label(request=f"{turn}-{number}"), cutaway.span("request"): pass
            cutaway.mark("turn")
            staying(made())
        await slices(5)
        go.set()
        with cutaway.label(request="last"): early()
        await last

    threading.Thread(target=time.sleep, args=[1000], daemon=True, name="sleeper").start()
    with cutaway.span("whole"): asyncio.run(main())
    def application(environ, start_response): return start_response("200 OK", []) and []
    SimpleHandler(io.BytesIO(), io.BytesIO(), sys.stderr, {"SERVER_PROTOCOL": "HTTP/1.0"}).run(application)
    print(json.dumps(time.process_time()))
"""


def column(profile, view, key, value, **options):
    sums = Counter()
    for row in table_of(profile, view, **options).rows:
        sums[row[key]] += row[value]
    return sums


@pytest.mark.parametrize(("method", "rate"), [("cpu", 19), ("wall", 200)])
def test_slices_add_up_to_one_recording(shop, method, rate):
    shop.script(PROGRAM)
    driver = [sys.executable, Path(__file__).with_name("both_ways.py"), method, str(rate), "0.05"]
    result = shop.run(*driver, sys.executable, "app.py")
    assert result.returncode == 0, result.stderr
    whole = Recording(shop.folder / "whole.cutaway").profile
    sliced = OpenStore(Folder(shop.folder / "store")).profile(Stretch())
    assert list(broken_laws(sliced)) == []

    counts = {"job": 80, "request": 2200, "starter": 1, "whole": 1}
    if method == "wall":  # Plain cpu leaves requests alone.
        counts["app.application"] = 1
    assert column(sliced, "spans", "span_name", "count") == counts
    for label, count in (("kind=odd", 40), ("request=1-1099", 1)):
        found = column(sliced, "spans", "span_name", "count", label=(label,))
        assert found["job"] + found["request"] == count
    assert len(sliced.marks) == 2
    assert len(sliced.processes) == len(whole.processes)
    with by_the_clock():
        assert sliced.threads.kernel_cpu_time.sum() == approx(
            whole.threads.kernel_cpu_time.sum(), abs=2e7
        )

    period, time = 1e9 / rate, "running_time" if method == "wall" else "inclusive_time"
    before, after = (column(each, "functions", "function_name", time) for each in (whole, sliced))
    assert after["[stack cut]"] <= before["[stack cut]"] + period
    labelled = {
        label: column(sliced, "functions", "function_name", time, label=(label,))
        for label in ("kind=outliving", "request=last")
    }
    assert labelled["kind=outliving"]["app.late"] == after["app.late"]
    with by_the_clock():
        assert sliced.sampled_cpu_time == approx(whole.sampled_cpu_time, abs=2 * period, rel=0.02)
        assert sliced.sampled_cpu_time == approx(json.loads(result.stdout) * 1e9, rel=0.1)
        assert after["app.staying"] == approx(before["app.staying"], abs=3 * period, rel=0.1)
        assert after["app.late"] == approx(0.25e9, abs=2 * period + 3e7)
        assert after["app.early"] == approx(0.75e9, abs=3 * period + 5e7)
        assert labelled["request=last"]["app.early"] == approx(0.25e9, abs=2 * period + 3e7)
    if method == "wall":
        waited = [
            column(each, "functions", "function_name", "inclusive_time", waits="all")["app.never"]
            for each in (whole, sliced)
        ]
        slept = [
            column(
                each, "threads", "thread_name", "inclusive_time", waits="all", thread=("sleeper",)
            ).total()
            for each in (whole, sliced)
        ]
        with by_the_clock():
            assert waited[1] == approx(waited[0], rel=0.03)
            assert slept[1] == approx(slept[0], rel=0.03)

    kept = json.loads((shop.folder / "kept.json").read_text())
    least = {name: min(each[name] for each in kept[-5:]) for name in kept[-1]}
    assert (least["processes"], least["threads"]) == (1, 2)
    assert least["spans"] < 300
    assert least["contexts"] < 1500
    assert least["last_id"] < ID_LIMIT // 2
    assert least["stacks"] < max(each["stacks"] for each in kept)
