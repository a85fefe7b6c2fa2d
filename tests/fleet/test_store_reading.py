"""Choosing slices by time and label, and files that are not what they should be."""

import json
import random
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import pytest
from cutting import cut, put
from known_slices import MINUTE, START, labelled, piece, samples_in
from support import table_of

import cutaway
from cutaway.fleet import engines
from cutaway.fleet.chart import amounts_for, chart_of
from cutaway.fleet.joining import join_files
from cutaway.fleet.layout import FileName
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.slice_file import write_slice
from cutaway.fleet.stretch import Stretch
from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Contexts, Samples, SpanNames, Spans, Threads, Types
from cutaway.model.registry import METHODS
from cutaway.model.scan import Scan, total
from cutaway.query.filters import Filters
from cutaway.store.memory import MemoryStore


@pytest.fixture
def place(tmp_path):
    return Folder(tmp_path / "store")


def with_spans(one, count):
    spans = Spans.of(
        span_name=[0] * count,
        thread=[0] * count,
        labels=[one.profile.contexts.labels[0]] * count,
        begin_time=one.begin + np.arange(count),
        end_time=one.begin + np.arange(count) + 1000,
    )
    names = SpanNames.of(name=["request"], kind=["request"])
    return replace(one, profile=replace(one.profile, spans=spans, span_names=names))


def join(place, paths):
    first, *_, last = (FileName.parse(str(path.relative_to(place.root))) for path in paths)
    join_files(paths, joined := place.root / first._replace(end=last.end).path)
    for path in paths:
        path.unlink()
    return joined


def parse_samples(profile):
    (row,) = (row for row in profile.view("functions").rows if row["function_name"] == "app.parse")
    return row["exclusive_samples"]


def at(minute):
    return datetime.fromtimestamp((START + minute * MINUTE) / 1e9, UTC)


def test_a_stretch_has_the_slices_whose_middles_are_in_it(place, monkeypatch):
    paths = put(place, [piece(minute, 2**number) for number, minute in enumerate(range(56, 62))])
    join(place, paths[:4])
    monkeypatch.setattr(engines, "_FEWEST_FILES", 1)
    store = cutaway.load(place.root)
    for filters, expected in [
        ({}, 63),
        ({"start": at(57.4), "end": at(60.6)}, 2 + 4 + 8 + 16),
        ({"start": at(57.6).isoformat(), "end": at(60.4).isoformat()}, 4 + 8),
        ({"start": 60, "end": 180}, 2 + 4),
        ({"last": "2m", "end": at(61)}, 8 + 16),
    ]:
        assert parse_samples(store.filter(**filters)) == expected, filters
    monkeypatch.setattr(time, "time_ns", lambda: START + 63 * MINUTE)
    assert parse_samples(store.filter(last="2m")) == 32
    with pytest.raises(CutawayError, match=r"has no slices from .*; it has some from"):
        store.filter(last="30s").view()
    edges, amount = START + np.arange(56, 63) * MINUTE, amounts_for(METHODS["cpu"], Filters())[0]
    whole = OpenStore(place).profile(Stretch())
    chart = chart_of(whole, METHODS["cpu"], Filters(), amount, "host", edges)
    assert chart.amounts.tolist() == [[(2**number + 1) * 1000 for number in range(6)]]


def test_only_the_slices_that_are_needed_are_read(place):
    (early, _), (other,) = (
        put(place, [piece(0, 1), piece(200, 2)]),
        put(place, [piece(200, 4, host="db")], "1" * 12),
    )
    early.write_text("not read"), other.write_text("nor this")
    profile = cutaway.load(place.root).filter(start=at(100), label="host=web")
    assert (parse_samples(profile), profile.view().warnings) == (2, [])
    with pytest.raises(CutawayError, match="'host=mail'; there are: host=db, host=web"):
        cutaway.load(place.root).filter(label="host=mail").view()


