"""Filters, frame modes and shape, on one real recording."""

import sys

import pytest
from pytest import approx
from support import Workshop, table_of

from cutaway.model.errors import CutawayError
from cutaway.store.merge import merge
from cutaway.views.registry import VIEWS

PROGRAM = """
    import json, os, threading, zlib
    def squeeze():
        data, end = os.urandom(1 << 16), time.thread_time() + 0.15
        while time.thread_time() < end:
            zlib.compress(data)
            json.dumps([{"a": 1}] * 1500, indent=1)
    class First:
        def run(self): burn(0.1)
    class Second:
        def run(self): burn(0.2)
    squeeze()
    for job in (First(), Second()):
        thread = threading.Thread(target=job.run, name=type(job).__name__)
        thread.start(); thread.join()
    if os.fork() == 0:
        burn(0.1); os._exit(0)
    os.wait()
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("options"))
    return shop.record(sys.executable, shop.script(PROGRAM))


@pytest.mark.parametrize("frames", ["mixed", "python", "native", "all", "mine"])
def test_frame_modes_change_no_total(recording, frames):
    rows = recording.rows("functions", frames=frames)
    assert sum(row["exclusive_samples"] for row in rows) == recording.self_check["samples"]
    kinds = {row["function_kind"] for row in rows} - {"marker"}
    assert kinds == ({frames} if frames in ("python", "native") else {"python", "native"})
    assert any(r["function_role"] == "interpreter" for r in rows) == (frames in ("native", "all"))


def test_mine_stops_at_the_first_library_call(recording):
    stacks = recording.stacks(frames="mine", focus=("squeeze",))
    assert ("<module>", "squeeze", "dumps") in stacks
    assert max(map(len, stacks)) == 3


def test_rows_merge_until_they_are_split(recording):
    merged = recording.function("burn")
    assert (merged["process_id"], merged["thread_name"]) == (None, None)
    assert recording.function("First.run")["thread_name"] == "First"
    rows = recording.rows("functions", split="thread", top_threads=2, sort="inclusive_time")
    assert len({row["thread_id"] for row in rows}) == 2
    for split, count in (("process", 2), ("thread", 3)):
        rows = [
            r for r in recording.rows("functions", split=split) if r["function_name"] == "app.burn"
        ]
        assert len(rows) == count
        assert sum(row["inclusive_time"] for row in rows) == merged["inclusive_time"]


def test_filters_combine_and_percentages_follow(recording):
    spent = {row["thread_name"]: row["inclusive_time"] for row in recording.rows("threads")}
    row = recording.function("Second.run", thread=("First", "Second"))
    assert row["inclusive_time"] == recording.function("Second.run")["inclusive_time"]
    both = spent["First"] + spent["Second"]
    assert row["inclusive_time_pct"] == approx(100 * row["inclusive_time"] / both)
    child = recording.function("burn", process=("#2",))
    assert child["process_id"] == recording.profile.processes.pid[1]
    assert (
        child["inclusive_time"] == recording.function("burn", ignore=(r"\.run$",))["inclusive_time"]
    )
    middle = int(recording.profile.threads.begin_time[1]) / 1e9
    total = recording.table("functions").totals["samples"]
    halves = [recording.table("functions", **{edge: middle}).totals for edge in ("end", "start")]
    assert 0 < halves[0]["samples"] == total - halves[1]["samples"] < total
    assert 0 < recording.table("functions", cpu=tuple(range(1024))).totals["samples"] <= total


def test_source_leads_to_the_native_library(recording):
    rows = recording.rows("source", function="squeeze")
    line = next(row for row in rows if "zlib.compress" in row["source_text"])
    assert "libz" in line["native_modules"]
    assert line["inclusive_samples"] > 5 * line["exclusive_samples"]


def test_source_shows_the_text_that_ran(recording):
    (recording.path.parent / "app.py").write_text("edited\n" * 50)
    assert recording.rows("source", function="app.py:8")[0]["source_text"] == "def squeeze():"


def test_the_modules_tree_adds_up(recording):
    rows = recording.rows("modules")
    totals = {
        kind: sum(row["exclusive_samples"] for row in rows if row["kind"] == kind)
        for kind in ("module", "function", "line", "instruction")
    }
    assert totals["module"] == totals["function"] >= totals["line"] == totals["instruction"] > 0
    packages = [row["name"] for row in recording.rows("modules", by="package", depth=1)]
    assert "python" in packages
    assert "json" not in packages


def test_columns_sort_and_limit(recording):
    table = recording.table("functions", columns="function_name", sort="function_name:asc", limit=3)
    names = sorted(row["function_name"] for row in recording.rows("functions"))
    assert table.rows == [{"function_name": name} for name in names[:3]]
    assert "location" not in recording.table("functions", columns="-location").chosen


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"function": "run"}, "app.First.run"),
        ({"function": "squeez"}, "did you mean app.squeeze"),
        ({"function": "burn", "thread": ("Third",)}, "Second"),
        ({"function": "burn", "sort": "inclusive_tim"}, "did you mean inclusive_time"),
        ({"function": "burn", "focus": ("(",)}, "regular expression"),
        ({"function": "burn", "invert": True}, "goes with --view call-tree"),
    ],
)
def test_mistakes_get_advice(recording, options, advice):
    with pytest.raises(CutawayError, match=advice):
        recording.table("caller-callee", **options)


@pytest.mark.parametrize("view", [name for name in VIEWS if not VIEWS[name].method])
def test_an_empty_selection_is_an_empty_view(recording, view):
    options = {"function": "burn"} if "function" in VIEWS[view].options else {}
    table = recording.table(view, start=1000, **options)
    assert not any(table.totals.values())
    assert not any(row.get("inclusive_samples") for row in table.rows)


def test_merged_recordings_keep_processes_apart(recording):
    twice = merge([recording.profile] * 2)
    assert len(twice.processes) == 4
    once = {r["function_name"]: 2 * r["inclusive_time"] for r in recording.rows("lines")[:1]}
    assert {
        r["function_name"]: r["inclusive_time"] for r in table_of(twice, "lines").rows[:1]
    } == once
