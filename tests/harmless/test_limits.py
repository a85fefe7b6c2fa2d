"""A program's limits on memory are its own."""

import pytest
from support import CUTAWAY, by_the_clock

METHODS = ["cpu", "calls", "contention", "memory"]
STARTS_THREADS = """
    #include <sys/resource.h>
    void *idle(void *unused) { pause(); }
    int main(int count, char **words) {
        struct rlimit limit = {64 << 20, 64 << 20};
        if (count > 1) setrlimit(RLIMIT_AS, &limit);
        getrlimit(RLIMIT_AS, &limit);
        pthread_attr_t small; pthread_t thread; int started = 0;
        pthread_attr_init(&small), pthread_attr_setguardsize(&small, 0);
        pthread_attr_setstacksize(&small, (284 << 10) & -getpagesize());
        while (started < 200 && !pthread_create(&thread, &small, idle, 0)) started++;
        burn(0.03);
        printf("%d %lu %lu", started, limit.rlim_cur, limit.rlim_max);
    }
"""
LOCKS_MEMORY = """
    #include <sys/mman.h>
    void *work(void *unused) { free(strdup("a")); burn(0.02); }
    int main() {
        printf("%d ", mlockall(MCL_CURRENT | MCL_FUTURE));
        pthread_attr_t small; pthread_t thread;
        pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
        pthread_create(&thread, &small, work, 0), pthread_join(thread, 0);
        static char data[128 << 10]; size_t page = getpagesize();
        /* Locked pages cannot be discarded. */
        printf("%d ", madvise((char *)((size_t)(data + page - 1) & -page), page, MADV_DONTNEED));
        for (int megabytes = 4; megabytes <= 8; megabytes += 4)
            printf("%d ", mmap(0, megabytes << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
"""


@pytest.mark.parametrize("method", METHODS)
def test_mlockall_counts_only_the_programs_memory(user_shop, method):
    program = user_shop.compile(LOCKS_MEMORY)
    command = ["prlimit", f"--memlock={8 << 20}", program]
    recording = user_shop.record_unharmed(*command, options=f"--method {method}")
    assert recording.result.stdout == "0 -1 1 0 "
    assert len(recording.profile.threads) == 3


def test_mlockall_still_fails_where_it_would(user_shop):
    command = ["prlimit", f"--memlock={64 << 10}", user_shop.compile(LOCKS_MEMORY)]
    assert user_shop.record_unharmed(*command).result.stdout.startswith("-1 0")


@pytest.mark.parametrize("method", METHODS)
def test_a_tight_limit_keeps_the_agent_out(shop, method):
    command = ["sh", "-c", f"ulimit -v 65536; exec {shop.compile(STARTS_THREADS)}"]
    recording = shop.record_unharmed(*command, options=f"--method {method}")
    assert recording.result.stdout.startswith("200 ")
    if method in ("cpu", "contention"):  # They sample it from outside.
        with by_the_clock():  # Polls must come while it lives.
            assert "not recorded" not in recording.warnings
            assert len(recording.profile.threads) > 200
    else:
        assert "prog ran but was not recorded: its limit on memory" in recording.warnings


@pytest.mark.parametrize("method", METHODS)
def test_a_program_that_limits_itself_gets_all_that_it_asked_for(shop, method):
    program = shop.compile(STARTS_THREADS)
    recording = shop.record_unharmed(program, "limit", options=f"--method {method}")
    assert recording.result.stdout == f"200 {64 << 20} {64 << 20}"
    assert "left the agent no room" in recording.warnings


def test_a_generous_limit_costs_nothing(shop):
    program = shop.compile("int main() { burn(0.05); }")
    recording = shop.record("prlimit", f"--as={1 << 30}", program)
    with by_the_clock():
        assert recording.function("burn")["inclusive_time_pct"] > 50
    assert "limit" not in recording.warnings


def test_a_soft_limit_on_the_recorder_too(shop):
    program = shop.compile("int main() { burn(0.05); return 3; }")
    result = shop.run("prlimit", f"--as={200 << 20}:", *CUTAWAY, "record", program)
    assert result.returncode == 3
    assert "burn" in result.stderr or "limit on memory" in result.stderr


def test_a_recorder_without_room_says_so_and_loses_nothing(shop):
    shop.prefix = ["sh", "-c", 'ulimit -v 280000; exec "$@"', "sh"]
    result = shop.cutaway("record", "-o", "run.cutaway", "sh", "-c", "echo ran")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "ran\n", 1)
    assert "too little memory" in result.stderr
    shop.prefix = []
    assert "1 process" in shop.cutaway("report", "run.cutaway").stdout
