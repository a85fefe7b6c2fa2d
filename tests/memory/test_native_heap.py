import glob
import mmap
import os

import pytest

MEMORY = "--method memory"
JEMALLOC = glob.glob("/usr/lib/*/libjemalloc.so.2")
with_each_allocator = pytest.mark.parametrize("preload", ["", *JEMALLOC])


def figures(recording, name):
    row = recording.function(name)
    return row["inclusive_allocations"], row["inclusive_bytes"], row["live_bytes_at_end"]


@with_each_allocator
def test_every_way_to_allocate_is_counted_once(shop, preload):
    program = shop.compile(
        """
        #include <malloc.h>
        #include <new>
        #include <sys/mman.h>
        void *volatile p;
        #define PAGE getpagesize()
        struct alignas(64) Wide { char bytes[128]; };
        #define REPEAT(name, body) extern "C" KEEP void name() { for (int i = 0; i < 100; i++) { body; } }
        REPEAT(plain, p = malloc(1000); if (i % 2) free(p))
        REPEAT(tiny, p = malloc(1))
        REPEAT(zeroed, p = calloc(10, 30); free(p))
        REPEAT(grown, p = realloc(0, 10); p = realloc(p, 300000); p = reallocarray(p, 5, 10))
        REPEAT(refused, p = malloc(7); if (realloc(p, 1ul << 60)) abort())
        REPEAT(aligned, posix_memalign((void **)&p, 64, 64); p = aligned_alloc(64, 128); p = memalign(32, 8); free(p))
        REPEAT(objects, p = new long; p = new char[100]; delete[] (char *)p; p = new Wide; delete (Wide *)p;
                        p = new (std::nothrow) int; delete (int *)p)
        REPEAT(mapped, p = mmap(0, 5 * PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                       munmap((char *)p + PAGE, PAGE); if (i % 2) munmap(p, 5 * PAGE))
        REPEAT(remapped, p = mmap(0, PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); p = mremap(p, PAGE, 2 * PAGE, MREMAP_MAYMOVE))
        int main() {
            try { p = new char[1ul << 60]; } catch (std::bad_alloc &) { puts("refused"); }
            plain(), tiny(), zeroed(), grown(), refused(), aligned(), objects(), mapped(), remapped();
        }
        """,
        name="prog.cpp",
    )
    env = os.environ | {"LD_PRELOAD": preload}
    recording = shop.record_unharmed(program, options=MEMORY, env=env)
    assert figures(recording, "plain") == (100, 100_000, 50_000)
    assert figures(recording, "tiny") == (100, 100, 100)
    assert figures(recording, "zeroed") == (100, 30_000, 0)
    assert figures(recording, "grown") == (300, 30_006_000, 5000)
    assert figures(recording, "refused") == (100, 700, 700)
    assert figures(recording, "aligned") == (300, 20_000, 19_200)
    assert figures(recording, "objects") == (400, 24_000, 800)
    assert figures(recording, "mapped") == (100, 500 * mmap.PAGESIZE, 200 * mmap.PAGESIZE)
    assert figures(recording, "remapped") == (200, 300 * mmap.PAGESIZE, 200 * mmap.PAGESIZE)
    types = {row["type_name"]: row for row in recording.rows("types")}
    assert types["new"]["allocations"] == 400
    assert types["mmap"]["live_allocations_at_end"] == 150
    assert recording.function("objects")["exclusive_allocations"] == 400


def test_peak_end_and_lifetimes_with_frees_on_another_thread(shop):
    program = shop.compile(
        """
        void *volatile blocks[1000];
        KEEP void early(void) { for (int i = 0; i < 1000; i++) blocks[i] = malloc(10000); }
        KEEP void late(void) { for (int i = 0; i < 1000; i++) blocks[i] = malloc(3000); }
        KEEP void *drop(void *_) { usleep(200000); for (int i = 0; i < 1000; i++) free(blocks[i]); return 0; }
        int main(void) {
            early();
            pthread_t other;
            pthread_create(&other, 0, drop, 0);
            pthread_join(other, 0);
            late();
            raise(SIGKILL);
        }
        """
    )
    recording = shop.record(program, options=MEMORY, status=-9)
    rows = {row["function_name"]: row for row in recording.rows("lifetime", split="thread")}
    early, late = rows["early"], rows["late"]
    assert (early["live_bytes_at_peak"], early["live_bytes_at_end"]) == (10_000_000, 0)
    assert (late["live_bytes_at_peak"], late["live_bytes_at_end"]) == (0, 3_000_000)
    assert (early["freed_allocations"], late["live_allocations_at_end"]) == (1000, 1000)
    assert early["thread_id"] == early["process_id"]
    assert 0.2e9 <= early["avg_lifetime"] <= early["max_lifetime"] < recording.profile.run.wall_time
    assert late["avg_lifetime"] is None
    assert max(row["live_bytes"] for row in recording.rows("footprint")) == pytest.approx(
        1e7, rel=0.01
    )


