"""The summary says what the recording shows, and what it could not see."""

import json
import os
import sys

import pytest
from support import UNTIL_BLOCKED_C, UNTIL_BLOCKED_PY, Recording, by_the_clock

import cutaway

FILE_LOCK = """
    #include <fcntl.h>
    #include <sys/file.h>
    void *waiter(void *_) { flock(open("prog.c", O_RDONLY), LOCK_EX); }
    int main() {
        pthread_t thread; int file = open("prog.c", O_RDONLY);
        flock(file, LOCK_EX);
        pthread_create(&thread, 0, waiter, 0);
        until_others_are_blocked();
        burn(0.3);
        flock(file, LOCK_UN);
        pthread_join(thread, 0);
    }
"""
TWO_WAITERS = """
    lock, kept = threading.Lock(), []
    def first():
        with lock: waiter.start(), until_blocked(waiter), time.sleep(0.4)
    def second():
        with lock: time.sleep(0.1)
    def third():
        with lock: pass
    waiter = threading.Thread(target=second, name="second")
    threading.Thread(target=first, name="first").start()
    while not waiter.ident: time.sleep(0.001)
    time.sleep(0.1)
    kept.append(b"x" * 30_000_000)
    third()
"""


def by_kind(table):
    return {finding.kind: finding for finding in table.findings}


@pytest.mark.parametrize("method", ["contention", "wall,contention"])
def test_no_all_clear_when_threads_waited_unseen(shop, method):
    recording = shop.record(shop.compile(UNTIL_BLOCKED_C + FILE_LOCK), options=f"--method {method}")
    found = by_kind(recording.table("summary"))
    assert "no_lock_waits" not in found
    blocked_time = found["unseen_waiting"].figures["blocked_time"]
    with by_the_clock():  # Time that the host takes from the running thread passes for waiting too.
        assert 0.2e9 < blocked_time < recording.profile.run.wall_time * 1.1


def test_an_all_clear_names_what_it_covers(shop):
    recording = shop.record(
        shop.compile("int main() { burn(0.05); }"), options="--method contention"
    )
    with by_the_clock():
        assert "no_lock_waits" in by_kind(recording.table("summary"))
    assert "no_lock_waits" not in by_kind(recording.table("summary", focus=("burn",)))


def test_a_slow_launch_is_no_waiting_of_the_program(shop):
    recorder = """
        import time
        from cutaway.cli.main import main
        from cutaway.recorder import launch
        start = launch._start
        launch._start = lambda *arguments: time.sleep(1) or start(*arguments)
        main()
    """
    record = ["record", "-o", "run.cutaway", "--method", "contention", "true"]
    shop.run(sys.executable, shop.write("slow.py", recorder), *record)
    profile = Recording(shop.folder / "run.cutaway").profile
    assert profile.threads.off_cpu_time[0] < profile.run.wall_time - 1e9


@pytest.mark.parametrize("method", ["cpu", "wall", "contention"])
def test_a_starved_thread_is_told_so(shop, method):
    program = shop.compile("int main() { burn(0.15); }")
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    hog = shop.compile("int main() { burn(5); }", name="hog.c")
    for _ in range(3):
        shop.spawn(*pinned, hog)
    recording = shop.record(*pinned, program, options=f"--method {method}")
    shop.close()
    found = by_kind(recording.table("summary"))
    assert 0.15e9 < found["starved"].figures["runnable_time"] <= recording.profile.run.wall_time
    assert not found.keys() & {"mostly_waiting", "lock"}


def test_a_run_that_slept_is_told_so(shop):
    recording = shop.record(shop.compile("int main() { usleep(500000); }"))
    assert by_kind(recording.table("summary"))["mostly_waiting"].figures["wall_time"] > 0.5e9


def test_the_summary_covers_every_method(shop):
    script = shop.write("app.py", UNTIL_BLOCKED_PY, TWO_WAITERS)
    path = shop.record(
        sys.executable, script, options="--method cpu --method memory,contention"
    ).path
    answer = json.loads(shop.cutaway("report", path, "--format", "json").stdout)
    assert [each["method"] for each in answer["other_methods"]] == ["memory", "contention"]
    assert {each["method"] for each in answer["findings"]} >= {"memory", "contention"}
    order = ["failure", "problem", "cost", "note"]
    severities = [each["severity"] for each in answer["findings"]]
    assert severities == sorted(severities, key=order.index)

    profile = cutaway.load(path)
    assert profile.view().findings == answer["findings"]
    assert {each["method"] for each in profile.view(method="memory").findings} == {"memory"}
    for text in (shop.cutaway("report", path).stdout, repr(profile)):
        assert text.index("`lock`") < text.index("CPU:") < text.index("Memory:")
        assert text.count("\n") < 50
    assert "memory method is left out" in " ".join(profile.filter(cpu=0).view().warnings)


def test_a_lock_finding_is_of_the_chosen_thread(shop):
    script = shop.write("app.py", UNTIL_BLOCKED_PY, TWO_WAITERS)
    recording = shop.record(sys.executable, script, options="--method contention")
    table = recording.table("summary", thread=("second",), resource=("lock",))
    finding = by_kind(table)["lock"]
    assert finding.figures["blocked_time"] == table.totals["blocked_time"]
    assert "1 thread waited" in finding.text
    assert "`first` held it" in finding.text


def test_waiting_for_a_conditions_mutex_is_told(shop):
    program = shop.compile("""
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
        void *slow(void *_) {
            pthread_mutex_lock(&mutex);
            pthread_cond_signal(&ready);
            usleep(300000);
            pthread_mutex_unlock(&mutex);
        }
        int main() {
            pthread_t thread;
            pthread_mutex_lock(&mutex);
            pthread_create(&thread, 0, slow, 0);
            pthread_cond_wait(&ready, &mutex);
        }
    """)
    found = by_kind(shop.record(program, options="--method contention").table("summary"))
    assert found["slow_waking"].figures["blocked_time"] >= 0.3e9
    assert "no_lock_waits" not in found
