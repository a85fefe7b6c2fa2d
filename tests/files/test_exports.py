import gzip
import json
import pstats
import re
import sys

import duckdb
import pytest
from support import Recording, Workshop, by_the_clock, needs

NAMES = ["main", "semi;colon", "say \"hi\", 'you'", "名前 ü", "=1+1", "(7) seven"]
STACKS = {(0, 1, 2): 4, (0, 1, 1, 2): 3, (0, 3): 2, (0, 4, 5): 1}


@pytest.fixture
def odd(shop):
    profile = {
        "type": "sampled",
        "unit": "none",
        "samples": [*STACKS],
        "weights": [*STACKS.values()],
    }
    content = {"shared": {"frames": [{"name": name} for name in NAMES]}, "profiles": [profile]}
    return Recording(shop.write("odd.json", json.dumps(content)))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("real"))
    script = shop.script("def twice(): burn(0.1), burn(0.1)\ntwice(), burn(0.1)")
    return shop.record(sys.executable, script)


def export(shop, recording, to, *options):
    result = shop.cutaway("export", recording.path, "--to", to, "-o", to, *options)
    assert result.returncode == 0, result.stderr
    return shop.folder / to


def own_costs(recording, column="exclusive_samples"):
    return {row["function_name"]: row[column] for row in recording.rows("functions")}


@pytest.mark.parametrize("to", ["folded", "pprof", "speedscope", "callgrind"])
def test_round_trips_keep_totals_and_names(shop, odd, real, to):
    back = own_costs(Recording(export(shop, odd, to)))
    assert {name.replace("；", ";"): cost for name, cost in back.items()} == own_costs(odd)
    back = Recording(export(shop, real, to))
    assert back.table("functions").totals["samples"] == real.table("functions").totals["samples"]
    for column in ("inclusive_samples", "exclusive_samples"):
        assert back.function("burn")[column] == real.function("burn")[column]


def test_filters_apply(shop, odd):
    assert export(shop, odd, "folded", "--focus", "名前").read_text() == "main;名前 ü 2\n"


def test_pstats_reads_an_export_of_calls(shop):
    script = shop.script("def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(10)")
    recording = shop.record(sys.executable, script, options="--method calls")
    stats = pstats.Stats(str(export(shop, recording, "pstats")))
    outermost, calls, _, whole, callers = stats.stats[str(script), 6, "app.fib"]
    assert (outermost, calls, sorted(each[0] for each in callers.values())) == (1, 177, [1, 176])
    assert whole * 1e9 == pytest.approx(recording.function("fib")["inclusive_elapsed_time"])


@needs("callgrind_annotate")
def test_callgrind_annotate_reads_an_export(shop, real):
    text = shop.run("callgrind_annotate", "--inclusive=yes", export(shop, real, "callgrind")).stdout
    assert re.search(rf"{real.function('twice')['inclusive_time']:,} .*app.twice", text)


@needs("go")
def test_go_reads_an_export(shop, real):
    path = export(shop, real, "pprof")
    text = shop.run(
        "go", "tool", "pprof", "-top", "-nodefraction=0", "-sample_index=samples", path
    ).stdout
    assert re.search(rf" {real.function('twice')['inclusive_samples']} +\S+% +app.twice", text)


def test_parquet_has_a_row_for_each_sample(shop, real):
    table = duckdb.read_parquet(str(export(shop, real, "parquet")))
    found = table.filter("list_contains(stack, 'app.twice')").aggregate("sum(time)").fetchall()
    assert found == [(real.function("twice")["inclusive_time"],)]


def test_firefox_has_each_stack(shop, odd):
    (thread,) = json.loads(gzip.decompress(export(shop, odd, "firefox").read_bytes()))["threads"]

    def path(stack):
        if stack is None:
            return ()
        function = thread["frameTable"]["func"][thread["stackTable"]["frame"][stack]]
        name = thread["stringArray"][thread["funcTable"]["name"][function]]
        return (*path(thread["stackTable"]["prefix"][stack]), NAMES.index(name))

    samples = thread["samples"]
    assert dict(zip(map(path, samples["stack"]), samples["weight"], strict=True)) == STACKS


def test_runs_at_different_rates_are_weighed_by_time(shop):
    for name, rate in (("fast", 2000), ("slow", 200)):
        script = shop.script(f"def {name}(): burn(0.2)\n{name}()")
        (shop.folder / "runs").mkdir(exist_ok=True)
        shop.record(sys.executable, script, options=f"--rate {rate}", output=f"runs/{name}")
    back = Recording(export(shop, Recording(shop.folder / "runs"), "folded"))
    fast, slow = (back.function(name)["inclusive_samples"] for name in ("fast", "slow"))
    with by_the_clock():
        assert fast == pytest.approx(slow, rel=0.2)
