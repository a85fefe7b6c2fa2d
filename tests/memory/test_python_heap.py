import os
import sys

import pytest
from support import Recording, by_the_clock, short

MEMORY = "--method memory"


def test_objects_have_their_types_stacks_and_lives(shop, python):
    script = shop.script(
        """
        import sys, threading
        class Slotted: __slots__ = ("x",)
        class Plain: pass
        kept = [None] * 30000
        def make(kind, start):
            for i in range(start, start + 10000):
                kept[i] = kind()
        def blobs():
            for _ in range(200): bytes(100_000)
        make(Slotted, 0)
        thread = threading.Thread(target=make, args=[Plain, 10000], name="maker")
        thread.start(), thread.join()
        for _ in range(50):
            make(type("Brief", (), {"__slots__": ()}), 20000)
            make(type("Other", (), {"__slots__": ()}), 20000)
        kept[20000:] = []
        blobs()
        print([sys.getsizeof(Slotted()), sys.getsizeof(bytes(100_000))])
        """
    )
    recording = shop.record_unharmed(python, script, options=MEMORY)
    slotted, blob = recording.printed
    types = {row["type_name"]: row for row in recording.rows("types")}
    for name, count, live in (
        ("Slotted", 1e4, 1e4),
        ("Plain", 1e4, 1e4),
        ("Brief", 5e5, 0),
        ("Other", 5e5, 0),
    ):
        assert types[name]["allocations"] == pytest.approx(count, rel=0.001)
        assert types[name]["live_allocations_at_end"] == pytest.approx(live, abs=10)
    assert types["Slotted"]["live_bytes_at_end"] == pytest.approx(10000 * slotted, rel=0.001)
    assert types["Plain"]["thread_name"] == "maker"
    assert recording.function("blobs")["exclusive_bytes"] == pytest.approx(200 * blob, rel=0.001)
    heaviest = recording.stacks("allocations", type=("Slotted",)).most_common(1)[0][0]
    assert heaviest == ("<module>", "make")
    callers = recording.rows("caller-callee", function="blobs")
    assert [short(row["function_name"]) for row in callers] == ["<module>", "blobs"]
    line = max(recording.rows("source", function="blobs"), key=lambda row: row["exclusive_bytes"])
    assert "bytes(100_000)" in line["source_text"]


@pytest.mark.parametrize(
    "setting", ["PYTHONMALLOC=malloc", "PYTHONDEVMODE=1", "PYTHONTRACEMALLOC=1"]
)
def test_it_works_beside_tracemalloc_and_other_allocators(shop, setting):
    script = shop.script(
        """
        import tracemalloc
        def traced(): return [bytes(300) for _ in range(5000)]
        def later(): return [bytes(300) for _ in range(5000)]
        tracemalloc.start()
        before = tracemalloc.get_traced_memory()[0]
        kept = traced()
        print(round((tracemalloc.get_traced_memory()[0] - before) / 1e5))
        tracemalloc.stop()
        later()
        """
    )
    env = os.environ | dict([setting.split("=")])
    recording = shop.record_unharmed(sys.executable, script, options=MEMORY, env=env)
    for name in ("traced", "later"):
        assert recording.function(name, type=("bytes",))["inclusive_allocations"] == pytest.approx(
            5000, abs=2
        )
    assert recording.function("later")["live_bytes_at_end"] < 1000


def test_the_summary_tells_growth_from_untouched_reserves(shop):
    script = shop.write(
        "app.py",
        """
        import mmap, time
        reserve = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
        reserve[:3_000_000] = b"x" * 3_000_000
        cache = []
        for _ in range(40):
            cache.append(b"y" * 1_000_000)
            time.sleep(0.015)
        """,
    )
    recording = shop.record(sys.executable, script, options="--method cpu,memory")
    findings = [each.text for each in recording.table("summary", method="memory").findings]
    assert any(text.startswith("Grows: app.py:6") for text in findings), findings
    assert any(text.startswith("Reserves: app.py:2") and "1.07 GB" in text for text in findings)
    assert not any(text.startswith(("Holds", "Grows")) and "GB" in text for text in findings)
    (top,) = (row for row in recording.rows("lifetime") if row["location"] == "app.py:2")
    assert top["live_bytes_at_end"] - top["untouched_bytes_at_end"] == pytest.approx(3e6, abs=2.2e6)
    highest = max(row["resident_bytes"] or 0 for row in recording.rows("footprint"))
    assert highest < 80e6
    with by_the_clock():  # It is read now and then.
        assert highest > 40e6
    middle = recording.profile.run.wall_time / 2e9
    halves = [
        recording.table("functions", method="memory", **{edge: middle}) for edge in ("start", "end")
    ]
    whole = recording.table("functions", method="memory").totals["bytes"]
    assert sum(half.totals["bytes"] for half in halves) == pytest.approx(whole, rel=1e-6)
    assert "live_bytes_at_end" not in halves[0].chosen


@pytest.mark.parametrize("sampling", ["", "--sample-bytes 4096"], ids=["exact", "sampled"])
def test_probing_calls_allocates_nothing_in_the_programs_name(shop, python, sampling):
    # Far enough into the function that sys.monitoring makes an int for each event's offset.
    filler = "    x = None\n" * 200
    script = shop.write(
        "app.py",
        f"def leaf():\n{filler}    yield\n"
        "def idle(): pass\n"
        f"def work(rounds, entries):\n{filler}    for _ in rounds: idle(); len(())\n"
        "    for entry in entries: next(entry)\n"
        "    return [bytes(1000) for _ in range(100)]\n"
        "kept = work([None] * 20_000, [leaf() for _ in range(5000)])\n",
    )
    recording = shop.record(python, script, options=f"--method calls,memory {sampling}")
    assert recording.function("idle", method="calls")["calls"] == 20_000
    work = recording.function("work", method="memory")
    assert work["inclusive_bytes"] == pytest.approx(110_000, rel=0.3)
    assert work["live_bytes_at_end"] == pytest.approx(110_000, rel=0.3)


