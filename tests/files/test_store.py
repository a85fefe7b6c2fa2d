"""Wherever a recording's events are, and however its stacks are numbered, the views agree."""

import io
import tempfile
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from cutaway.loading import open_profile
from cutaway.methods.contention.overlaps import time_after_signal, time_caused
from cutaway.model.columnar import NONE, lookup
from cutaway.model.errors import CutawayError
from cutaway.model.profile import EVENT_TABLES, Holds, Stacks, Waits
from cutaway.model.scan import Scan, total
from cutaway.model.tree import Tree
from cutaway.query.query import Query
from cutaway.store import archive
from cutaway.store.keys import content_keys
from cutaway.store.memory import MemoryStore
from cutaway.store.merge import merge
from cutaway.store.parts import PartsStore, write_part
from cutaway.store.unpacking import UnpackingFolder
from cutaway.terminal.screen import Screen
from cutaway.terminal.summary import print_summary
from cutaway.views.engine import Views
from cutaway.views.hot_path import hot_path_from
from cutaway.views.registry import VIEWS
from cutaway.views.sql import run_sql

FROZEN = sorted((ROOT / "tests/recordings").glob("v1-*.cutaway"))
frozen = pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)


def events_of(profile):
    return {
        name: table.of(**profile.store.rows(Scan(name)))
        for name, table in EVENT_TABLES.items()
        if profile.store.size(name)
    }


def in_parts(profile, folder):
    folder.mkdir()
    parts = {}
    for name, table in events_of(profile).items():
        for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
            parts.setdefault(name, []).append(path := folder / f"{name}{number}")
            write_part(table.take(rows), path)
    return replace(profile, store=PartsStore(parts))


def everything_shown(profile):
    views, shown = Views(profile), {}
    for method in profile.run.methods:
        for name, view in VIEWS.items():
            if view.method in (None, method) and name not in (
                "source",
                "caller-callee",
            ):
                table = views.table(Query(name, method))
                shown[method, name] = (
                    sorted(map(repr, table.rows)),
                    table.warnings,
                    [each.text for each in table.findings],
                )
    return shown


@frozen
def test_parts_are_copied_and_give_the_same_views(path, tmp_path, monkeypatch):
    profile = open_profile(path)
    sliced, expected = in_parts(profile, tmp_path / "it's[a]=*"), everything_shown(profile)
    archive.save(sliced, tmp_path / "saved")
    table = profile.methods[0].table
    with zipfile.ZipFile(tmp_path / "saved") as saved:
        assert saved.read(f"{table}/000001.parquet") == (
            sliced.store.parts(table, tmp_path)[1].read_bytes()
        )
    assert everything_shown(open_profile(tmp_path / "saved")) == expected
    # As if it were large.
    monkeypatch.setattr(archive, "FEW_ROWS", 0)
    monkeypatch.setattr("cutaway.store.sql.FEW_ROWS", 0)
    monkeypatch.setattr("cutaway.query.selection._LARGE_TREE", 0)
    monkeypatch.setattr("cutaway.query.batches.BATCH_ROWS", 500)
    monkeypatch.setattr("cutaway.query.outline._LEAST_STACKS", 0)
    monkeypatch.setattr("cutaway.query.outline._MOST_ROWS_FOR_A_JOIN", 1)
    assert everything_shown(open_profile(tmp_path / "saved")) == expected


@pytest.mark.parametrize("name", ["v1-calls", "v2-calls"])
@pytest.mark.parametrize("suspended_time", [0, 1_000_000])
def test_a_large_trees_screen_says_the_same_with_fewer_sums(name, suspended_time, monkeypatch):
    profile = open_profile(ROOT / f"tests/recordings/{name}.cutaway")
    events = events_of(profile)
    events["calls"].suspended_time[:] = suspended_time
    profile = replace(profile, store=MemoryStore(events))

    def screen():
        table, text = Views(profile).table(Query(), for_screen=True), io.StringIO()
        print_summary(Screen(text), table)
        return text.getvalue(), table.totals, "inclusive_cpu_time" in table.names

    text, totals, _ = screen()
    monkeypatch.setattr("cutaway.query.outline._LEAST_STACKS", 0)
    assert screen() == (text, totals, bool(suspended_time))
    asking = Query(columns="name,max_inclusive_elapsed_time,inclusive_cpu_time")
    assert len(Views(profile).table(asking, for_screen=True).columns) == 3


