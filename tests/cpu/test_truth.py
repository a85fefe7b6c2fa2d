"""CPU samples against the program's own clocks."""

import subprocess
import sys

import pytest
from pytest import approx
from support import SLOWNESS, by_the_clock, on_few_pythons

KINDS_OF_WORK = """
    import json, os, zlib
    data = os.urandom(1 << 16)
    def loop():
        for _ in range(150_000): pass
    def tiny(): pass
    def small_calls():
        for _ in range(60_000): tiny()
    def library():
        zlib.compress(data)
    def system_calls():
        for _ in range(20): os.urandom(1 << 15)
    spent = dict.fromkeys(["loop", "small_calls", "library", "system_calls"], 0)
    while sum(spent.values()) < 3:
        for name in spent:
            start = time.thread_time()
            for _ in range(12): globals()[name]()
            spent[name] += time.thread_time() - start
    print(json.dumps(spent))
"""


@pytest.mark.parametrize("is_sandboxed", [False, True], ids=["perf", "perf denied"])
def test_shares_match_the_thread_clock(shop, is_sandboxed):
    under = shop.sandbox() if is_sandboxed else ()
    recording = shop.record(sys.executable, shop.script(KINDS_OF_WORK), under=under)
    truth = recording.printed
    seen = {name: recording.seconds_in(name) for name in truth}
    for name in truth:
        share = truth[name] / sum(truth.values())
        with by_the_clock():
            assert seen[name] / sum(seen.values()) == approx(share, abs=0.03), name
    assert ("Perf events were denied" in recording.warnings) == is_sandboxed


@pytest.mark.parametrize("rate", [100, 1000, 10_000])
def test_total_matches_the_kernel_at_any_rate(shop, rate):
    # It seldom reads its clock: a period that ends in that system call has no sample.
    program = shop.compile(f"""
        KEEP void spin(void) {{
            for (double end = cpu() + 0.8, left; (left = end - cpu()) > 0;)
                for (volatile int i = left * 1e8 / {SLOWNESS} + 20000; i > 0; i--) {{}}
        }}
        int main() {{ spin(); }}
    """)
    recording = shop.record(program, options=f"--rate {rate}")
    check = recording.self_check
    with by_the_clock():
        assert check["recorded_cpu_time"] + check["estimated_cpu_time"] == approx(
            check["kernel_cpu_time"], rel=0.05
        )
        assert recording.function("spin")["inclusive_samples"] == approx(0.8 * rate, rel=0.05)
        assert len(recording.events("samples")) > 0.6 * rate
    assert recording.profile.run.longest_period is None


def test_alternating_chains_never_mix(shop, python):
    script = shop.script("""
        def a3(): pass
        def a2(): a3()
        def a1(): a2()
        def b3(): yield 1
        def b2(): return sum(b3())
        def b1(): b2()
        def main():
            end = time.thread_time() + 0.4
            while time.thread_time() < end:
                for _ in range(1000): a1(); b1()
        main()
    """)
    recording = shop.record(python, script, options="--rate 10000")
    stacks = recording.stacks(frames="python", focus=(r"\.[ab]\d$",))
    chains = [("<module>", "main", f"{x}1", f"{x}2", f"{x}3") for x in "ab"]
    possible = {chain[:length] for chain in chains for length in (3, 4, 5)}
    assert set(stacks) <= possible
    assert set(chains) <= set(stacks)


def test_callbacks_are_in_call_order(shop, python):
    source = "void visit(void (*callback)(void)) { callback(); }"
    library = shop.compile(source, "-shared", "-fPIC", output="libvisit.so")
    script = shop.script(f"""
        import ctypes
        library = ctypes.CDLL({str(library)!r})
        class Job:
            def inner(self): library.burn(ctypes.c_double(0.3))
            def outer(self): library.visit(ctypes.CFUNCTYPE(None)(self.inner))
        Job().outer()
    """)
    recording = shop.record(python, script)
    wanted = ("<module>", "outer", "visit", "inner", "burn")
    stacks = recording.stacks(focus=("^burn$",))
    assert {tuple(name for name in stack if name in wanted) for stack in stacks} == {wanted}
    with by_the_clock():
        assert recording.seconds_in("app.Job.inner") == approx(0.3, rel=0.1)
    assert not any("_PyEval" in name for stack in stacks for name in stack)


@on_few_pythons
def test_a_sleeping_thread_gets_nothing(shop, python):
    script = shop.script("""
        import threading
        def nap(): time.sleep(0.3)
        threads = [threading.Thread(target=nap, name="sleeper"),
                   threading.Thread(target=burn, args=[0.3], name="wörker")]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """)
    rows = shop.record(python, script).rows("threads")
    spent = {row["thread_name"]: row["inclusive_time"] / 1e9 for row in rows}
    assert spent.keys() == {"MainThread", "sleeper", "wörker"}
    with by_the_clock():
        assert spent["sleeper"] < 0.01
        assert spent["wörker"] == approx(0.3, rel=0.05)


