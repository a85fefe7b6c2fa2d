"""Resident growth by stack, what resident memory consists of, and what the agent adds to it."""

import sys

import pytest
from pytest import approx
from support import by_the_clock

MEMORY = "--method memory"
ANONYMOUS = """
def anonymous():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))
"""


def findings(recording, kind):
    return [
        each for each in recording.table("summary", method="memory").findings if each.kind == kind
    ]


def growth_by_line(recording):
    rows = recording.rows("source", function="app.<module>", method="memory")
    return {row["line_number"]: row["resident_growth"] or 0 for row in rows}


@pytest.mark.parametrize("methods", ["memory", "cpu,memory"])
def test_growth_goes_to_the_line_that_first_touches(shop, methods):
    """The library hands out parts of one arena, which it maps at its first call."""
    source = """
        #include <sys/mman.h>
        static char *next;
        static void *fill(void *bytes) { memset(next, 1, (long)bytes); next += (long)bytes; return 0; }
        void take(long bytes, int is_huge) {
            if (!next) next = mmap(0, 1 << 30, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            madvise(next, bytes, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
            fill((void *)bytes);
        }
        void give_back(long bytes) { madvise(next -= bytes, bytes, MADV_DONTNEED); }
    """
    (shop.folder / "site-packages").mkdir()
    shop.compile(source, "-shared", "-fPIC", "-g0", name="own.c", output="site-packages/own.so")
    script = shop.write(
        "app.py",
        """
        import ctypes, mmap, time
        library, MB = ctypes.CDLL("site-packages/own.so"), 1 << 20
        library.take(8 * MB, False)
        library.take(64 * MB, True)
        library.give_back(32 * MB); library.take(16 * MB, False)
        reserve = mmap.mmap(-1, 12 * MB, mmap.MAP_PRIVATE)
        ctypes.memset(ctypes.addressof(ctypes.c_char.from_buffer(reserve)), 1, 12 * MB)
        blob = b"b" * (20 * MB)
        kept = [None] * 100_000
        for number in range(100_000):
            brief = bytes(400)
            kept[number] = bytes(128 - 33)
            if number % 1000 == 0: time.sleep(0.0002)
        library.take(30 * MB, False)
        """,
    )
    recording = shop.record(sys.executable, script, options=f"--method {methods}")
    growth, truth = growth_by_line(recording), {3: 8, 4: 64, 5: 16, 7: 12, 8: 20, 12: 12.2, 14: 30}
    with by_the_clock():  # Huge pages can be filled between two of the kernel's ticks.
        assert {line: growth[line] / 2**20 for line in truth} == approx(truth, rel=0.1)
        assert max(growth.get(line, 0) for line in (6, 10, 11, 13)) < 1e6
    (account,) = findings(recording, "resident")
    assert account.figures["other_allocators_bytes"] == approx(86 * 2**20, rel=0.03)
    assert account.figures["live_bytes"] == approx(45 * 2**20, rel=0.1)
    assert account.figures["freed_resident_bytes"] < 3e6


def test_growth_in_c_and_on_threads_at_once(shop):
    program = shop.compile("""
        #include <sys/mman.h>
        char *volatile kept;
        KEEP char *reserve(long bytes) { char *p = malloc(bytes); madvise(p - 16, bytes, MADV_NOHUGEPAGE); return kept = p; }
        KEEP void *quick(void *_) { memset(reserve(90000000), 1, 90000000); return 0; }
        KEEP void *slow(void *_) { for (int i = 0; i < 30000; i++) memset(kept = malloc(1000), 1, 1000); return 0; }
        KEEP void again(void) { for (int i = 0; i < 3; i++) { char *p = reserve(40000000); memset(p, 1, 40000000); kept = p; free(kept); } }
        int main(void) {
            pthread_t threads[2];
            pthread_create(&threads[0], 0, quick, 0), pthread_create(&threads[1], 0, slow, 0);
            pthread_join(threads[0], 0), pthread_join(threads[1], 0);
            again();
        }
    """)
    recording = shop.record(program, options=MEMORY)
    growth = {
        name: recording.function(name)["resident_growth"] for name in ("quick", "slow", "again")
    }
    with by_the_clock():
        assert growth == approx({"quick": 90e6, "slow": 30.2e6, "again": 120e6}, rel=0.1)


