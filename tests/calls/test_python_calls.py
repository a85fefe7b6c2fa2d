"""Counts and times of calls in Python programs."""

import os
import subprocess
import sys

import pytest
from pytest import approx
from support import by_the_clock

CALLS = "--method calls"


def counts(recording, *names, column="calls", **options):
    rows = recording.rows("functions", **options)
    return [
        sum(row[column] for row in rows if f".{row['function_name']}".endswith(f".{name}"))
        for name in names
    ]


def test_counts_are_exact(shop, python):
    script = shop.script("""
        import asyncio, cmath, collections, os, threading
        class Grid:
            def __init__(self): self.cells = collections.deque()
            def __getitem__(self, index): return index
            @property
            def size(self): return 1
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def fail(): raise KeyError([0] * 1000)  # It outlasts its probes.
        def three():
            yield 1; yield 2; yield 3
        async def ticker():
            for _ in range(10): await asyncio.sleep(0)
        def hot(count):
            for number in range(count):
                grid = Grid(); grid[number]; grid.size
                grid.cells.rotate(); bound = grid.cells.reverse; bound()
                cmath.sqrt(number); len("ab"); max(1, 2); bytes.fromhex("00")
                try: fail()
                except KeyError: pass
                try: cmath.log("text")
                except TypeError: pass
                for _ in three(): pass
        hot(1000); fib(15); asyncio.run(ticker())
        thread = threading.Thread(target=hot, args=[200], name="other"); thread.start(); thread.join()
        if os.fork() == 0:
            hot(30); os._exit(0)
        os.wait()
    """)
    recording = shop.record(python, "-Wignore", script, options=CALLS)
    each = ["Grid.__init__", "Grid.__getitem__", "Grid.size", "deque.rotate", "deque.reverse"]
    each += ["cmath.sqrt", "cmath.log", "app.fail", "app.three"]
    assert counts(recording, *each) == [1230] * len(each)
    assert (
        counts(recording, "len", "max", "bytes.fromhex", thread=("other",), focus=("hot",))
        == [200] * 3
    )
    assert counts(recording, "app.fib", "app.ticker", "app.hot") == [1973, 1, 3]
    assert counts(recording, "app.three", "app.ticker", column="resumes") == [3690, 10]
    assert counts(recording, "app.hot", frames="python") == [3]
    callers = recording.rows("caller-callee", function="fib")
    assert {r["function_name"]: r["calls"] for r in callers if r["type"] == 1} == {
        "app.fib": 1972,
        "app.<module>": 1,
    }
    for row in recording.rows("call-tree", focus=(r"app\.(fail|fib)",)):
        assert 0 <= row["exclusive_application_time"] <= row["exclusive_cpu_time"]
        assert (
            row["exclusive_cpu_time"]
            <= row["exclusive_elapsed_time"]
            <= row["inclusive_elapsed_time"]
        )
    assert ("<module>", "hot", "fail") in recording.stacks("elapsed_time")


@pytest.mark.parametrize("is_sandboxed", [False, True], ids=["perf", "perf denied"])
def test_a_sleep_is_elapsed_time_with_a_transition(shop, is_sandboxed):
    script = shop.script("""
        def nap(seconds): time.sleep(seconds)
        def lazy():
            time.sleep(0.03); yield; time.sleep(0.03)
        def timed(work, argument):
            start = time.perf_counter(); work(argument)
            return time.perf_counter() - start
        naps = [timed(nap, seconds) for seconds in (0.02, 0.04, 0.09)]
        print([min(naps), sum(naps) / 3, max(naps), min(timed(list, lazy()) for _ in range(2))])
        burn(0.1)
    """)
    under = shop.sandbox() if is_sandboxed else ()
    recording = shop.record(sys.executable, script, options=CALLS, under=under)
    nap, lazy = recording.function("nap"), recording.function("lazy")
    extremes = [nap[f"{form}_inclusive_elapsed_time"] / 1e9 for form in ("min", "avg", "max")]
    with by_the_clock():
        assert extremes == approx(recording.printed[:3], abs=0.005)
        assert extremes == sorted(set(extremes))
    assert nap["inclusive_transitions"] >= 3
    with by_the_clock():
        assert nap["inclusive_application_time"] < 1e6
        assert nap["inclusive_cpu_time"] < 5e6
    assert recording.function("time.sleep")["exclusive_application_time"] == 0
    with by_the_clock():
        assert lazy["min_inclusive_elapsed_time"] / 1e9 == approx(recording.printed[3], abs=0.005)
    burn = recording.function("burn")
    with by_the_clock():
        assert (burn["inclusive_cpu_time"] + burn["inclusive_probe_overhead"]) / 1e9 == approx(
            0.1, rel=0.1
        )
    lines = {row["source_text"].strip(): row for row in recording.rows("source", function="lazy")}
    with by_the_clock():
        assert lines["time.sleep(0.03); yield; time.sleep(0.03)"]["inclusive_elapsed_time"] > 115e6


