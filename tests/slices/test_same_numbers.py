"""However a spool is cut into slices, and whoever goes on from whom, the numbers are the same."""

import os
import sys
from contextlib import closing

import pytest
from pytest import approx
from support import by_the_clock, table_of

from cutaway.ingest.slicer import Slicer
from cutaway.methods.contention import sleeps
from cutaway.model.scan import Scan, total
from cutaway.spool import extents
from cutaway.spool.journal_files import JournalFiles
from cutaway.spool.session import Session
from soak.laws import broken_laws

LEAVE_A_SPOOL = """
import sys
from cutaway.recorder.launch import Launch
from cutaway.recorder.settings import Settings, parse_methods
rate = {"rate": 10_000} if sys.argv[1] in ("cpu", "wall") else {}
recorder = Launch([sys.executable, "app.py"], Settings(parse_methods(sys.argv[1]), **rate))
recorder.wait(), recorder.stop_recording()
open("unfinished", "wb").write(recorder.session.to_bytes())
"""
PROGRAM = """
    import os, queue, subprocess, sys, threading
    lock, jobs, kept = threading.Lock(), queue.Queue(), []
    def hold():
        for _ in range(400):
            with lock: time.sleep(0.0002)
    def grow():
        for step in range(300): kept.append([str(n) for n in range(100)]), burn(0.001)
        spike = bytearray(b"s" * 9_000_000)
    threads = [threading.Thread(target=each) for each in (hold, hold, hold, jobs.get)]
    for thread in threads: thread.start()
    grow()
    subprocess.run([sys.executable, "-c", "import json"])
    if not os.fork(): grow(), os._exit(0)
    os.wait(), jobs.put(None), time.sleep(0.3)
"""
EXACT = {
    "cpu": [],
    "wall": [],
    "calls": ["calls"],
    "contention": ["inclusive_contentions", "inclusive_blocked_time"],
    "memory": [
        "inclusive_bytes",
        "inclusive_allocations",
        "live_bytes_at_peak",
        "live_bytes_at_end",
    ],
}
CLOSE = {"cpu": ["inclusive_time"], "wall": ["inclusive_time"], "calls": ["inclusive_elapsed_time"]}


def whole_and_sliced(shop, method, monkeypatch, program=PROGRAM, live_slices=(3, 5)):
    shop.script(program)
    environment = os.environ | {"TMPDIR": shop.folder}
    left = shop.run(sys.executable, "-c", LEAVE_A_SPOOL, method, env=environment)
    assert left.returncode == 0, left.stderr
    session = Session.from_bytes((shop.folder / "unfinished").read_bytes())
    with (
        open(session.spool_path, "r+b") as spool,
        closing(JournalFiles.create(shop.folder, is_named=False)) as files,
    ):
        monkeypatch.setattr(extents, "_LARGEST_SLICE", 1 << 40)
        whole = Slicer(session, spool.fileno(), None).finish(session)
        used = extents.Header.read(spool.fileno())
        monkeypatch.setattr(
            extents, "_LARGEST_SLICE", (used.used - used.settings.first_extent) // 14
        )
        # A new slicer for each slice, and some left for the last one.
        fewest, most = live_slices
        taken = sum(
            Slicer(session, spool.fileno(), files, is_live=True).advance() for _ in range(most)
        )
        assert taken >= fewest
        return whole, Slicer(session, spool.fileno(), files).finish(session)


def by_function(profile, column):
    rows = table_of(profile, "functions").rows
    return {(row["function_name"], row["location"]): row[column] for row in rows}


@pytest.mark.parametrize("method", EXACT)
def test_slices_add_up_to_the_whole(shop, method, monkeypatch):
    whole, sliced = whole_and_sliced(shop, method, monkeypatch)
    assert list(broken_laws(sliced)) == []
    for name in ("processes", "threads"):
        ends = [sorted(getattr(each, name).end_time) for each in (whole, sliced)]
        assert ends[1] == approx(ends[0], abs=1e5)
    for column in EXACT[method]:
        assert by_function(sliced, column) == by_function(whole, column)
    for column in CLOSE.get(method, []):
        before, after = by_function(whole, column), by_function(sliced, column)
        heavy = [key for key, value in before.items() if value > 50e6 and key[0].startswith("app.")]
        assert len(heavy) >= 3
        # System time comes in ticks of 4 ms, which each slice fits to its own part of the clocks.
        ticks = 0 if method == "calls" else 5 * 4e6
        expected = approx([before[key] for key in heavy], rel=0.05, abs=ticks)
        with by_the_clock():
            assert [after[key] for key in heavy] == expected
    if method == "contention":
        caused = [
            {row["resource_name"]: row["blocked_time"] for row in table_of(each, "resources").rows}
            for each in (whole, sliced)
        ]
        assert caused[1] == caused[0]
        held = [
            each.store.totals(Scan("holds"), all=total("blocked_time")) for each in (whole, sliced)
        ]
        assert held[1] == approx(held[0], rel=0.02)


def test_a_sleep_that_outlasts_too_many_releases_is_cut_and_counts_once(shop, monkeypatch):
    program = """
        import threading
        gate, over = threading.Lock(), threading.Lock()
        def churn():
            for _ in range(3000):
                with gate: time.sleep(0)
        def idle(): over.acquire()
        over.acquire()
        threads = [threading.Thread(target=each) for each in (idle, churn, churn, churn)]
        for thread in threads: thread.start()
        for thread in threads[1:]: thread.join()
        over.release(), time.sleep(0.3)
    """
    monkeypatch.setattr(sleeps, "_MOST_CARRIED_RELEASES", -1)
    whole, sliced = whole_and_sliced(shop, "contention", monkeypatch, program)
    assert sliced.store.size("waits") > whole.store.size("waits")
    sums = {name: total(name) for name in ("blocked_time", "contentions")}
    before, after = (each.store.totals(Scan("waits"), **sums) for each in (whole, sliced))
    assert after == approx(before, rel=0.005)


def test_totals_wait_for_the_contexts_that_they_refer_to(shop, monkeypatch):
    """As when ingest is close behind the program, all that was written is too new to be settled."""
    program = """
        import cutaway
        with cutaway.span("early"): import decimal
        import fractions, textwrap
    """
    monkeypatch.setattr(extents, "WRITING_DELAY", 100 * 10**9)
    whole, sliced = whole_and_sliced(shop, "memory", monkeypatch, program, live_slices=(1, 12))
    assert by_function(sliced, "inclusive_bytes") == by_function(whole, "inclusive_bytes")
