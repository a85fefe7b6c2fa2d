"""Programs that were built in less usual ways."""

import pytest
from support import by_the_clock

from cutaway.model import processor

THREADS_AND_LOCKS = """
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    KEEP void *work(void *unused) {
        pthread_mutex_lock(&mutex), burn(0.1), pthread_mutex_unlock(&mutex);
        free(strdup("text"));
        return 0;
    }
    int main(int count, char **words) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
        printf("%s %d", getenv("LD_PRELOAD") ?: "none", system("exit 3"));
        volatile char *block = strdup("freed");
        free((void *)block);
        return count > 1 ? block[0] : 0;
    }
"""


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitized_programs_are_recorded(shop, sanitizer):
    program = shop.compile(THREADS_AND_LOCKS, f"-fsanitize={sanitizer}")
    # ThreadSanitizer's fixed layout does not fit every kernel's randomisation.
    recording = shop.record_unharmed(
        "setarch", "-R", program, options="--method cpu,contention,memory"
    )
    assert ("malloc is its own or a sanitizer's" in recording.warnings) == (sanitizer == "address")
    assert ("ThreadSanitizer" in recording.warnings) == (sanitizer == "thread")
    spent = recording.seconds_in("work")
    with by_the_clock():
        assert spent == pytest.approx(0.2, rel=0.15)


def test_a_sanitizer_still_finds_faults(shop):
    program = shop.compile(THREADS_AND_LOCKS, "-fsanitize=address")
    recording = shop.record(program, "misuse", options="--method cpu,memory", status=1)
    assert "heap-use-after-free" in recording.result.stderr


@pytest.mark.skipif(processor.MACHINE != "x86_64", reason="only there do they have two versions")
def test_the_first_versions_of_the_c_librarys_functions(shop):
    shop.write("bare", "echo by the shell").chmod(0o755)
    program = shop.compile("""
        #include <spawn.h>
        #define FIRST(name) __asm__(".symver " #name "," #name "@GLIBC_2.2.5");
        FIRST(pthread_cond_init) FIRST(pthread_cond_wait) FIRST(pthread_cond_broadcast)
        FIRST(pthread_cond_destroy) FIRST(posix_spawn)
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; pthread_cond_t condition; int is_ready;
        void *wakes(void *unused) {
            pthread_mutex_lock(&mutex), is_ready = 1;
            pthread_cond_broadcast(&condition), pthread_mutex_unlock(&mutex);
        }
        int main() {
            alarm(20);
            memset(&condition, 0x5a, sizeof condition), pthread_cond_init(&condition, 0);
            pthread_t thread; pid_t child;
            pthread_mutex_lock(&mutex), pthread_create(&thread, 0, wakes, 0);
            while (!is_ready) pthread_cond_wait(&condition, &mutex);
            pthread_join(thread, 0), pthread_cond_destroy(&condition);
            return posix_spawn(&child, "./bare", 0, 0, (char *[]){"bare", 0}, environ) || wait(0) < 0;
        }
    """)
    recording = shop.record_unharmed(program, options="--method contention")
    assert (recording.result.returncode, recording.result.stdout) == (0, "by the shell\n")


def test_a_method_that_needs_the_agent_is_said_to_be_missing(shop):
    program = shop.compile("int main(void) { burn(0.05); }", "-static")
    recording = shop.record(program, options="--method cpu,memory")
    assert "`memory` has nothing of it" in recording.warnings