@frozen
def test_the_hot_path_is_that_of_the_whole_call_tree(path):
    views = Views(open_profile(path))
    whole, hot = (views.table(Query("call-tree", hot_path=each)) for each in (False, True))
    nodes = hot_path_from(Tree(whole.draft.parent), whole.draft.cells[whole.draft.sort], None)
    assert nodes
    assert hot.rows == replace(whole, draft_rows=np.array(nodes)).rows


@frozen
def test_stacks_may_come_in_any_order_and_twice(path, tmp_path):
    profile, chance = open_profile(path), np.random.default_rng(1)
    count = len(profile.stacks)
    place = chance.permutation(2 * count)

    def either_copy(stack):
        return lookup(
            place, np.where(stack < 0, stack, stack + count * chance.integers(2, size=len(stack)))
        )

    stacks = Stacks.of(
        parent=either_copy(np.tile(profile.stacks.parent, 2)),
        frame=np.tile(profile.stacks.frame, 2),
    ).take(np.argsort(place))
    events = events_of(profile)
    for table in events.values():
        for name in table.columns().keys() & {"stack", "holder_stack"}:
            table.columns()[name][:] = either_copy(table.columns()[name])
    archive.save(replace(profile, stacks=stacks, store=MemoryStore(events)), tmp_path / "saved")
    assert everything_shown(open_profile(tmp_path / "saved")) == everything_shown(profile)


def ask(profile, query):
    with run_sql(profile, query) as (_, rows):
        return list(rows)


@frozen
def test_version_1_gains_contexts_and_loses_nothing(path, tmp_path):
    zipfile.ZipFile(path).extractall(tmp_path)
    archive.save(open_profile(path), tmp_path / "upgraded")
    profile = open_profile(tmp_path / "upgraded")
    for old in tmp_path.glob("*.parquet"):
        names = ", ".join(f'"{row[0]}"' for row in ask(profile, f"DESCRIBE FROM '{old}'"))
        was, now = f"(FROM '{old}')", f"(SELECT {names} FROM {old.stem})"
        assert ask(profile, f"({was} EXCEPT ALL {now}) UNION ALL ({now} EXCEPT ALL {was})") == []
    for table in EVENT_TABLES:
        matching = f"FROM {table} e JOIN contexts c ON e.context = c.id AND e.thread = c.thread"
        assert ask(profile, f"SELECT count(*) {matching}") == [(profile.store.size(table),)]


def test_keys_come_from_content_alone():
    cpu, others = open_profile(FROZEN[1]), open_profile(FROZEN[2])
    # Files hold these, so they may never change.
    assert ask(cpu, "SELECT bit_xor(key) FROM stacks") == [(1612494924952196251,)]
    merged = merge([others, cpu, cpu])
    for table in ("functions", "frames", "stacks"):
        alone = {key for each in (cpu, others) for key in content_keys(each)[table].tolist()}
        assert sorted(content_keys(merged)[table].tolist()) == sorted(alone)
    by_key = (
        "SELECT key, sum(time) FROM samples JOIN stacks ON stack = id GROUP BY key ORDER BY key"
    )
    assert ask(merged, by_key) == [(key, 2 * time) for key, time in ask(cpu, by_key)]


@pytest.mark.parametrize("few_rows", [0, 10**6])
@pytest.mark.parametrize(
    ("column", "value"),
    [("stack", 10**6), ("stack", NONE), ("context", 10**6), ("thread", -7), ("holder", 10**6)],
)
def test_an_event_that_refers_to_nothing_is_refused(tmp_path, monkeypatch, column, value, few_rows):
    monkeypatch.setattr(archive, "FEW_ROWS", few_rows)
    profile = open_profile(FROZEN[2])
    events = events_of(profile)
    events["waits"].columns()[column][-1] = value
    sliced = in_parts(replace(profile, store=MemoryStore(events)), tmp_path / "parts")
    archive.save(sliced, tmp_path / "saved")
    with pytest.raises(CutawayError, match=f"waits.{column} refers to a missing row"):
        open_profile(tmp_path / "saved")