def test_cut_and_foreign_files_are_named_and_skipped(place, shop):
    paths = put(place, [piece(minute, 2**minute) for minute in range(7)])
    paths[0].write_bytes(paths[0].read_bytes()[:-20])
    content = paths[2].read_bytes()
    paths[2].write_bytes(content[:4] + bytes(1500) + content[1504:])
    with duckdb.connect() as database:
        database.execute(f"COPY (SELECT 1 AS kind) TO '{paths[3]}'")
        newer = "replace(details, '\"version\":1', '\"version\":99') AS details"
        database.execute(f"CREATE TABLE rows AS SELECT * REPLACE ({newer}) FROM '{paths[5]}'")
        database.execute(f"COPY rows TO '{paths[5]}'")
    (paths[0].parent / "notes.txt").write_text("mine")
    copy = shutil.copy(paths[1], paths[1].with_name(paths[1].name.replace("0" * 12, "1" * 12)))
    (paths[0].parent / ".hidden").write_text("mine")
    result = shop.cutaway("report", place.root, "--view", "functions", "--format", "json")
    answer = json.loads(result.stdout)
    assert answer["totals"]["samples"] == 2 + 16 + 64 + 3
    assert sorted(each.rpartition("/")[2] for each in answer["warnings"]) == [
        "notes.txt is not a slice, and was skipped.",
        f"{paths[0].name} is cut short or damaged, and was skipped.",
        f"{paths[2].name} is cut short or damaged, and was skipped.",
        f"{paths[3].name} is not a slice, and was skipped.",
        f"{paths[5].name} needs a newer Cutaway, and was skipped.",
        f"{copy.name} has the name of another slice, and was skipped.",
    ]


def test_an_open_store_keeps_its_numbers_while_files_are_joined(place, tmp_path):
    paths = put(place, [piece(minute, 2**minute) for minute in range(3)])
    profile = OpenStore(place).profile(Stretch(START + MINUTE))
    joined = join(place, paths + put(place, [piece(3, 100)]))
    assert samples_in(profile) == (6, 2)
    assert table_of(profile, "functions", split="thread").totals["samples"] == 8
    cutaway.Profile(profile).save(tmp_path / "saved")
    assert parse_samples(cutaway.load(tmp_path / "saved")) == 6
    joined.unlink()
    assert "deleted" in " ".join(table_of(profile, "functions", split="thread").warnings)


def test_two_versions_are_compared_for_equal_work(place, shop):
    """Version 42 serves a tenth of the requests, and `parse` takes twice as long for each."""
    for version, samples, spans in (("41", 100_000, 1000), ("42", 20_000, 100)):
        one = labelled(piece(int(version), samples, host=f"web{version}"), version=version)
        put(place, [with_spans(one, spans)], version * 6)

    def parse_row(*options):
        result = shop.cutaway("diff", place.root, *options, "--format", "json")
        rows = json.loads(result.stdout)["rows"]
        (row,) = (row for row in rows if row["function_name"] == "app.parse")
        return row["base_exclusive_samples"], row["new_exclusive_samples"], row["verdict"]

    versions = "--base", "version=41", "--new", "version=42"
    assert parse_row(*versions) == (10_000, 20_000, "more")
    assert parse_row(*versions, "--per", "cpu") == (20_001, 20_000, "noise")
    middle = at(42).isoformat()
    assert parse_row("--base", f"..{middle}", "--new", f"{middle}..", "--per", "none") == (
        100_000,
        20_000,
        "less",
    )
    query = "SELECT sum(samples) FROM samples"
    result = shop.cutaway("sql", place.root, query, "--label", "version=42", "--format", "csv")
    assert result.stdout.split()[-1] == "20001"
    assert "both --base and --new" in shop.refusal("diff", place.root, *versions[:2])


def test_a_test_of_amounts_is_put_to_each_row_and_not_to_their_sum(place):
    put(place, [piece(0, 3), piece(1, 4)])
    store = OpenStore(place).profile(Stretch()).store
    found = store.totals(Scan("samples").where("samples > 3"), samples=total("samples"))
    assert found == {"samples": 4}


def test_a_slice_of_many_rows_and_no_spans(place):
    one = piece(0, 5)
    run = replace(one.profile.run, warnings=[f"warning {number}" for number in range(3000)])
    put(place, [replace(one, profile=replace(one.profile, run=run))])
    assert parse_samples(cutaway.load(place.root)) == 5


def test_names_that_are_not_utf8(tmp_path):
    place = Folder(tmp_path / "st\udcffre[1]")
    one = piece(0, 5, host="web\udcff")
    place.put(content := tmp_path / "slice", write_slice(one, "0" * 12, content).path)
    assert parse_samples(cutaway.load(place.root)) == 5


