"""Peaks, live, untouched and resident bytes, and what the summary makes of them."""

import sys

import pytest
from pytest import approx
from support import by_the_clock

MEMORY = "--method memory"


def findings(recording, kind, **options):
    found = recording.table("summary", **options).findings
    return [each for each in found if each.kind == kind]


def total(recording, name):
    return sum(row[name] for row in recording.rows("lifetime"))


def test_a_peak_that_is_the_newest_object_is_counted_once(shop):
    """Its type is learnt as it is freed, which moves it to other totals."""
    script = shop.script("""
        import os
        def fill(): filled = b"z" * 5_000_000
        for _ in range(40):
            if not os.fork(): fill(); os._exit(0)
            os.wait()
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    peaks = [row["live_bytes_at_peak"] for row in recording.rows("processes", focus=("app.fill",))]
    assert [peak for peak in peaks if peak] == approx([5e6] * 40, rel=0.001)


def test_threads_that_race_for_the_peak_do_not_lose_it(shop):
    program = shop.compile("""
        void *volatile big;
        KEEP void *creep(void *_) { for (int i = 0; i < 30000; i++) { void *volatile p = malloc(8); } return 0; }
        KEEP void spike(void) { big = malloc(50000000); free(big); }
        int main(void) {
            for (int round = 0; round < 20; round++, wait(0)) {
                if (fork()) continue;
                pthread_t threads[3];
                for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, creep, 0);
                usleep(500), spike();
                for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
                exit(0);
            }
        }
    """)
    recording = shop.record(program, options=MEMORY)
    assert recording.function("spike")["live_bytes_at_peak"] == 20 * 50_000_000


def test_what_a_destructor_unmaps_was_live_at_the_end(shop):
    source = """
        #include <sys/mman.h>
        static char *pool;
        void reserve(void) { pool = mmap(0, 64 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
        __attribute__((destructor)) static void release(void) { munmap(pool, 64 << 20); }
    """
    shop.compile(source, "-shared", "-fPIC", name="pool.c", output="pool.so")
    script = shop.script("import ctypes; ctypes.CDLL('./pool.so').reserve()")
    recording = shop.record(sys.executable, script, options=MEMORY)
    for moment in ("peak", "end"):
        live, untouched = (
            total(recording, f"{k}_bytes_at_{moment}") for k in ("live", "untouched")
        )
        assert untouched == 64 << 20
        assert 0 < live - untouched < 5e6


@pytest.mark.parametrize("ending", ["", "pages.close()"])
def test_pages_that_were_handed_back_were_touched(shop, ending):
    script = shop.script(f"""
        import mmap
        pages = mmap.mmap(-1, 96 << 20, flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        for _ in range(2):
            for at in range(0, 32 << 20, 4096): pages[at] = 1
            pages.madvise(mmap.MADV_DONTNEED)
        {ending}
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    assert total(recording, "untouched_bytes_at_peak") == 64 << 20


def test_a_new_mapping_at_a_used_address_is_untouched(shop):
    script = shop.script("""
        import mmap
        old = mmap.mmap(-1, 32 << 20, flags=mmap.MAP_PRIVATE)
        old[::4096] = bytes(len(old) // 4096)
        old.madvise(mmap.MADV_DONTNEED), old.close()
        new = mmap.mmap(-1, 32 << 20, flags=mmap.MAP_PRIVATE)
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    assert total(recording, "untouched_bytes_at_end") == 32 << 20


def test_a_kill_leaves_untouched_bytes_unknown_and_says_so(shop):
    script = shop.script("import mmap, os; kept = mmap.mmap(-1, 1 << 26); os.kill(os.getpid(), 9)")
    recording = shop.record(sys.executable, script, options=MEMORY, status=-9)
    assert "include any that were never touched" in recording.warnings


@pytest.mark.parametrize("flag", ["MAP_PRIVATE", "MAP_SHARED"])
def test_shared_pages_count_once(shop, flag):
    script = shop.script(f"""
        import mmap, os, time
        data = mmap.mmap(-1, 100_000_000, flags=mmap.{flag})
        data[::4096] = bytes(len(data[::4096]))
        for worker in range(4):
            if not os.fork(): data[::4096]; time.sleep(0.3 + worker / 10); os._exit(0)
        for _ in range(4): os.wait()
        time.sleep(0.5)
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    highest = max(row["resident_bytes"] or 0 for row in recording.rows("footprint"))
    assert highest < 150e6
    with by_the_clock():  # It is read now and then.
        assert highest > 100e6


def test_steady_growth_is_found_though_main_frees_it(shop):
    script = shop.write(
        "app.py",
        """
        import time
        def main():
            model, history = b"x" * 60_000_000, []
            table = [b"t" * 100_000 for _ in range(100)]
            for step in range(60):
                history.append(b"y" * 100_000)
                batch = batch + [b"b" * 500_000] if step % 10 else []
                time.sleep(0.01)
        main()
        """,
    )
    recording = shop.record(sys.executable, script, options=MEMORY)
    first, second, *others = recording.rows("lifetime")
    assert (first["location"], second["location"]) == ("app.py:6", "app.py:3")
    with by_the_clock():
        assert first["steady_growth"] == approx(6e6, rel=0.15)
    assert not any(row["steady_growth"] for row in (second, *others))
    assert [each.text.split()[1] for each in findings(recording, "growth")] == ["app.py:6"]


def test_what_one_step_builds_and_frees_is_not_growth(shop):
    script = shop.script("""
        def step():
            rows = []
            for _ in range(60): rows.append(b"r" * 100_000), time.sleep(0.01)
        step()
        time.sleep(0.05)
        result = b"x" * (30_000_000 + len(__name__))
    """)
    assert findings(shop.record(sys.executable, script, options=MEMORY), "growth") == []


def test_a_queue_between_threads_and_an_import_are_not_growth(shop):
    script = shop.script("""
        import queue, threading
        jobs = queue.Queue(4)
        def consume():
            while jobs.get(): pass
        threading.Thread(target=consume).start()
        for _ in range(500): jobs.put(b"j" * 200_000), time.sleep(0.001)
        jobs.put(None)
        import asyncio, decimal, email.mime.text, unittest
    """)
    assert findings(shop.record(sys.executable, script, options=MEMORY), "growth") == []


@pytest.mark.parametrize(
    ("name", "flags", "is_arena"),
    [("mi_os_alloc", "0", True), ("grab", "MAP_NORESERVE", True), ("grab", "0", False)],
)
def test_an_arena_is_no_line_of_the_users(shop, name, flags, is_arena):
    source = f"""
        #include <sys/mman.h>
        KEEP char *{name}(void) {{ return mmap(0, 8 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS | {flags}, -1, 0); }}
        void take(void) {{ memset({name}(), 1, 4 << 20); }}
    """
    (shop.folder / "site-packages").mkdir()
    shop.compile(source, "-shared", "-fPIC", "-g0", name="own.c", output="site-packages/own.so")
    script = shop.write(
        "app.py",
        """
        import ctypes, time
        library = ctypes.CDLL("site-packages/own.so")
        for _ in range(12): library.take(), time.sleep(0.02)
        """,
    )
    recording = shop.record(sys.executable, script, options=MEMORY)
    blamed = [each.text.split()[1] for each in findings(recording, "growth")]
    arenas = [each.figures["mapped_bytes"] for each in findings(recording, "arena")]
    assert arenas == ([96 << 20] if is_arena else [])
    growing = [] if is_arena else ["app.py:3"]
    assert blamed in ([], growing)
    with by_the_clock():  # One stall makes a jump of so brief a rise.
        assert blamed == growing
    assert (recording.function("app.<module>")["inclusive_bytes"] < 10e6) == is_arena


def test_findings_under_a_filter_leave_out_whole_processes_charts(shop):
    script = shop.script("""
        def small(): return b"s" * 2_000_000
        kept = small(), b"l" * 30_000_000
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    (live,) = findings(recording, "live", focus=("app.small",))
    assert live.figures["live_bytes_at_end"] == approx(2e6, rel=0.01)
    assert findings(recording, "live_chart")
    assert not findings(recording, "live_chart", focus=("app.small",))


def test_resident_bytes_are_the_programs_own(shop):
    """Imports make many stacks, and so fill the agent's tables."""
    script = shop.script("""
        import asyncio, email.mime.text, http.server, json, re, unittest
        rows = [str(number) for number in range(300_000)]
        time.sleep(1)
        print(int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10)
    """)
    alone = int(shop.run(sys.executable, script).stdout)
    recording = shop.record(sys.executable, script, options=MEMORY)
    assert recording.printed > alone * 1.4
    highest = max(row["resident_bytes"] or 0 for row in recording.rows("footprint"))
    with by_the_clock():  # The agent's part is looked up only now and then.
        assert highest == approx(alone, rel=0.1)


def test_the_live_chart_gives_the_peak_that_the_sentence_gives(shop):
    script = shop.script("""
        import mmap
        reserve, data = mmap.mmap(-1, 10_000_000), b"d" * 50_000_000
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    (live,), (chart,) = findings(recording, "live"), findings(recording, "live_chart")
    peak = live.text.removeprefix("Live at the peak: ").partition(" (and 10.0 MB")[0]
    assert f"up to {peak} (and 10.0 MB in arenas or never touched)" in chart.text


def test_a_quick_leak_after_a_slow_start_is_growth(shop):
    script = shop.write(
        "app.py",
        """
        import time
        time.sleep(1.5)
        sessions = []
        for number in range(20): sessions.append(b"s" * (500_000 + number))
        """,
    )
    found = findings(shop.record(sys.executable, script, options=MEMORY), "growth")
    growth = {each.text.split()[1]: each.figures["steady_growth"] for each in found}
    assert growth.keys() <= {"app.py:4"}
    with by_the_clock():  # One stall makes a jump of so brief a rise.
        assert growth == {"app.py:4": approx(10e6, rel=0.1)}


def test_a_line_with_a_lambda_and_a_generator_is_one_line(shop):
    script = shop.write(
        "app.py",
        """
        n = 3_000_000
        kept = b"a" * n, (lambda: b"b" * n)(), list(b"c" * n for _ in "x")
        """,
    )
    recording = shop.record(sys.executable, script, options=MEMORY)
    (row,) = [row for row in recording.rows("lifetime") if row["location"] == "app.py:2"]
    assert row["live_bytes_at_end"] == approx(9e6, rel=0.01)
    assert row["function_name"] == "app.<module>"
    assert [each.text.split()[1] for each in findings(recording, "holds")].count("app.py:2") == 1


def test_small_blocks_that_a_destructor_frees_were_live_at_the_end(shop):
    source = """
        static void *blocks[5000];
        void fill(void) { for (int i = 0; i < 5000; i++) blocks[i] = malloc(1000); }
        static void release(void) { for (int i = 0; i < 5000; i++) free(blocks[i]); }
        __attribute__((constructor)) static void prepare(void) { atexit(release); }
    """
    shop.compile(source, "-shared", "-fPIC", name="table.c", output="table.so")
    script = shop.script("import ctypes; ctypes.CDLL('./table.so').fill()")
    recording = shop.record(sys.executable, script, options=MEMORY)
    assert recording.function("fill")["live_bytes_at_end"] == 5_000_000
