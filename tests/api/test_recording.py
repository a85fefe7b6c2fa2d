import sys
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from support import BURN_PY, ROOT, UNTIL_BLOCKED_PY, Recording, by_the_clock, table_of

import cutaway
from cutaway.store.derived import DerivedStore, Member
from cutaway.store.hiding import without_stacks
from cutaway.store.stretch import stretch_of
from soak.laws import broken_in_tables


def run(shop, source, *names):
    result = shop.run(
        sys.executable, "-Werror", shop.write("app.py", BURN_PY, UNTIL_BLOCKED_PY, source)
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return [Recording(shop.folder / name, result) for name in names]


def test_blocks_are_recorded_on_all_threads_and_in_children(shop):
    first, second = run(
        shop,
        """
        import cutaway, os, subprocess, sys, threading
        def outside(): burn(0.1)
        def inside(): burn(0.2)
        def older():
            for _ in range(2): go.acquire(); burn(0.15); done.release()
        def newer(): burn(0.1)
        go, done = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=older, name="older", daemon=True).start()
        for name in ("first", "second"):
            outside()
            with cutaway.record(name):
                go.release(), done.acquire(), inside()
                if name == "first":
                    thread = threading.Thread(target=newer); thread.start(); thread.join()
                    subprocess.run([sys.executable, "-c", "def child(): sum(range(5_000_000))\\nchild()"])
        """,
        "first",
        "second",
    )
    for recording in (first, second):
        with by_the_clock():
            assert recording.seconds_in("inside") == approx(0.2, abs=0.02)
            assert recording.seconds_in("older", thread=("older",)) == approx(0.15, abs=0.02)
        names = {row["function_name"] for row in recording.rows("functions")}
        assert not any(name.endswith((".outside", "Recording.__exit__")) for name in names)
        with by_the_clock():
            assert recording.self_check["recorded_cpu_time"] == approx(
                recording.self_check["kernel_cpu_time"], rel=0.05
            )
    with by_the_clock():
        assert first.seconds_in("newer") == approx(0.1, abs=0.02)
    assert first.seconds_in("child") > 0
    assert len(second.rows("processes")) == 1
    assert "app.newer" not in second.profile.functions.name


def test_every_method_in_turn(shop):
    calls, memory, contention, again = run(
        shop,
        """
        import asyncio, cutaway, ctypes, threading
        lock, kept = threading.Lock(), [bytes(1000) for _ in range(1000)]
        def tiny(): pass
        @cutaway.record("calls", "calls")
        def counted(depth):
            for _ in range(100): tiny()
            if depth: counted(depth - 1)
        counted(2), tiny()
        def allocate():
            import zlib
            kept[:] = [bytes(5000) for _ in range(100)], ctypes.CDLL(None).malloc(7_000_000)
        with cutaway.record("memory", "memory"): allocate()
        def release(): until_blocked(), time.sleep(0.1), lock.release()
        @cutaway.record("contention", method="contention")
        async def wait():
            lock.acquire(); threading.Thread(target=release).start()
            start = time.perf_counter(); lock.acquire(); print(time.perf_counter() - start)
        asyncio.run(wait())
        with cutaway.record("again", "calls,memory"):
            kept.clear(), tiny(), len(kept)
            time.sleep(0.05)
            for _ in range(1000000): pass
        """,
        *["calls", "memory", "contention", "again"],
    )
    assert (calls.function("tiny")["calls"], calls.function("counted")["calls"]) == (300, 3)
    assert memory.function("allocate")["live_bytes_at_end"] == approx(7.5e6, rel=0.02)
    resources = contention.rows("resources")
    assert "lock" in [row["resource_name"] for row in resources]
    with by_the_clock():
        assert resources[0]["resource_name"] == "lock"
        assert resources[0]["blocked_time"] == approx(contention.printed * 1e9, rel=0.1)
    assert (again.function("tiny")["calls"], again.function("builtins.len")["calls"]) == (1, 1)
    assert again.function("app.<module>")["exclusive_elapsed_time"] > 5e6
    assert 0 <= again.table("functions", method="memory").totals["live_bytes_at_end"] < 1e5


@pytest.mark.parametrize("method", ["cpu", "wall", "calls", "memory"])
def test_marks_and_pauses_under_the_launcher(shop, method):
    script = shop.script("""
        import cutaway, sys, threading
        def work(): burn(0.06); return bytes(1_000_000)
        def hidden(): work()
        def shown(): work()
        def other(): work()
        hidden()
        cutaway.resume()
        cutaway.mark("one"), shown()
        with cutaway.paused():
            with cutaway.paused(): hidden()
            hidden()
        cutaway.mark("two")
        with cutaway.paused(thread=True):
            thread = threading.Thread(target=other); thread.start(); hidden(); thread.join()
        print("numpy" in sys.modules)
    """)
    recording = shop.record_unharmed(sys.executable, script, options=f"--paused --method {method}")
    assert recording.result.stdout == "False\n"
    names = {row["function_name"] for row in recording.rows("functions")}
    assert {"app.shown", "app.other"} <= names
    with by_the_clock():
        assert "app.hidden" not in names or recording.seconds_in("hidden") < 0.003
    assert [row["name"] for row in recording.rows("marks")] == ["start", "one", "two", "end"]
    between = {
        row["function_name"]
        for row in cutaway.load(recording.path)
        .filter(start="one", end="two")
        .view("functions")
        .rows
    }
    assert between & {"app.shown", "app.other"} == {"app.shown"}
    with by_the_clock():
        assert "mostly_waiting" not in [each.kind for each in recording.table("summary").findings]


def test_loading_filtering_and_showing(shop):
    profile = cutaway.load(shop.write("x", "main;<b>$a$ 3\nmain;other 1\n"))
    view = profile.filter(focus="a\\$").view("functions")
    assert view.totals == {"samples": 3}
    assert view.to_pandas().set_index("function_name").inclusive_samples.to_dict() == {
        "<b>$a$": 3,
        "main": 3,
    }
    assert "&lt;b&gt;" in view._repr_html_()
    assert "<b>" not in view._repr_html_() + profile._repr_html_()
    assert "other" in repr(profile.view("call-tree"))
    with pytest.raises(TypeError, match="thread"):
        profile.filter(tread="x")
    with pytest.raises(cutaway.CutawayError, match="mark"):
        profile.filter(start="nowhere").view()


def test_the_cell_magic(shop):
    (printed,) = run(
        shop,
        r"""
        import json, os
        os.environ["IPYTHONDIR"] = "."
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "cutaway")
        shown = shell.run_cell("%%cutaway\ntotal = 0\nfor n in range(2_000_000):\n total += n\n").result
        roots = [row["name"] for row in shown.view("call-tree").rows]
        print(json.dumps([shown._repr_html_(), roots, shell.user_ns["total"]]))
        """,
        "",
    )
    page, roots, total = printed.printed
    assert "total += n" in page
    assert not any("run_cell" in name for name in roots)
    assert (roots[0], total) == ("cell 1.<module>", sum(range(2_000_000)))


@pytest.mark.parametrize("method", ["cpu", "calls"])
def test_the_pytest_plugin(shop, method):
    shop.script(
        "def test_slow(): burn(0.2)\ndef test_fails(): burn(0.05); assert False\n", "test_it.py"
    )
    pytest_alone = [sys.executable, "-m", "pytest", "-p", "no:xdist", "-p", "no:anyio", "-Werror"]
    result = shop.run(*pytest_alone, "--cutaway", f"--cutaway-method={method}")
    assert result.returncode == 1
    assert "test_it.py::test_slow" in result.stdout.partition(" cutaway =")[2]
    costliest = result.stdout.partition("Costliest tests\n")[2].partition("Recorded in")[0]
    ranked = [line.partition("::")[2] for line in costliest.splitlines()]
    assert sorted(ranked) == ["test_fails", "test_slow"]
    (path,) = shop.folder.glob("*.cutaway")
    recording = Recording(path)
    roots = [
        row["name"]
        for row in recording.rows("call-tree", depth=1)
        if row["function_kind"] != "marker"
    ]
    assert {"test_it.test_slow", "test_it.test_fails"} <= set(roots)
    with by_the_clock():
        assert ranked == ["test_slow", "test_fails"]
        assert roots[:2] == ["test_it.test_slow", "test_it.test_fails"]
    assert not any("pytest" in name or "pluggy" in name for name in roots)
    assert [row["name"] for row in recording.rows("marks")][1:3] == [
        "test_it.py::test_slow",
        "test_it.py::test_fails",
    ]


def test_marks_of_merged_files_keep_their_own_stretches(shop):
    script = shop.script(
        "import cutaway, sys\ncutaway.mark(sys.argv[1]); burn(0.2); cutaway.mark(7)"
    )
    for name in "ab":
        (shop.folder / "runs").mkdir(exist_ok=True)
        shop.record(sys.executable, script, name, output=f"runs/{name}")
    rows = cutaway.load(shop.folder / "runs").view("marks", columns=["name", "inclusive_time"]).rows
    costs = {row["name"]: row["inclusive_time"] for row in rows}
    with by_the_clock():
        assert [costs["a"], costs["b"]] == pytest.approx([2e8, 2e8], rel=0.1)


def test_recording_and_reading_leave_no_thread_behind(shop):
    run(
        shop,
        """
        import cutaway, os, numpy
        def threads(): return set(os.listdir("/proc/self/task"))
        before = threads()
        with cutaway.record("run") as recording: burn(0.05)
        cutaway.load("run").view("functions"), recording.profile.view()
        for _ in range(100):  # A thread that has been joined may still be listed.
            if threads() - before: time.sleep(0.01)
        assert threads() <= before
        import duckdb
        assert duckdb.sql("SELECT 7").fetchall() == [(7,)]
        """,
    )


def test_wall_time_of_a_block_that_awaits(shop):
    first, second = run(
        shop,
        """
        import asyncio, cutaway, os, threading
        async def fetch(): await asyncio.sleep(0.2)
        def blocks(): time.sleep(0.1)
        async def main():
            threads = set(os.listdir("/proc/self/task"))
            with cutaway.record("first", "wall"), cutaway.label(part="one"):
                await fetch()
                blocks()
                assert set(os.listdir("/proc/self/task")) <= threads
            with cutaway.record("second", "wall"):
                await asyncio.gather(fetch(), fetch())
        import numpy
        asyncio.run(main())
        """,
        "first",
        "second",
    )
    with by_the_clock():
        assert first.seconds_in("fetch") == approx(0.2, rel=0.05)
        assert first.seconds_in("blocks", label=("part=one",)) == approx(0.1, rel=0.1)
        assert second.table("summary").totals["await_time"] == approx(400e6, rel=0.05)
    assert not second.rows("labels")


@pytest.mark.parametrize("method", ["calls", "wall"])
def test_blocks_on_two_threads_get_a_profile_each(shop, method):
    recordings = run(
        shop,
        f"""
        import cutaway, threading
        def only_a(): time.sleep(0.005)
        def only_b(): time.sleep(0.005)
        began = dict(a=threading.Event(), b=threading.Event())
        def go(name, function):
            if name == "b": began["a"].wait(); function()
            with cutaway.record(name, "{method}"):
                began[name].set(); began["b"].wait()
                for _ in range(30): function()
        threads = [threading.Thread(target=go, args=each) for each in (("a", only_a), ("b", only_b))]
        for each in threads: each.start()
        for each in threads: each.join()
        """,
        "a",
        "b",
    )
    for recording, name in zip(recordings, ("app.only_a", "app.only_b"), strict=True):
        names = {row["function_name"] for row in recording.rows("functions")}
        assert {each for each in names if "only_" in each} <= {name}
        if method == "calls":
            assert recording.function(name)["calls"] == 30
        else:
            with by_the_clock():
                assert recording.seconds_in(name) > 0.12
        assert "recorded at the same time" in recording.warnings


@pytest.mark.parametrize("method", ["calls", "contention"])
def test_a_wait_that_is_older_than_a_block_counts_only_inside_it(shop, method):
    (recording,) = run(
        shop,
        f"""
        import cutaway
        lock = threading.Lock()
        def wait():
            with lock: pass
        def inner():
            with cutaway.record("inner", "{method}"):
                time.sleep(0.05), lock.release(), waiter.join()
        with cutaway.record("outer", "{method}"):
            lock.acquire()
            waiter, other = threading.Thread(target=wait, name="waiter"), threading.Thread(target=inner)
            waiter.start(), time.sleep(0.3), until_blocked(waiter), other.start(), other.join()
        """,
        "inner",
    )
    profile = recording.profile
    table, amount = ("calls", "elapsed_time") if method == "calls" else ("waits", "blocked_time")
    rows = recording.events(table)
    waited = getattr(rows, amount)[profile.threads.name[rows.thread] == "waiter"].sum()
    assert 0.045e9 < waited <= profile.run.wall_time


def test_polls_that_were_missed_outside_a_block_add_nothing_to_it():
    def stretched(scan):
        is_polled = scan.table == "states"
        return scan.adding(time="if(state = 0, time, time * 2)") if is_polled else scan

    whole = Recording(ROOT / "tests/recordings/v2-wall-contention-memory.cutaway").profile
    whole = replace(whole, store=DerivedStore(Member(whole.store, stretched)))
    block = stretch_of(whole, 0, whole.run.wall_time, ())
    for profile, is_too_long in ((whole, True), (block, False)):
        assert ("wall time <= the thread's life" in broken_in_tables(profile)) == is_too_long
    for row in table_of(block, "threads", method="wall", waits="all").rows:
        assert row["inclusive_time"] == pytest.approx(row["life_time"], abs=1e6)


@pytest.mark.parametrize("name", ["cpu", "wall-contention-memory"])
def test_hidden_samples_take_their_share_of_the_kernels_time(name):
    """Samples come in whole periods, so in a short block they may exceed the kernel's figure."""
    profile = Recording(ROOT / f"tests/recordings/v1-{name}.cutaway").profile
    sampled, chance = profile.sampled_cpu_time, np.random.default_rng(1)
    for kernel in (1, sampled // 3, sampled, sampled * 2):
        run = replace(profile.run, kernel_cpu_time=kernel, estimated_cpu_time=sampled // 2)
        for share in (0, 0.5, 1):
            is_hidden = chance.random(len(profile.stacks)) < share
            rest = without_stacks(replace(profile, run=run), is_hidden)
            kept = rest.sampled_cpu_time
            expected = kernel - (sampled - kept) if kernel > sampled else kernel * kept / sampled
            assert rest.run.kernel_cpu_time == approx(expected, abs=1)
            assert rest.run.estimated_cpu_time == approx(kept / 2, abs=2)
        assert kept == 0