def test_children_and_calls_in_the_same_run(shop):
    script = shop.script(
        """
        import multiprocessing
        def work():
            global kept
            kept = bytearray(5_000_000)
        if __name__ == "__main__":
            for way in ("fork", "spawn"):
                child = multiprocessing.get_context(way).Process(target=work)
                child.start(), child.join()
        """
    )
    recording = shop.record(sys.executable, script, options="--method calls,memory,contention")
    assert recording.function("work")["calls"] == 2
    assert recording.function("work", method="memory")["live_bytes_at_peak"] == pytest.approx(
        1e7, rel=0.001
    )


def test_an_exception_thrown_through_generators_keeps_its_callers(shop, python):
    script = shop.script("""
        def inner():
            try: yield
            except ValueError: yield bytearray(5_000_000)
        def middle(): yield from inner()
        def outer(): yield from middle()
        def main():
            generator = outer(); next(generator); generator.throw(ValueError)
        main()
    """)
    environment = os.environ | {"MALLOC_PERTURB_": "165"}
    recording = shop.record(python, script, options="--method memory", env=environment)
    heaviest = recording.stacks("bytes", frames="python").most_common(1)[0][0]
    assert (heaviest[:2], heaviest[-1]) == (("<module>", "main"), "inner")


def test_an_exec_that_fails_is_not_the_end(shop):
    script = shop.script("""
        import mmap, os
        pages = mmap.mmap(-1, 100 << 20, flags=mmap.MAP_PRIVATE)
        try: os.execv("/bin/true", ["x" * 1_000_000])
        except OSError: pages[::4096] = bytes(len(pages) // 4096)
        pages.close()
    """)
    recording = shop.record(sys.executable, script, options="--method memory")
    assert recording.events("allocations").untouched_bytes_at_end.sum() == 0


def test_plugins_keep_their_own_operator_new(shop):
    plain = 'extern "C" int f() { return *new int(7); }'
    own = """
        void *operator new(size_t n) { int *p = (int *)malloc(n + 16); *p = 42; return p + 4; }
        extern "C" int f() { int *volatile p = new int; return p[-4]; }
    """
    for name, source in (("plain", plain), ("own", own)):
        shop.compile(source, "-shared", "-fPIC", "-O0", name=f"{name}.cpp", output=f"{name}.so")
    script = shop.script("""
        import _ctypes, ctypes
        for name in ("own", "plain", "own"):
            library = ctypes.CDLL(f"./{name}.so"); print(library.f()); _ctypes.dlclose(library._handle)
    """)
    recording = shop.record_unharmed(sys.executable, script, options="--method memory")
    assert recording.result.stdout.split() == ["42", "7", "42"]


@pytest.mark.parametrize("sampling", ["", "--sample-bytes 100000"], ids=["exact", "sampled"])
def test_buffers_are_named_by_their_owners(shop, python, sampling):
    if sampling and python != sys.executable:
        pytest.skip("one interpreter is enough")
    script = shop.script("""
        import array, collections, io
        class Table(dict): pass
        def make():
            yield bytearray(3_000_000)
            yield array.array("b", [0]) * 4_000_000
            yield [None] * 625_000
            yield set(range(100_000))
            yield Table.fromkeys(range(100_000))
            yield collections.deque([None] * 250_000)
            yield io.StringIO("x" * 600_000)
        kept = list(make())
        import sys; print([sys.getsizeof(each) for each in kept[:-1]])
    """)
    recording = shop.record(python, script, options=f"{MEMORY} {sampling}")
    rows = recording.rows("types", focus=("app.make",))
    live = {row["type_name"].rpartition(".")[2]: row["live_bytes_at_end"] for row in rows}
    sizes = dict(
        zip(("bytearray", "array", "list", "set", "dict", "deque"), recording.printed, strict=True)
    )
    sizes["StringIO"] = 4 * 600_000
    if sampling:
        del sizes["deque"]  # By the next sample, it has long moved on to another block.
    # From 3.15, a bytearray keeps its content in a bytes object.
    live["bytearray"] = live.get("bytearray", 0) + live.get("bytes", 0)
    assert {name: live.get(name) for name in sizes} == pytest.approx(sizes, rel=0.05)


def test_an_arrays_data_is_named_ndarray(shop):
    script = shop.script("""
        import numpy
        def make(): return numpy.ones(500_000), numpy.zeros(250_000), numpy.arange(125_000).copy()
        kept = make()
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    rows = recording.rows("types", focus=("app.make",), type=("ndarray",))
    assert (rows[0]["type_name"], rows[0]["bytes"]) == (
        "numpy.ndarray",
        pytest.approx(8e6, rel=0.01),
    )


def test_tracemalloc_that_started_first_may_stop(shop):
    script = shop.script("""
        import cutaway, tracemalloc
        record = cutaway.record
        class Made: __slots__ = ()
        tracemalloc.start()
        with record("run.cutaway", method="memory"):
            new = [Made() for _ in range(300)]
            tracemalloc.stop()
            new = [Made() for _ in range(500)]
    """)
    assert shop.run(sys.executable, script).returncode == 0
    recording = Recording(shop.folder / "run.cutaway", None)
    (made,) = recording.rows("types", type=("Made",))
    assert (made["allocations"], made["live_allocations_at_end"]) == (800, 500)