@with_each_allocator
def test_forks_while_other_threads_allocate(shop, preload):
    program = shop.compile(
        """
        void *volatile older;
        volatile int is_over;
        KEEP void *churn(void *_) {
            for (void *volatile p; !is_over;) { p = malloc(50); free(p); }
            return 0;
        }
        KEEP void child(void) { free(older); older = malloc(777); _exit(0); }
        int main(void) {
            pthread_t threads[3];
            older = malloc(5000);
            for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, churn, 0);
            for (int i = 0; i < 30; i++) { if (!fork()) child(); wait(0); }
            is_over = 1;
            for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
        }
        """
    )
    recording = shop.record(program, options=MEMORY, env=os.environ | {"LD_PRELOAD": preload})
    assert figures(recording, "child") == (30, 30 * 777, 30 * 777)
    count, size, live = figures(recording, "churn")
    assert (size, live) == (50 * count, 0)
    assert min(row["live_bytes_at_end"] for row in recording.rows("processes")) == 777


def test_the_table_of_blocks_survives_random_use(shop):
    program = shop.compile(
        """
        enum { COUNT = 100000 };
        void *blocks[COUNT]; long sizes[COUNT], total, live, peak;
        KEEP void shuffle(void) {
            for (int step = 0; step < 1000000; step++) {
                int i = rand() % COUNT;
                free(blocks[i]), live -= sizes[i];
                blocks[i] = malloc(sizes[i] = rand() % (step < 500000 ? 400 : 100));
                total += sizes[i], live += sizes[i], peak = live > peak ? live : peak;
            }
        }
        int main(void) { shuffle(); printf("[%ld, %ld, %ld]\\n", total, live, peak); }
        """
    )
    recording = shop.record(program, options=MEMORY)
    total, live, peak = recording.printed
    assert figures(recording, "shuffle") == (1_000_000, total, live)
    assert recording.function("shuffle")["live_bytes_at_peak"] == peak
    assert recording.path.stat().st_size < 500_000  # It grows with time, and not with blocks.


def test_sampled_figures_are_unbiased_and_say_so(shop):
    program = shop.compile(
        """
        void *volatile p;
        KEEP void small(void) { p = malloc(24); free(p); }
        KEEP void medium(void) { p = malloc(1000); free(p); }
        KEEP void kept(void) { p = malloc(100); }
        KEEP void large(void) { p = malloc(1500); free(p); }
        KEEP void huge(void) { p = malloc(50000); free(p); }
        KEEP void *brief(void *_) { for (int i = 0; i < 5; i++) p = malloc(90); return 0; }
        int main(void) {
            for (int i = 0; i < 500000; i++) small(), medium(), kept(), large();
            for (int i = 0; i < 77; i++) huge();
            for (pthread_t t, i = 0; i < 3000; i++) pthread_create(&t, 0, brief, 0), pthread_join(t, 0);
        }
        """
    )
    recording = shop.record(program, options=f"{MEMORY} --sample-bytes 1024")
    for name, size in (("small", 24), ("medium", 1000), ("kept", 100), ("large", 1500)):
        expected = (500_000, 500_000 * size, 500_000 * size * (name == "kept"))
        assert figures(recording, name) == pytest.approx(expected, rel=0.05)
    assert figures(recording, "huge") == (77, 77 * 50_000, 0)
    assert figures(recording, "brief") == pytest.approx((15_000, 1_350_000, 1_350_000), rel=0.12)
    assert "estimates" in recording.table("functions").warnings[0]
