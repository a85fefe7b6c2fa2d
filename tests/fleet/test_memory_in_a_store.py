"""Sampled memory in slices: what any stretch allocated, what was live at its end, and what grew."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from cutting import put
from known_slices import MINUTE, START, piece
from otlp_receiver import Message
from support import CUTAWAY, by_the_clock, table_of

from cutaway.always_on.pushing import encoded
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.fleet.summing import summed
from cutaway.methods.memory.slices.residents import fullest_moment
from cutaway.methods.memory.slices.thinning import thinned
from cutaway.model.columnar import sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.profile import PAGES_TYPE, Allocations, Contexts, Processes, Threads, Types
from cutaway.query.filters import Filters
from cutaway.spool.header import ResidentReading
from cutaway.store.memory import MemoryStore
from cutaway.web.store_answers import StoreAnswers

MB, GRAIN = 1_000_000, 512 << 10
# Two samples may fall on the small objects beside large blocks, and some Pythons add headers.
STRAY_BYTES = 2 * GRAIN + 20_000
# Blocks of twice the sampling size are counted exactly, so `kept` has a known answer.
SERVICE = """
import glob, os, threading, time

def load_table():
    return [bytearray(3_000_000) for _ in range(4)]
def leave_block():
    kept.append(bytearray(2_000_000))
def warm_up():
    return [bytes(10_000) for _ in range(1500)]
def serve():
    bytearray(1_500_000)
def leak():
    kept.append(bytes(100_000))
def await_slices(count):
    count += len(glob.glob("store/*/*/*.parquet"))
    while len(glob.glob("store/*/*/*.parquet")) < count:
        time.sleep(0.05)

kept, table = [], load_table()
for thread in [threading.Thread(target=leave_block) for _ in range(70)]:
    thread.start()
    thread.join()
await_slices(1)
for _ in range(4):
    if not (worker := os.fork()):
        cache = warm_up()
        for _ in range(100):
            serve(), leak(), time.sleep(0.004)
        os._exit(0)
    os.waitpid(worker, 0)
await_slices(2)
if not (worker := os.fork()):
    os._exit(0)
os.waitpid(worker, 0)
"""


def by_function(profile, column, **filters):
    rows = table_of(profile, "lifetime", **filters).rows
    sums = Counter()
    for row in rows:
        if row["function_name"].startswith("app."):
            sums[row["function_name"].split(".")[1]] += row[column]
    return sums


def findings_of(profile, kind):
    return [each for each in table_of(profile, "summary").findings if each.kind == kind]


def test_a_service_whose_workers_restart(shop):
    shop.script(SERVICE)
    options = ["--store", "store", "--slice", "0.3", "--method", "memory"]
    assert shop.cutaway("record", *options, sys.executable, "app.py").returncode == 0
    store = OpenStore(Folder(shop.folder / "store"))
    whole = store.profile(Stretch())
    assert whole.run.sample_bytes == GRAIN
    allocated, live = (by_function(whole, name) for name in ("bytes", "live_bytes_at_end"))
    exact = {"load_table": 4 * 3_000_001, "leave_block": 70 * 2_000_001}
    for name, size in (exact | {"serve": 400 * 1_500_001}).items():
        assert size <= allocated[name] <= size + STRAY_BYTES
    assert allocated["leak"] == pytest.approx(40 * MB, rel=0.5)
    assert (live["leak"], live["warm_up"], live["serve"]) == (0, 0, 0)  # Those workers are gone.

    with by_the_clock():
        grows = table_of(whole, "summary").findings[0]
        assert "kept.append(bytes(100_000))" in grows.text
        assert "in 4 processes" in grows.text
        assert grows.figures.get("steady_growth") == pytest.approx(allocated["leak"], rel=0.3)
        resident = max(row["resident_bytes"] or 0 for row in table_of(whole, "footprint").rows)
        assert 152 * MB < resident < 230 * MB

    # The last slice alone knows of blocks from the first, whose threads ended long ago.
    files = sorted((shop.folder / "store").glob("*/*/*.parquet"), key=lambda path: path.name)
    for path in files[:-1]:
        path.unlink()
    last = store.profile(Stretch())
    assert len(last.threads) < 10
    assert all(size <= live[name] <= size + STRAY_BYTES for name, size in exact.items())
    assert +by_function(last, "live_bytes_at_end") == +live
    assert by_function(last, "bytes")["load_table"] == 0


MANY_STACKS = """
import glob, time

def left(path, depth):
    return (left, right)[path & 1](path >> 1, depth - 1) if depth else bytes(3000)
def right(path, depth):
    return (left, right)[path & 1](path >> 1, depth - 1) if depth else bytes(3000)
def keep():
    return bytes(50_000)
def drop():
    return bytes(60_000)

kept, dropped = [keep() for _ in range(10)], [drop() for _ in range(2000)]
for path in range(PATHS):
    left(path, 16)