def test_spans_of_a_host_that_records_memory_have_no_time_of_their_own(place):
    for number, methods in enumerate((["cpu"], ["cpu", "memory"])):
        one = with_spans(piece(0, 5, host=f"web{number}"), 1)
        one.profile.spans.end_time[0] = (number + 1) * 10**9
        contexts = Contexts.of(thread=[0], span_name=[0], span=[-number])
        run, types = replace(one.profile.run, methods=methods), Types.of(name=["dict"])
        profile = replace(one.profile, run=run, contexts=contexts, types=types)
        put(place, [replace(one, profile=profile)], f"{number}" * 12)
    store = cutaway.load(place.root)
    rows = store.view("span-list").rows
    assert [(row["host"], row["inclusive_time"]) for row in rows] == [
        ("web1", None),
        ("web0", 6000),
    ]
    slowest = store.filter(slowest=1).view("functions")
    assert slowest.totals["time"] == 6000
    assert "misses 1 span" in " ".join(slowest.warnings)


def test_many_short_threads_share_a_row(place):
    one, count = piece(0), 500
    threads = Threads.of(
        process=[0] * count,
        tid=range(7, 7 + count),
        name=["main"] + ["request"] * (count - 1),
        begin_time=np.arange(count),
        end_time=[one.end, *range(10, 9 + count)],
        kernel_cpu_time=[1000] * count,
    )
    ids, ones = np.arange(count), np.ones(count)
    events = Samples.of(thread=ids, context=ids, stack=ones, samples=ones, time=ones * 1000)
    profile = replace(
        one.profile,
        threads=threads,
        contexts=Contexts.plain(count),
        store=MemoryStore({"samples": events}),
    )
    put(place, [replace(one, profile=profile)])
    assert "1 process · 500 threads" in repr(cutaway.load(place.root))
    rows = cutaway.load(place.root).view("threads").rows
    assert [
        (row["thread_id"], row["inclusive_samples"], row["kernel_cpu_time"]) for row in rows
    ] == [
        (None, 499, 499_000),
        (7, 1, 1000),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_each_span_counts_once_however_it_lies_across_slices(place, seed):
    chance, count = np.random.default_rng(seed), 3000
    begin = np.sort(chance.integers(0, MINUTE, count))
    end = np.minimum(begin + np.exp(chance.normal(19, 3, count)).astype(int), MINUTE - 1)
    name = chance.integers(0, 3, count)
    profile = replace(
        piece(0).profile,
        spans=Spans.of(span_name=name, thread=name * 0, begin_time=begin, end_time=end),
        span_names=SpanNames.of(name=["a", "b", "c"], kind=["job"] * 3),
    )
    put(place, cut(profile, 4, START))
    for row in cutaway.load(place.root).view("spans").rows:
        latency = np.sort((end - begin)[name == "abc".index(row["span_name"])])
        assert (row["count"], row["open_count"]) == (len(latency), 0)
        assert row["max_latency"] == latency[-1]
        assert row["p50_latency"] == pytest.approx(latency[(len(latency) - 1) // 2], rel=0.05)
    assert row


def test_durations():
    chance = random.Random(1)
    for _ in range(200):
        days, minutes = chance.randrange(1, 400), chance.randrange(600) / 4
        text = f"{days}{chance.choice(['d', ' days ', 'D'])}{minutes}{chance.choice(['m', 'min'])}"
        assert parse_duration("--keep", text) == days * 86_400 + minutes * 60
    for text in ("7", "", "-1d", "0s", "1ms", "1mo", "1e9d", "9" * 400 + "d"):
        with pytest.raises(CutawayError, match="--keep takes a time"):
            parse_duration("--keep", text)


def test_a_recording_takes_dates_and_last_too():
    events = Samples.of(
        timestamp=[0, 50 * 10**9],
        thread=[0, 0],
        context=[0, 0],
        stack=[1, 1],
        samples=[1, 2],
        time=[1, 2],
    )
    profile = cutaway.Profile(replace(piece(0).profile, store=MemoryStore({"samples": events})))
    assert parse_samples(profile.filter(last="20s")) == 2
    assert parse_samples(profile.filter(end=at(0.5))) == 1


def test_hosts_may_have_either_processor(place):
    for number, architecture in enumerate(["aarch64", "x86_64"]):
        one = piece(0, samples=number + 1, host=architecture)
        one.profile.run.architectures = [architecture]
        put(place, [one], str(number) * 12)
    profile = OpenStore(place, None).profile(Stretch())
    assert profile.run.architectures == ["aarch64", "x86_64"]
    assert sorted(profile.processes.host) == ["aarch64", "x86_64"]