def test_lines_and_the_collector(shop, python):
    script = shop.write(
        "app.py",
        """
        import gc, time
        def work():
            while time.thread_time() < 0.25:
                sum(range(50_000))
            heap = [[] for _ in range(100_000)]
            while time.thread_time() < 0.5:
                gc.collect()
        work()
        """,
    )
    recording = shop.record(python, script)
    top = recording.rows("lines", module=("app",))[0]
    assert (top["line_number"], top["source_text"]) == (4, "sum(range(50_000))")
    with by_the_clock():
        assert recording.seconds_in("[garbage collection]") > 0.15
    listing = recording.rows("source", function="work", asm=True)
    instructions = [row for row in listing if row["kind"] == "instruction"]
    hottest = max(instructions, key=lambda row: row["exclusive_samples"])
    assert "CALL" in hottest["source_text"]


def test_code_that_is_made_and_freed_keeps_its_name(shop, python):
    script = shop.script("""
        for number in range(100):
            names = {"burn": burn}
            exec(f"def made_{number % 2}(): burn({0.001 + number % 2 * 0.004})", names)
            names.pop(f"made_{number % 2}")()
    """)
    recording = shop.record(python, script, options="--rate 5000")
    with by_the_clock():
        assert recording.seconds_in("made_0") == approx(0.05, abs=0.025)
        assert recording.seconds_in("made_1") == approx(0.25, abs=0.04)


def test_threads_shorter_than_a_period_get_their_share(shop):
    program = shop.compile("""
        double spent;
        KEEP void *brief(void *unused) { double t = cpu(); burn(0.0004); spent += cpu() - t; }
        int main() {
            for (int i = 0; i < 1000; i++) {
                pthread_t thread; pthread_create(&thread, 0, brief, 0); pthread_join(thread, 0);
            }
            printf("%f", spent);
        }
    """)
    recording = shop.record(program)
    assert len(recording.profile.threads) == 1001
    with by_the_clock():
        assert recording.seconds_in("brief") == approx(recording.printed, rel=0.15)


def test_deep_stacks(shop):
    script = shop.script("""
        import sys
        sys.setrecursionlimit(30_000)
        def dive(depth): return dive(depth - 1) if depth else burn(0.2)
        def deep(): dive(3000)
        deep()
        dive(20_000)
    """)
    recording = shop.record(sys.executable, script)
    with by_the_clock():
        assert recording.seconds_in("deep") == approx(0.2, rel=0.2)
        assert recording.seconds_in("burn") == approx(0.4, rel=0.2)
        assert recording.self_check["cut_stacks"] == approx(200, rel=0.3)


def test_a_run_that_waits_says_so(shop):
    findings = shop.record("sleep", "0.5").table("summary").findings
    with by_the_clock():
        assert any("--method wall" in finding.text for finding in findings)


@pytest.mark.parametrize(("method", "measure"), [("cpu", "samples"), ("memory", "allocations")])
def test_a_greenlets_stack_is_whole_and_its_own(shop, method, measure):
    """Above its start lie the frames that others have left on the thread's stack."""
    script = shop.script("""
        import greenlet
        def work():
            for _ in range(20): burn(0.005), main.switch()
        def start(depth): return list(map(start, [depth - 1])) if depth else worker.switch()
        main, worker = greenlet.getcurrent(), greenlet.greenlet(work)
        for depth in range(20, 0, -1): start(depth)
    """)
    recording = shop.record(sys.executable, script, options=f"--method {method}")
    paths = [path for path in recording.stacks(measure) if "burn" in path]
    assert paths
    for path in paths:
        assert "work" in path
        assert not {"[stack cut]", "start", "<module>", "_start", "g_switch"} & set(path)


def test_native_frames_keep_their_place_in_a_greenlet(shop, python):
    if subprocess.run([python, "-c", "import greenlet"], capture_output=True).returncode:
        pytest.skip("this interpreter has no greenlet")
    script = shop.script("""
        import greenlet
        def key(_): burn(0.1); return 0
        def middle(): sorted([1], key=key)
        greenlet.greenlet(middle).switch()
    """)
    paths = [
        path
        for path in shop.record(python, script).stacks("samples", frames="all")
        if "key" in path
    ]
    assert paths
    for path in paths:
        between = path[path.index("middle") : path.index("key")]
        # A stripped interpreter has no names for the functions that sort.
        assert any("sort" in name or "+0x" in name for name in between)