def test_time_filters(shop):
    script = shop.script("""
        def early(): pass
        def late(): pass
        for _ in range(500): early()
        time.sleep(0.4)
        for _ in range(700): late()
    """)
    recording = shop.record(sys.executable, script, options=CALLS)
    middle = recording.profile.run.wall_time / 1e9 - 0.25
    with by_the_clock():
        assert counts(recording, "early", "late", end=middle) == [500, 0]
        assert counts(recording, "early", "late", start=middle) == [0, 700]
    window = recording.table("functions", start=middle, end=middle + 0.05).totals
    with by_the_clock():
        assert window["elapsed_time"] == approx(0.05e9, rel=0.05)


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_calls_that_never_return(shop, ending):
    script = shop.script(f"""
        import os, threading
        def tiny(): pass
        def stuck(): begun.set(); time.sleep(60)
        begun = threading.Event()
        def main():
            threading.Thread(target=stuck, daemon=True).start(); begun.wait()
            for _ in range(5000): tiny()
            time.sleep(0.2)
            {ending}
        main()
    """)
    recording = shop.record_unharmed(sys.executable, script, options=CALLS)
    assert counts(recording, "tiny", "stuck", "app.main") == [5000, 1, 1]
    with by_the_clock():
        assert recording.function("stuck")["inclusive_elapsed_time"] / 1e9 == approx(0.2, abs=0.06)
        assert recording.function("stuck")["inclusive_cpu_time"] < 0.03e9


def test_recursion_and_other_tracers_work_as_alone(shop, python):
    deepest = 40_000 if python == sys.executable else 2000  # The laws take long at that depth.
    script = shop.script(f"""
        import dis, sys, threading
        def probe(depth=0):
            try: return probe(depth + 1)
            except RecursionError: return depth
        def dive(depth): return depth and dive(depth - 1)
        def watched(): return len("a")
        print(probe(), sys.getprofile(), sys.gettrace(), sys.getrefcount(object()), sorted(sys.modules))
        sys.setrecursionlimit(200_000)
        dive({deepest})
        thread = threading.Thread(target=dive, args=[{deepest}]); thread.start(); thread.join()
        for install in (sys.setprofile, sys.settrace):
            events = []
            def note(frame, event, argument):
                events.append(event); return note
            install(note); watched(); install(None)
            print(events)
        print(watched.__code__.co_code)
    """)
    recording = shop.record_unharmed(python, script, options=CALLS)
    assert counts(recording, "dive", "watched") == [2 * deepest + 2, 2]


def test_beside_the_profile_module(shop, python):
    script = shop.script("def tiny(): pass\nfor _ in range(100): tiny()")
    recording = shop.record(python, "-m", "profile", script, options=CALLS)
    assert counts(recording, "app.tiny") == [100]
    assert " 100 " in recording.result.stdout


def test_beside_coverage(shop):
    script = shop.script("def tiny(): pass\nfor _ in range(100): tiny()")
    recording = shop.record(sys.executable, "-m", "coverage", "run", script, options=CALLS)
    assert counts(recording, "app.tiny") == [100]
    assert "app.py" in subprocess.getoutput(
        f"cd {shop.folder}; {sys.executable} -m coverage report"
    )


def test_extension_functions(shop):
    script = shop.script("""
        import numpy as np
        random = np.random.default_rng(1)
        def work():
            for _ in range(50): np.sqrt(np.zeros(3)).tolist(); random.permutation(3)
        work()
    """)
    recording = shop.record(sys.executable, script, options=CALLS)
    names = ["numpy.sqrt", "numpy.zeros", "numpy.ndarray.tolist", "Generator.permutation"]
    assert counts(recording, *names, focus=("app.work",)) == [50] * 4


def test_include_and_exclude(shop, python):
    script = shop.script("""
        import json
        def inner(): json.dumps([1]); abs(1)
        def middle(): inner(); ord("a")
        def outer(): middle()
        for _ in range(20): outer()
    """)
    options = f"{CALLS} --include app,json.dum* --exclude middle --exclude builtins.isinstance"
    recording = shop.record(python, script, options=options)
    rows = recording.rows("call-tree", root="outer", sort="name:asc")
    assert [(row["level"], row["name"], row["calls"]) for row in rows] == [
        (0, "app.outer", 20),
        (1, "app.inner", 20),
        (2, "builtins.abs", 20),
        (2, "json.dumps", 20),
    ]


def test_totals_stay_right_past_the_path_limit(shop):
    script = shop.script("""
        def left(depth): depth and (left(depth - 1), right(depth - 1))
        def right(depth): depth and (left(depth - 1), right(depth - 1))
        left(13)
    """)
    recording = shop.record(
        sys.executable, script, options=f"{CALLS} --include app --max-paths 100"
    )
    assert counts(recording, "left", "right") == [2**13, 2**13 - 1]
    assert len(recording.profile.stacks) < 1000
    assert "--max-paths" in recording.warnings


