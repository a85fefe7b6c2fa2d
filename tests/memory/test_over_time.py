"""Live bytes over time by line, and what a stretch of time kept."""

import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from support import Recording, Workshop, by_the_clock

from cutaway.methods.memory.curves import CURVE_KEYS, CURVE_SUMS, in_points, levels
from cutaway.model.profile import Allocations
from cutaway.model.scan import Scan
from cutaway.store.memory import MemoryStore

OLD = Path(__file__).parents[1] / "recordings/v2-wall-contention-memory.cutaway"
BLOCK = 10_000
SERVICE = f"""
    import time; start = time.monotonic()
    import collections, cutaway
    length = {BLOCK} - len(b"") - b"".__sizeof__()
    def warm():
        return b"w" * length
    def leak():
        return b"l" * length
    def cached():
        return b"c" * length
    def passing():
        return b"p" * length
    def late():
        return b"a" * length
    def mark(name):
        time.sleep(0.002), cutaway.mark(name), time.sleep(0.002)
    def serve(count):
        for number in range(count):
            leaked.append(leak()), cache.append(cached()), passing()
            if number % 20 == 0: time.sleep(0.002)
    leaked, cache = [], collections.deque(maxlen=300)
    table = [warm() for _ in range(2000)]
    serve(400)
    mark("warm")
    serve(1000)
    del table[500:]
    mark("served")
    time.sleep(0.05), leaked.clear()
    kept = [late() for _ in range(100)]
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("service"))
    yield shop.record(sys.executable, shop.script(SERVICE), options="--method memory")
    shop.close()


def blocks_kept(recording, **options):
    rows = recording.rows("lifetime", **options)
    for row in rows:
        assert 0 <= row["live_bytes_at_end"] <= row["bytes"]
        assert 0 <= row["live_allocations_at_end"] <= row["allocations"]
        assert "live_bytes_at_peak" not in row
        assert "avg_lifetime" not in row
    return {
        row["function_name"].removeprefix("app."): (
            row["live_bytes_at_end"] / BLOCK,
            row["live_allocations_at_end"],
        )
        for row in rows
        if row["bytes"] >= 100 * BLOCK and (row["source_text"] or "").startswith('return b"')
    }


def test_a_stretch_keeps_its_leak_and_its_whole_cache_but_not_the_warm_up(service):
    kept = blocks_kept(service, start_mark="warm", end_mark="served")
    assert kept == {"leak": (1000, 1000), "cached": (300, 300), "passing": (0, 0)}
    assert blocks_kept(service, end_mark="warm")["warm"] == (2000, 2000)
    assert blocks_kept(service, end_mark="served")["warm"] == (500, 500)
    to_the_end = blocks_kept(service, start_mark="warm", split="thread")
    assert (to_the_end["leak"], to_the_end["late"]) == ((0, 0), (100, 100))
    assert service.rows("lifetime", start=1000) == []


def test_any_edges_give_possible_amounts(service):
    random = np.random.default_rng(5)
    first, last = service.profile.marks.timestamp / 1e9
    for start, end in np.sort(random.uniform(first, last, (10, 2))).tolist():
        rows = {row["function_name"]: row for row in service.rows("lifetime", start=start, end=end)}
        blocks_kept(service, start=start, end=end)
        if leak := rows.get("app.leak"):
            assert leak["live_bytes_at_end"] == approx(leak["bytes"], abs=100)


def test_the_summary_of_a_stretch_says_what_it_kept(service):
    findings = service.table("summary", start_mark="warm", end_mark="served").findings
    leak, cache = (each for each in findings if each.kind == "keeps")
    assert 'b"l"' in leak.text
    assert "10.0 MB in 1,000 blocks" in leak.text
    assert cache.figures == {"live_bytes_at_end": 300 * BLOCK, "live_allocations_at_end": 300}
    (whole,) = (each for each in findings if each.kind == "kept")
    assert whole.figures["live_bytes_at_end"] == approx(1300 * BLOCK, rel=0.02)


def test_an_older_recording_refuses_a_stretch_in_lifetime_only(shop):
    assert "record again" in shop.refusal("report", OLD, "--view", "lifetime", "--from", "0.01")
    assert Recording(OLD).table("summary", method="memory", start=0.01).totals["bytes"] > 0
    assert Recording(OLD).rows("history", start=0.01)


def test_history_follows_each_line(service):
    table = service.table("history", focus=(r"app\.(warm|leak|cached|late)$",))
    highest = {row["function_name"]: row["live_bytes"] / BLOCK for row in table.rows}
    truth = {"app.warm": 2000, "app.leak": 1400, "app.cached": 300, "app.late": 100}
    with by_the_clock():  # Each change is spread evenly over its time.
        assert highest == approx(truth, rel=0.1)
    assert list(highest) == list(truth)
    assert [each["live_bytes"][-1] / BLOCK for each in table.facts["history"]] == [500, 0, 300, 100]
    first, others = service.rows("history", limit=2, start_mark="served")
    assert (first["function_name"], others["location"]) == ("app.leak", "[other lines]")


def test_history_has_a_brief_peak_and_drops_a_process_that_has_ended(shop):
    program = shop.compile("""
        void *volatile block;
        KEEP void in_child(void) { block = malloc(3000000); }
        KEEP void brief(void) { block = malloc(50000000); free(block); }
        int main(void) {
            for (int i = 0; i < 3; i++, wait(0)) if (!fork()) in_child(), usleep(30000), exit(0);
            brief(), usleep(50000);
        }
    """)
    table = shop.record(program, options="--method memory").table("history", limit=3)
    highest = {row["function_name"]: row["live_bytes"] for row in table.rows}
    assert (highest["brief"], highest["in_child"]) == (50_000_000, 3_000_000)
    assert [each["live_bytes"][-1] for each in table.facts["history"][:2]] == [0, 0]


def test_a_line_that_fills_an_unseen_allocators_pages_leads_lifetime(shop):
    program = shop.compile("""
        #include <sys/mman.h>
        #include <sys/syscall.h>
        char *volatile pool, *volatile block;
        KEEP void fill(void) { memset(pool, 1, 60000000); }
        KEEP void hold(void) { block = malloc(20000000); memset(block, 1, 20000000); }
        int main(void) {
            pool = (char *)syscall(SYS_mmap, 0, 1 << 28, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            hold(), usleep(50000), fill(), usleep(50000), free(malloc(8));
        }
    """)
    recording = shop.record(program, options="--method memory")
    for window in ({}, {"start": 0.0}):
        rows = recording.rows("lifetime", **window)
        assert not any(row["bytes"] for row in rows if row["function_name"] == "fill")
        with by_the_clock():  # Only the kernel's ticks find code that calls no allocator.
            assert [row["function_name"] for row in rows[:2]] == ["fill", "hold"]
            assert rows[0]["resident_growth"] == approx(60e6, rel=0.15)
    for view in ("lifetime", "functions", "call-tree"):
        assert "Growth" in shop.cutaway("report", recording.path, "--view", view).stdout
        assert "resident_growth" not in recording.table(view, type=("malloc",)).names
    assert [row["type_name"] for row in recording.rows("types")] == ["malloc"]


def test_levels_are_those_of_rows_spread_evenly():
    random, count, points = np.random.default_rng(1), 300, 50
    begin = random.integers(0, 12 * 10**9, count)
    end = begin + (10 ** random.uniform(0, 10, count)).astype(np.int64)
    begin[:20] = 10**9 + np.arange(20) * 200_000_000 - 1
    end[:20] = begin[:20] + 2
    change = random.integers(-(10**9), 10**9, count)
    rows = Allocations.of(timestamp=begin, end_time=end, live_bytes_at_end=change)
    scan = Scan("allocations").adding(change="live_bytes_at_end", start="1e9", last="11e9")
    store = MemoryStore({"allocations": rows})
    curve = store.group(in_points(scan, points), CURVE_KEYS, **CURVE_SUMS)
    moments = np.linspace(1e9, 11e9, points + 1)[:, None]
    truth = (change * ((moments - begin) / (end - begin)).clip(0, 1)).sum(axis=1)
    assert levels(curve, points) == approx(truth, abs=10_000)
