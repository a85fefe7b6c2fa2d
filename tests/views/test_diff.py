import json
import marshal
import random
import sys

import numpy as np
import pytest
from support import by_the_clock

from cutaway.compare.comparison import Comparison
from cutaway.compare.gate import regressions
from cutaway.loading import open_profile
from cutaway.query.query import Query

BASE = {"main;parse": 3000, "main;draw;fill": 5000, "main;draw": 500, "main;log": 30}


def folded(stacks):
    return "".join(f"{stack} {count}\n" for stack, count in stacks.items())


@pytest.fixture
def failing(shop):
    """The names that fail a gate of 10% between two lists of runs."""

    def names(base, new):
        sides = (
            [open_profile(shop.write("run", folded(run))) for run in side] for side in (base, new)
        )
        return [each.name for each in regressions(Comparison(*sides).table(Query("functions")), 10)]

    return names


def diff(shop, *arguments):
    result = shop.cutaway("diff", *arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["rows"]


def test_a_regression_heads_the_list_and_fails_the_gate(shop):
    shop.write("a", folded(BASE))
    shop.write("b", folded(BASE | {"main;parse": 3900, "main;draw;fill": 4999, "main;log": 39}))
    rows = diff(shop, "a", "b")
    assert [
        (
            r["function_name"],
            r["exclusive_samples_change"],
            r["inclusive_samples_change"],
            r["verdict"],
        )
        for r in rows[:4]
    ] == [
        ("parse", 900, 900, "more"),
        ("main", 0, 908, "more"),
        ("log", 9, 9, "noise"),
        ("fill", -1, -1, "noise"),
    ]
    result = shop.cutaway("diff", "a", "b", "--fail-over", "10%")
    assert result.returncode == 1
    assert "parse 3,000 → 3,900 (+900, +30.0%)" in result.stderr
    assert shop.cutaway("diff", "a", "b", "--fail-over", "35").returncode == 0
    assert shop.cutaway("diff", "b", "a", "--fail-over", "10%").returncode == 0


def test_sampling_error_rarely_fails_the_gate(failing):
    chance = np.random.default_rng(1)

    def run():
        return [{f"main;f{n}": chance.poisson(2000 // n) for n in range(1, 40)}]

    assert sum(bool(failing(run(), run())) for _ in range(40)) <= 2


def test_repeats_are_judged_by_their_spread(failing):
    chance = random.Random(2)

    def runs(mean, spread):
        return [BASE | {"main;parse": round(chance.gauss(mean, spread))} for _ in range(5)]

    assert failing(runs(3000, 900), runs(3600, 900)) == []
    assert failing(runs(3000, 60), runs(3600, 60)) == ["parse"]
    assert failing(runs(3000, 60), runs(3900, 60)[:1])[0] == "parse"


def test_a_new_name_is_no_regression_but_new_work_is(failing):
    renamed = {stack.replace("parse", "read"): count for stack, count in BASE.items()}
    assert failing([BASE], [renamed]) == []
    assert failing([BASE], [BASE | {"main;check": 500}]) == ["check"]


def test_code_is_matched_across_checkouts_and_moved_lines(shop):
    source = "def work():\n{}    burn(0.1)\n    burn({})\nwork()\n"
    shop.record(sys.executable, shop.script(source.format("", 0.1), "old/app.py"), output="a")
    moved = "# moved\n\n" + source.format("    size = 1\n", 0.4)
    shop.record(sys.executable, shop.script(moved, "new/app_2.py"), output="b")
    (work,) = (row for row in diff(shop, "a", "b") if row["function_name"].endswith(".work"))
    with by_the_clock():
        assert work["inclusive_time_change"] == pytest.approx(3e8, rel=0.15)
    lines = {
        row["source_text"]: round(row["inclusive_time_change"] / 1e8)
        for row in diff(shop, "a", "b", "--by", "line")
        if row["function_name"].endswith(".work") and row["source_text"].startswith("burn")
    }
    assert lines.keys() == {"burn(0.1)", "burn(0.4)"}
    with by_the_clock():
        assert lines == {"burn(0.1)": 0, "burn(0.4)": 3}


def test_types_and_locks(shop):
    script = shop.script(
        """
        import sys, threading
        class Point: pass
        points = [Point() for _ in range(int(sys.argv[1]))]
        gate = threading.Lock()
        with gate:
            thread = threading.Thread(target=lambda: gate.acquire())
            thread.start(), time.sleep(len(points) / 1e4)
        """
    )
    for name, count in (("a", "1000"), ("b", "6000")):
        shop.record(
            sys.executable, script, count, options="--method contention,memory", output=name
        )
    (point,) = (row for row in diff(shop, "a", "b", "--by", "type") if "Point" in row["type_name"])
    assert (point["allocations_change"], point["verdict"]) == (5000, "more")
    lock = diff(shop, "a", "b", "--by", "lock")[0]
    assert lock["resource_name"] == "gate"
    with by_the_clock():  # A change in the machine's speed widens what counts as noise.
        assert lock["verdict"] == "more"
    filtered = diff(shop, "a", "b", "--by", "type", "--type", point["type_name"])
    assert [row["allocations_change"] for row in filtered] == [5000]
    assert "different methods" in shop.refusal("diff", "a", shop.write("c", "a 1"))


def test_a_new_name_excuses_nothing_else(failing):
    new = {"main;read": 3000, "main;draw;fill": 3000, "main;draw": 2500, "main;log": 30}
    assert failing([BASE], [new]) == ["draw"]


def test_files_of_one_name_stay_apart_and_a_filter_may_fit_one_side(shop):
    shop.write("a", "load (a/__init__.py:1) 1000\nload (b/util.py:1) 2000\nload (c/util.py:1) 900")
    shop.write("b", "load (d/__init__.py:1) 1000\nload (b/util.py:1) 900\nload (c/util.py:1) 2000")
    changes = {r["module_name"]: r["exclusive_samples_change"] for r in diff(shop, "a", "b")}
    assert changes == {"a": -1000, "d": 1000, "b.util": -1100, "c.util": 1100}
    assert [row["new_exclusive_samples"] for row in diff(shop, "a", "b", "--module", "d")] == [1000]


def test_a_leak_and_a_crash_do_not_pass(shop):
    script = shop.script(
        """
        import sys
        kept = []
        for _ in range(30):
            kept.append(bytearray(10**6))
            if sys.argv[1] != "leak": kept.clear()
        sys.exit(sys.argv[1] == "crash")
        """
    )
    for name in ("good", "leak", "crash"):
        shop.record(
            sys.executable,
            script,
            name,
            options="--method memory",
            output=name,
            status=name == "crash",
        )
    leak, crash = (shop.cutaway("diff", "good", n, "--fail-over", "10") for n in ("leak", "crash"))
    assert (leak.returncode, crash.returncode) == (1, 2)
    assert "live bytes at peak" in leak.stderr


def test_a_filter_may_fit_one_side_of_files_without_stacks(shop):
    old = {("old.py", 1, "load"): (1, 1, 2.0, 2.0, {})}
    new = old | {("new.py", 1, "check"): (1, 1, 3.0, 3.0, {})}
    for name, entries in (("a", old), ("b", new)):
        (shop.folder / name).write_bytes(marshal.dumps(entries))
    (row,) = diff(shop, "a", "b", "--module", "new")
    assert (row["base_exclusive_elapsed_time"], row["new_exclusive_elapsed_time"]) == (0, 3e9)


def test_a_change_in_a_library_is_led_by_the_users_code_that_calls_it(shop):
    source = "import os, zlib\ndef pack():\n    zlib.compress(os.urandom({}))\npack()\n"
    for name, size in (("a", 100_000), ("b", 12_000_000)):
        script = shop.write(f"in_{name}/app.py", source.format(size))
        shop.record(sys.executable, script, output=name)
    assert diff(shop, "a", "b", "--by", "line")[0]["location"] == "app.py:3"
    assert "over 25%: app.pack " in shop.cutaway("diff", "a", "b", "--fail-over", "25%").stderr