def test_freed_blocks_between_live_ones_are_still_resident(shop):
    script = shop.script("""
        blocks = [b"q" * (4000 + number % 2) for number in range(15_000)]
        blocks = blocks[::-50]
    """)
    (found,) = findings(shop.record(sys.executable, script, options=MEMORY), "freed_resident")
    assert found.figures["freed_resident_bytes"] == approx(14_700 * 4040, rel=0.05)


def test_freed_blocks_that_went_back_are_not(shop):
    script = shop.script("""
        large, small = b"l" * 40_000_000, [str(number) for number in range(400_000)]
        del large, small
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    assert findings(recording, "freed_resident") == []
    (account,) = findings(recording, "resident")
    assert account.figures["live_bytes"] == approx(68e6, rel=0.1)


def test_a_small_object_costs_at_most_16_bytes(shop):
    script = shop.script(
        ANONYMOUS
        + """
kept = [None] * 600_000
before = anonymous()
for number in range(600_000): kept[number] = number + 0.5 if number % 2 else str(number)
print(anonymous() - before)
"""
    )
    alone = int(shop.run(sys.executable, script).stdout)
    assert 0 < shop.record(sys.executable, script, options=MEMORY).printed - alone <= 16 * 600_000


def test_growth_of_blocks_that_are_too_small_to_watch(shop):
    """They lie where an untouched buffer was, and smaller ones follow them before each wait."""
    script = shop.write(
        "app.py",
        """
        import time
        kept = [None] * 1600
        for number in range(0, 1600, 2):
            bytes(10_000_000 if number < 4 else 0)
            kept[number] = b"k" * (30_000 + number % 2)
            kept[number + 1] = [number / 2 for _ in range(100)]
            time.sleep(0.0002)
        """,
    )
    growth = growth_by_line(shop.record(sys.executable, script, options=MEMORY))
    with by_the_clock():
        assert growth[5] == approx(24e6, rel=0.1)


def test_the_search_for_retainers_is_no_growth(shop):
    """Its faults would pass for pages that came in place of those that were just handed back."""
    script = shop.script("""
        import atexit, mmap
        shared = [[] for _ in range(100_000)] * 2
        pages = mmap.mmap(-1, 1 << 19, mmap.MAP_PRIVATE)
        for _ in range(60): atexit.register(pages.madvise, mmap.MADV_DONTNEED)
    """)
    recording = shop.record(sys.executable, script, options=MEMORY)
    (account,) = findings(recording, "resident")
    growth = sum(row["resident_growth"] for row in recording.rows("lifetime"))
    assert growth == approx(account.figures["resident_bytes"], rel=0.15)


def test_a_buffer_that_fills_between_waits(shop):
    """Only the loop's head allocates in each round, so every reading is taken there."""
    script = shop.write(
        "app.py",
        """
        import time
        buffer = bytearray()
        for number in range(1000):
            buffer += b"z" * 4000
            buffer += b"z" * 4000
            time.sleep(0.0002)
        """,
    )
    recording = shop.record(sys.executable, script, options=MEMORY)
    growth = growth_by_line(recording)
    with by_the_clock():
        assert growth.get(4, 0) + growth.get(5, 0) == approx(8e6, rel=0.25)
        assert findings(recording, "resident_growth") == []
    assert all("app.py" in each.text for each in findings(recording, "holds"))
    (account,), (chart,) = findings(recording, "resident"), findings(recording, "resident_chart")
    peak = account.text.removeprefix("Resident memory peaked at ").partition(",")[0]
    assert chart.text.endswith(f" up to {peak}.") or "peaked" not in account.text


def test_a_burst_between_waits_is_held_and_is_no_growth(shop):
    program = shop.compile("""
        char *volatile kept;
        int main(void) {
            usleep(100000);
            for (int i = 0; i < 300; i++) memset(kept = malloc(10000), 1, 10000);
            usleep(500000);
        }
    """)
    recording = shop.record(program, options=MEMORY)
    (held,) = findings(recording, "holds") + findings(recording, "growth")
    assert held.figures["live_bytes_at_end"] == 3e6
    with by_the_clock():
        assert held.kind == "holds"