def test_a_cycle_of_stacks_is_refused(tmp_path):
    profile = open_profile(FROZEN[1])
    deepest = int(profile.tree.depth.argmax())
    content_keys(profile)  # The tree is then known, and saving does not stumble.
    profile.stacks.parent[profile.stacks.parent[deepest]] = deepest
    archive.save(profile, tmp_path / "saved")
    with pytest.raises(CutawayError, match="its own caller"):
        open_profile(tmp_path / "saved")


def test_too_many_rows_for_the_size_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_ROWS", 100_000)
    profile = open_profile(FROZEN[1])
    samples = events_of(profile)["samples"].take(np.zeros(100_001, int))
    sliced = in_parts(replace(profile, store=MemoryStore({"samples": samples})), tmp_path / "parts")
    archive.save(sliced, tmp_path / "saved")
    with pytest.raises(CutawayError, match="samples claims more rows"):
        open_profile(tmp_path / "saved")


@pytest.mark.parametrize("batch_rows", [3, 1000])
def test_waits_meet_holds_across_batches(monkeypatch, batch_rows):
    """Each of ten waits lasts 100. A hold overlaps its first 30, and is the last signal in it."""
    monkeypatch.setattr("cutaway.query.batches.BATCH_ROWS", batch_rows)
    start, zero = 1000 + 200 * np.arange(10), np.zeros(10)
    ids = {"thread": zero, "stack": zero, "resource": zero}
    tables = {
        "waits": Waits.of(timestamp=start, end_time=start + 100, **ids),
        "holds": Holds.of(timestamp=start - 50, end_time=start + 30, **ids),
    }
    profile = replace(open_profile(FROZEN[2]), store=MemoryStore(tables))
    scans = Scan("waits"), Scan("holds")
    assert time_caused(profile, *scans, (0, 10**6))["blocked_time"].sum() == 300
    assert time_caused(profile, *scans, (1010, 1220))["blocked_time"].sum() == 40
    assert time_after_signal(profile, *scans, (0, 10**6), shortest=5) == 700


@pytest.mark.parametrize(
    "sort", [None, "duration", "thread_name:asc", "holder_location", "outcome"]
)
def test_the_top_waits_are_the_first_of_all(sort):
    views = Views(open_profile(FROZEN[2]))
    every, top = (views.table(Query("waits", sort=sort, limit=limit)) for limit in (0, 2))
    assert top.rows == every.rows[:2]
    assert top.rows_left_out == len(every) - 2 > 0


def test_a_sum_that_cannot_spill_is_still_answered(monkeypatch):
    profile = open_profile(FROZEN[1])
    expected = profile.store.rows(Scan("samples"), ["time"])["time"].sum()
    monkeypatch.setattr("cutaway.store.database._ROWS_FOR_ONE_THREAD", 0)
    monkeypatch.setattr("cutaway.store.database._MOST_MEMORY", "1MB")
    scan = Scan("samples").looking_up("stack", number=np.arange(200_000))
    assert profile.store.group(scan, ["number"], time=total("time"))["time"].sum() == expected


def test_a_change_of_frame_mode_leaves_the_kept_sums_alone():
    profile = open_profile(FROZEN[0])
    views = Views(profile)
    for frames in ("native", "mine", "mixed"):
        query = Query("functions", frames=frames)
        assert views.table(query).rows == Views(profile).table(query).rows


def test_unpacked_parts_go_with_their_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kept, abandoned = UnpackingFolder(), tmp_path / "cutaway-unpacked-killed"
    abandoned.mkdir()
    (abandoned / "in-use").touch()
    UnpackingFolder()
    assert list(tmp_path.iterdir()) == [kept.path]
