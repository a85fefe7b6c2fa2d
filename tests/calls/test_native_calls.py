"""Counts and times of calls in programs built with -finstrument-functions."""

from pytest import approx
from support import by_the_clock

from cutaway.recorder.capabilities import perf_refusal

CALLS = "--method calls"


def paths(recording):
    return [
        (row["level"], row["name"], row["calls"])
        for row in recording.rows("call-tree", sort="name:asc")
    ]


def test_threads_and_longjmp(shop):
    source = """
        #include <setjmp.h>
        jmp_buf escape;
        KEEP void deep(int depth) { if (depth) deep(depth - 1); else longjmp(escape, 1); }
        double slept;
        KEEP void roomy(void) {
            volatile char big[4096]; big[0] = 1; struct timespec a, b;
            clock_gettime(CLOCK_MONOTONIC, &a); usleep(10000); clock_gettime(CLOCK_MONOTONIC, &b);
            slept += b.tv_sec - a.tv_sec + (b.tv_nsec - a.tv_nsec) / 1e9;
        }
        KEEP void *side(void *unused) { roomy(); pthread_exit(0); }
        int main() {
            for (volatile int i = 0; i < 3; i++) { if (!setjmp(escape)) deep(1); roomy(); }
            pthread_t thread; pthread_create(&thread, 0, side, 0); pthread_join(thread, 0);
            printf("%f", slept);
        }
    """
    recording = shop.record(shop.compile(source, "-finstrument-functions"), options=CALLS)
    assert paths(recording) == [
        (0, "main", 1), (1, "deep", 3), (2, "deep", 3), (1, "roomy", 3), (0, "side", 1), (1, "roomy", 1)
    ]  # fmt: skip
    with by_the_clock():
        assert recording.function("roomy")["inclusive_elapsed_time"] / 1e9 == approx(
            recording.printed, abs=0.005
        )
        assert recording.function("deep")["inclusive_elapsed_time"] < 5e6


def test_exceptions_and_selection_in_cpp(shop):
    source = """
        namespace shop { struct Till { KEEP void ring() { throw 1; } KEEP void idle() {} }; }
        KEEP void serve() { shop::Till till; till.idle(); till.ring(); }
        int main() { for (int i = 0; i < 5; i++) try { serve(); } catch (int) {} }
    """
    program = shop.compile(source, "-finstrument-functions", name="prog.cpp")
    recording = shop.record(program, options=f"{CALLS} --exclude Till::idle")
    assert paths(recording) == [(0, "main", 1), (1, "serve", 5), (2, "shop::Till::ring", 5)]


def test_a_forked_child_may_jump_before_its_first_call(shop):
    program = shop.compile(
        """
        #include <setjmp.h>
        jmp_buf back;
        int main() {
            if (setjmp(back)) _exit(0);
            if (!fork()) longjmp(back, 1);
            int status; wait(&status); printf("%d", status);
        }
        """,
        "-finstrument-functions",
    )
    options = "--method calls" + ("" if perf_refusal() else " --event page-faults")
    assert shop.record(program, options=options).result.stdout == "0"
