"""A real service's recording, and a store of the same run."""

import re
import sys
from collections import Counter
from contextlib import closing

import duckdb
import pytest
from click.testing import CliRunner
from cutting import cut, put
from known_slices import START
from support import ROOT, Workshop, by_the_clock, table_of

import cutaway
from cutaway.cli.export import export
from cutaway.exports import WRITERS
from cutaway.fleet.joining import join_files
from cutaway.fleet.layout import FileName
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.views.registry import VIEWS

SERVICE = """
    import asyncio, concurrent.futures, json, queue, threading, cutaway
    def encode(): json.dumps(list(range(3000))); burn(0.003)
    async def query(seconds):
        with cutaway.span("query"): await asyncio.sleep(seconds)
    async def checkout(number):
        with cutaway.span("checkout"), cutaway.label(tenant="ab"[number % 2]):
            await query(0.25 if number == 70 else 0.001)
            await asyncio.get_running_loop().run_in_executor(pool, encode)
    async def search():
        with cutaway.span("search"): burn(0.002); await query(0.001)
    async def main():
        for number in range(100):
            await asyncio.gather(checkout(number), search())
    pool = concurrent.futures.ThreadPoolExecutor(2)
    threading.Thread(target=queue.SimpleQueue().get, daemon=True).start()
    asyncio.run(main())
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The recording, the store's profile, and its folder. Three of its five slices are joined."""
    with closing(Workshop(tmp_path_factory.mktemp("service"))) as shop:
        options = "--method wall --label version=41 --embed-sources"
        recorded = shop.record(sys.executable, shop.script(SERVICE), options=options).profile
    place = Folder(shop.folder / "store")
    paths = put(place, cut(recorded, 5, START))[:3]
    first, _, last = (FileName.parse(str(path.relative_to(place.root))) for path in paths)
    join_files(paths, place.root / first._replace(end=last.end).path)
    paths[0].unlink()  # As if compaction had been killed here.
    return recorded, OpenStore(place).profile(Stretch()), place.root


def sums(profile, view, key, column, **options):
    found = Counter()
    for row in table_of(profile, view, **options).rows:
        found[tuple(row[name] for name in key.split())] += row[column] or 0
    return +found


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"waits": "all"},
        {"frames": "mine"},
        {"frames": "python", "own_stacks": True},
        {"label": ("tenant=a",)},
        {"thread": ("MainThread",)},
        {"task": ("checkout",)},
    ],
    ids=str,
)
def test_totals_are_those_of_the_recording(both, options):
    for asked in [
        ("functions", "function_name", "exclusive_time"),
        ("functions", "function_name", "inclusive_time"),
        ("lines", "location", "exclusive_await_time"),
        ("modules", "module_name", "exclusive_samples"),
        ("threads", "thread_id thread_name", "inclusive_time"),
        ("tasks", "task_name", "inclusive_time"),
    ]:
        recorded, stored = (sums(profile, *asked, **options) for profile in both[:2])
        assert stored == recorded, asked
    assert recorded


@pytest.mark.parametrize("options", [{}, {"label": ("tenant=b",)}], ids=str)
def test_spans_keep_their_counts_and_nearly_their_percentiles(both, options):
    recorded, stored = (
        {row["span_name"]: row for row in table_of(profile, "spans", **options).rows}
        for profile in both[:2]
    )
    assert stored.keys() == recorded.keys() >= {"checkout", "query"}
    assert stored["checkout"]["count"] == (50 if options else 100)
    for name, true in recorded.items():
        assert (stored[name]["count"], stored[name]["max_latency"]) == (
            true["count"],
            true["max_latency"],
        )
        assert stored[name]["total_latency"] == pytest.approx(true["total_latency"], abs=300)
        for column in ("p50_latency", "p99_latency"):
            assert stored[name][column] == pytest.approx(true[column], rel=0.05)


def test_the_slowest_span_is_whole_and_the_others_are_said_to_be_summed(both):
    recorded, stored = (
        table_of(profile, "span-list", limit=1, span=("checkout",)) for profile in both[:2]
    )
    assert stored.rows[0]["latency"] == recorded.rows[0]["latency"] > 250e6
    with by_the_clock():
        assert (stored.rows[0]["inclusive_time"] or 0) > 200e6
    assert not any("misses" in each for each in table_of(both[1], "functions", slowest=1).warnings)
    kept = len(table_of(both[1], "span-list", span=("search",)).rows)
    warnings = table_of(both[1], "functions", slowest=100, span=("search",)).warnings
    assert f"misses {100 - kept} spans" in " ".join(warnings)


def test_every_view_and_export_takes_a_store(both, tmp_path):
    store, total = cutaway.load(both[2]), table_of(both[0], "functions").totals["time"]
    for name, view in VIEWS.items():
        if view.method in (None, "wall"):
            options = {"function": "burn"} if "function" in view.options else {}
            assert store.view(name, **options).totals["time"] == total, name
    assert any(b"def encode()" in (each or b"") for each in both[1].sources.content)
    assert "FOR_ITER" in repr(store.view("source", function="burn", asm=True))
    for name in ["html", *WRITERS]:
        result = CliRunner().invoke(export, [str(both[2]), "--to", name, "-o", tmp_path / name])
        assert result.exit_code == 0, (name, result.exception)
    store.save(tmp_path / "saved.cutaway")
    for name in ("pprof", "saved.cutaway"):
        assert cutaway.load(tmp_path / name).view("functions").totals["time"] == total
    counts = sums(
        cutaway.load(tmp_path / "saved.cutaway")._source.content, "spans", "span_name", "count"
    )
    assert counts == {("checkout",): 100, ("search",): 100, ("query",): 200}


def test_the_documented_query_reads_it_without_cutaway(both):
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/always-on.md").read_text(), re.DOTALL)
    query = query.replace("profiles/2027-01-02", f"{both[2]}/*").replace("'samples'", "'states'")
    with duckdb.connect() as database:
        found = dict(database.execute(query).fetchall())
    total = table_of(both[0], "functions", waits="all").totals["time"]
    assert sum(found.values()) == pytest.approx(total / 1e9)
    own = sums(both[0], "functions", "function_name", "exclusive_time", waits="all")
    with by_the_clock():
        assert found.get("app.burn") == pytest.approx(own["app.burn",] / 1e9, rel=0.1)