del dropped
count = len(glob.glob("store/*/*/*.parquet"))
while len(glob.glob("store/*/*/*.parquet")) < count + 3:
    time.sleep(0.05)
bytes(70_000)
"""


@pytest.mark.parametrize("spool_bytes", ["", "600000"])
def test_no_free_is_lost_when_sites_are_used_again_or_the_spool_is_full(shop, spool_bytes):
    shop.script(MANY_STACKS.replace("PATHS", "3000" if spool_bytes else "40_000"))
    options = ["--store", "store", "--slice", "0.3", "--method", "memory", "--sample-bytes", "1500"]
    environment = os.environ | {"CUTAWAY_SPOOL_BYTES": spool_bytes}
    assert (
        shop.cutaway("record", *options, sys.executable, "app.py", env=environment).returncode == 0
    )
    profile = OpenStore(Folder(shop.folder / "store")).profile(Stretch())
    live = by_function(profile, "live_bytes_at_end")
    assert max(live[name] for name in ("left", "right", "drop")) < 10_000
    assert bool(profile.run.lost_records) == bool(spool_bytes)
    if not spool_bytes:
        of_paths = by_function(profile, "bytes", type=("bytes",))
        assert live["keep"] == 10 * 50_033
        assert of_paths["left"] + of_paths["right"] == pytest.approx(40_000 * 3033, rel=0.2)
        assert profile.run.thinned_bytes


def test_an_attach_ends_with_what_was_live(shop):
    shop.script(
        """
        import glob, sys, time
        old = bytes(5_000_000)
        def keep():
            return bytes(3_000_000)
        print(flush=True)
        while not glob.glob("store/*/*/*.parquet"):
            time.sleep(0.05)
        kept = keep()
        print(flush=True)
        sys.stdin.read()
        """
    )
    with shop.running(sys.executable, "app.py") as program:
        options = f"--store store --slice 0.3 --method memory --pid {program.pid}".split()
        recorder = shop.spawn(*CUTAWAY, "record", *options, stderr=subprocess.PIPE)
        assert recorder.stderr.readline().startswith("Recording")
        program.stdout.readline()
        recorder.terminate()
        recorder.communicate()
    profile = OpenStore(Folder(shop.folder / "store")).profile(Stretch())
    assert by_function(profile, "live_bytes_at_end")["keep"] == 3_000_033
    assert any("older than the attach" in each for each in profile.run.warnings)


def slices_of(levels, first_minute=0, life=None, **whose):
    """`levels` has what `app.parse` had live at each half minute. A worker lives `life` minutes."""
    pieces, life = [], life or len(levels)
    for number in range(len(levels) // 2):
        minute, age = first_minute + number, number % life
        before = levels[2 * number - 1] if age else 0
        middle, end = levels[2 * number : 2 * number + 2]
        one = piece(minute, **whose)
        rows = Allocations.of(
            thread=[0, 0],
            context=[0, 0],
            stack=[1, 0],
            type=[0, 1],
            allocations=[10_000, 0],
            bytes=[1000 * MB, 0],
            live_bytes_at_end=[end, 0],
            early_rise=[middle - before, 0],
            late_rise=[end - middle, 0],
            resident_bytes=[0, end + 10 * MB],
        )
        times = {"begin_time": [(minute - age) * MINUTE], "end_time": [one.end]}
        profile = replace(
            one.profile,
            run=replace(one.profile.run, methods=["memory"], sample_bytes=GRAIN),
            processes=Processes.of(pid=[7], name=["app"], **times),
            threads=Threads.of(process=[0], tid=[7], name=["main"], **times),
            contexts=Contexts.plain(1),
            types=Types.of(name=["dict", PAGES_TYPE]),
            store=MemoryStore({"allocations": rows}),
        )
        pieces.append(replace(one, profile=profile))
    return pieces


def test_a_fleet_has_live_only_what_was_live_at_once(tmp_path):
    place = Folder(tmp_path)
    for number, (host, first, minutes, size) in enumerate(
        [
            ("on", 0, 6, 1),
            ("behind", 0, 5, 2),
            ("gone", 0, 2, 4),
            ("again", 0, 5, 8),
            ("again", 5, 1, 16),
        ]
    ):
        put(place, slices_of([size * MB] * 2 * minutes, first, life=2, host=host), f"{number:012}")
    store = OpenStore(place)
    profile = store.profile(Stretch())
    totals = table_of(profile, "functions").totals
    assert (totals["live_bytes_at_end"], totals["bytes"]) == (19 * MB, 19_000 * MB)
    assert "live_bytes_at_peak" not in totals
    footprint = table_of(profile, "footprint", limit=6).rows
    assert [row["live_bytes"] // MB for row in footprint] == [15, 15, 11, 11, 11, 17]
    assert [row["resident_bytes"] // MB for row in footprint] == [55, 55, 41, 41, 41, 37]
    assert table_of(profile, "history").facts["history"][0]["live_bytes"][::5] == [
        row["live_bytes"] for row in footprint
    ]
    early = store.profile(Stretch(START, START + 2 * MINUTE))
    assert by_function(early, "live_bytes_at_end") == {"parse": 15 * MB}
    assert by_function(profile, "live_bytes_at_end", end=120) == {"parse": 15 * MB}
    assert by_function(profile, "live_bytes_at_end", label=("host=behind",)) == {"parse": 2 * MB}
    with pytest.raises(CutawayError, match="a store has no retainers"):
        table_of(profile, "retainers")


def test_a_pushed_slice_has_what_was_live_at_its_end():
    _, second = slices_of([MB, 2 * MB, 3 * MB, 5 * MB], 0, life=2)
    samples = Message(encoded(summed(second))).samples
    assert sum(each.value for each in samples if each.type == "inuse_space") == 5 * MB


def test_the_chart_has_levels_and_a_gap_where_memory_was_not_recorded(tmp_path):
    put(place := Folder(tmp_path), [piece(0)], "0" * 12)
    put(place, slices_of([0, 4 * MB, 0, 8 * MB], 1), "1" * 12)
    answers = StoreAnswers(OpenStore(place), Filters(), ())
    shown = answers.answer("about", {})["store"]["start"]["stretch"]
    for amount, expected in [("", [4 * MB, 8 * MB]), ("resident_bytes", [14 * MB, 18 * MB])]:
        asked = {"shown": shown, "by": "host", "method": "memory", "amount": amount}
        (series,) = answers.answer("chart", asked)["series"]
        assert series["rates"] == [level for level in (None, *expected) for _ in range(60)]


def test_growth_is_told_from_what_only_looks_like_it(tmp_path):
    random, half = np.random.default_rng(5), np.arange(12)
    cases = {
        # No worker has enough samples to prove it alone.
        "leak": (random.poisson(2, (6, 2)).cumsum(axis=1).ravel() * GRAIN, 1),
        "warm-up": (np.full(12, 50 * MB), 1),
        "jumps": (np.array([9, 9, 9, 9, 0, 0, 9, 9, 0, 0, 0, 9]) * MB, 2),
        "swings": ((half + 20 * (half % 2)) * MB, None),
    }
    for name, (levels, life) in cases.items():
        pieces = slices_of(levels.tolist(), life=life)
        put(place := Folder(tmp_path / name), pieces[:2] + pieces[3:] if name == "leak" else pieces)
        found = findings_of(OpenStore(place).profile(Stretch()), "growth")
        assert bool(found) == (name == "leak"), name


def test_resident_bytes_are_of_one_moment():
    readings = np.zeros(6, np.dtype(ResidentReading))
    readings["timestamp"], readings["pid"] = [5, 5, 15, 15, 18, 18], [1, 2, 1, 2, 1, 3]
    readings["resident_bytes"] = [99, 99, 10, 50, 11, 40]
    processes = Processes.of(pid=[1, 2, 3], begin_time=[0, 0, 17], end_time=[30, 16, 30])
    cases = {range(10, 20): {0: 10, 1: 50}, range(17, 18): {}, range(20, 30): {0: 11, 2: 40}}
    for edges, expected in cases.items():
        process, found = fullest_moment(readings, 0, processes, edges)
        assert (
            dict(zip(process.tolist(), found["resident_bytes"].tolist(), strict=True)) == expected
        )


def test_thinning_keeps_totals_and_has_no_bias():
    random, count = np.random.default_rng(3), 3000
    profile = slices_of([0, 0])[0].profile
    rows = Allocations.of(
        context=random.integers(0, 3, count),
        stack=random.integers(0, 3, count),
        type=np.arange(count),
        bytes=random.zipf(1.8, count).clip(max=10**4) * GRAIN,
        allocations=random.integers(0, 1000, count),
        live_bytes_at_end=random.integers(0, 3, count) * GRAIN,
        live_allocations_at_end=np.zeros(count),
        **dict.fromkeys(("early_rise", "resident_growth", "resident_bytes"), np.zeros(count)),
        late_rise=np.arange(count) < 5,
    )
    drawn = [thinned(profile, rows, seed) for seed in range(100)]
    for kept, step in drawn:
        assert len(kept) < 300
        assert kept.type[kept.late_rise > 0].tolist() == [0, 1, 2, 3, 4]

        def errors(name, by, kept=kept):
            sums = (sum_by(by(each), getattr(each, name), 9) for each in (kept, rows))
            return np.abs(np.subtract(*sums))

        for name in ("bytes", "allocations"):
            assert not errors(name, lambda each: each.context).any()
        assert not errors("live_bytes_at_end", lambda each: each.context * 3 + each.stack).any()
        assert errors("bytes", lambda each: each.context * 3 + each.stack).max() < 1.5 * step
    of_odd = np.mean([kept.bytes[kept.type % 2 == 1].sum() for kept, _ in drawn])
    assert of_odd == pytest.approx(rows.bytes[1::2].sum(), rel=0.02)