@pytest.mark.parametrize("crowd", ["import crowd", "left(11)"])
def test_later_lines_keep_their_place_past_the_path_limit(shop, python, crowd):
    fork = "".join(
        f"def {name}(depth): depth and (left(depth - 1), right(depth - 1))\n"
        for name in ("left", "right")
    )
    shop.write("crowd.py", fork, "left(11)")
    script = shop.script(f"""{fork}
def inner(): time.sleep(0.05)
def work(): inner(), left(3)
{crowd}
work()
""")
    options = f"{CALLS} --max-paths 200 --include app,crowd,importlib"
    recording = shop.record(python, script, options=options)
    stacks = recording.stacks("elapsed_time")
    assert ("<module>", "work", "inner", "sleep") in stacks
    lines = {row["source_text"]: row for row in recording.rows("source", function="app.<module>")}
    assert lines["work()"]["inclusive_elapsed_time"] >= 0.049e9
    assert recording.function("work")["inclusive_elapsed_time"] >= 0.049e9
    if crowd.startswith("import"):
        assert not any("[path limit]" in stack and "work" in stack for stack in stacks)


def test_a_module_keeps_its_lines_after_a_large_import(shop):
    shop.script("import asyncio\ndef work(): time.sleep(0.05)\nwork()", name="job.py")
    recording = shop.record(sys.executable, "-c", "import job", options=f"{CALLS} --max-paths 500")
    assert any(
        stack[-3:] == ("<module>", "work", "sleep") for stack in recording.stacks("elapsed_time")
    )
    assert recording.function("job.<module>")["inclusive_elapsed_time"] >= 0.049e9


@pytest.mark.parametrize("call", ["import crowd", "import library; library.run()"])
def test_libraries_give_up_their_lines_before_any_path(shop, call):
    """Two sites on each of 12 levels would make 8,190 paths."""
    levels = [f"def f{n}():\n    f{n + 1}()\n    f{n + 1}()\n" for n in range(12)]
    # An empty function may have no time left once the probes' overhead is taken off.
    shop.write("site-packages/library.py", *levels, "def f12(): [0] * 1000\ndef run(): f0()")
    shop.write("site-packages/crowd.py", "import library\nlibrary.run()")
    script = shop.script(f"""
        import sys
        sys.path.append("site-packages")
        {call}
        def mine(): pass
        for _ in range(3): mine()
    """)
    options = f"{CALLS} --max-paths 1600 --include app,library,crowd,_find_and_load"
    recording = shop.record(sys.executable, script, options=options)
    assert counts(recording, "f1", "f6", "f12") == [2, 2**6, 2**12]
    stacks = recording.stacks("elapsed_time")
    assert [stack[-13:] for stack in stacks if stack[-1] == "f12"] == [
        tuple(f"f{n}" for n in range(13))
    ]
    assert "--max-paths" not in recording.warnings
    lines = {row["source_text"]: row for row in recording.rows("source", function="app.<module>")}
    assert lines["for _ in range(3): mine()"]["inclusive_probe_overhead"] > 0
    for function, lacks_lines in (("f11", True), ("app.<module>", False)):
        warnings = " ".join(recording.table("source", function=function).warnings)
        assert ("stand on the first line" in warnings) == lacks_lines
    with_lines = shop.record(sys.executable, script, options=f"{options} --mine library")
    assert "--max-paths" in with_lines.warnings


def test_code_in_the_place_of_freed_code_has_its_own_calls(shop, python):
    script = shop.script("""
        def lasting(): pass
        def run(function): function(), lasting()
        for number in range(600):
            names = {"lasting": lasting}
            exec(f"def passing{number % 3}(): " + "lasting(), " * (number % 3 + 1), names)
            run(names.popitem()[1])
    """)
    recording = shop.record(python, script, options=CALLS)
    assert counts(recording, "passing0", "passing1", "passing2") == [200, 200, 200]
    assert counts(recording, "lasting") == [600 + 200 * (1 + 2 + 3)]


def test_size_follows_paths_and_not_calls(shop):
    script = shop.script("import sys\ndef tiny(): pass\nfor _ in range(int(sys.argv[1])): tiny()")
    sizes = [
        os.path.getsize(shop.record(sys.executable, script, count, options=CALLS).path)
        for count in ("1000", "5000000")
    ]
    with by_the_clock():  # Each slice of time has rows of its own.
        assert sizes[1] < 1.2 * sizes[0]


def test_greenlets_may_switch_deep_in_a_recursion(shop):
    script = shop.script("""
        import greenlet, threading
        def descend(depth, main): return descend(depth - 1, main) if depth else main.switch()
        def after(): print("done")
        def run():
            other = greenlet.greenlet(descend)
            other.switch(900, greenlet.getcurrent()), other.switch(), after()
        threading.stack_size(1 << 18)
        threading.Thread(target=run).start()
    """)
    recording = shop.record_unharmed(sys.executable, script, options="--method calls")
    assert recording.function("after")["calls"] == 1
