"""A deadlock is reported where the recording proves one, and nowhere else."""

import sys

import pytest
from support import UNTIL_BLOCKED_C, UNTIL_BLOCKED_PY, on_few_pythons

METHOD = "--method contention"

# Each program is stuck, or idle, until the timer ends it.
PRELUDE = """
    import os, queue, signal, threading, time
    def start(target, name):
        thread = threading.Thread(target=target, name=name, daemon=True)
        thread.start()
        return thread
    lock, other = threading.Lock(), threading.Lock()
    signal.alarm(1)
"""
STUCK = {
    "alone": """
        lock.acquire()
        lock.acquire()
    """,
    "joined": """
        def work():
            lock.acquire()
            lock.acquire()
        start(work, "worker").join()
    """,
    "nested beside a live thread": """
        class Cache:
            def __init__(self): self.guard = threading.Lock()
            def get(self):
                with self.guard:
                    self.fill()
            def fill(self):
                self.guard.acquire()
                try:
                    pass
                finally:
                    self.guard.release()
        start(Cache().get, "worker")
        time.sleep(5)
    """,
    "join while holding": """
        def work():
            with lock: pass
        start(lambda: time.sleep(5), "bystander")
        with lock:
            start(work, "worker").join()
    """,
    "inversion": """
        def take(first, second):
            first.acquire()
            while not second.locked(): time.sleep(0.001)
            second.acquire()
        start(lambda: take(lock, other), "left")
        start(lambda: take(other, lock), "right")
        time.sleep(5)
    """,
}
IDLE = {
    "never woken": """
        def park():
            lock.acquire()
            lock.acquire()
            lock.release()
        start(park, "pool")
        time.sleep(5)
    """,
    "parked inside with": """
        def park():
            with lock:
                lock.acquire()
        start(park, "pool")
        queue.Queue().get()
    """,
    "gate that a timer opens": """
        lock.acquire()
        threading.Timer(5, lock.release).start()
        start(lock.acquire, "worker").join()
    """,
}


def findings_of(shop, python, program):
    script = shop.write("app.py", PRELUDE, program)
    recording = shop.record(python, script, options=METHOD, status=-14)
    return recording, {each.kind: each for each in recording.table("summary").findings}


@pytest.mark.parametrize("name", STUCK)
def test_deadlocks_that_the_recording_proves(shop, name):
    recording, _ = findings_of(shop, sys.executable, STUCK[name])
    first = recording.table("summary").findings[0]
    assert first.kind == "deadlock", first
    assert first.figures["thread_count"] == (
        2 if name in ("inversion", "join while holding") else 1
    )


@pytest.mark.parametrize("name", IDLE)
def test_a_wait_that_another_thread_may_end_is_no_deadlock(shop, name):
    _, found = findings_of(shop, sys.executable, IDLE[name])
    assert not found.keys() & {"deadlock", "no_lock_waits"}
    assert ("lock" if name.startswith("gate") else "own_lock") in found


def test_a_join_is_part_of_a_cycle(shop, python):
    _, found = findings_of(shop, python, STUCK["join while holding"])
    assert "`worker` to end" in found["deadlock"].text


@on_few_pythons
def test_a_lock_that_wakes_a_pool_is_a_wait_for_work(shop, python):
    program = """
        wake = threading.Lock()
        def serve():
            while True: wake.acquire()
        (server := threading.Thread(target=serve, daemon=True)).start()
        for _ in range(3):
            until_blocked(server), time.sleep(0.02)
            if wake.locked(): wake.release()
        until_blocked(server), time.sleep(0.2)
    """
    recording = shop.record(python, shop.write("app.py", UNTIL_BLOCKED_PY, program), options=METHOD)
    assert "deadlock" not in [each.kind for each in recording.table("summary").findings]
    (row,) = recording.rows("resources", resource=("wake",))
    assert row["resource_kind"] == "event"


def test_a_deadlock_obeys_the_filters(shop):
    recording, found = findings_of(shop, sys.executable, STUCK["inversion"])
    begin = found["deadlock"].figures["begin_time"] / 1e9

    def has_deadlock(**filters):
        return any(f.kind == "deadlock" for f in recording.table("summary", **filters).findings)

    assert has_deadlock(thread=("left",))
    assert has_deadlock(start=begin + 0.05)
    assert not has_deadlock(thread=("MainThread",))
    assert not has_deadlock(end=begin - 0.01)
    assert not has_deadlock(ignore=("take",))


def test_a_reader_that_has_left_does_not_hold_the_lock(shop):
    source = """
        pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
        void *upgrade(void *_) {
            pthread_rwlock_rdlock(&table);
            pthread_rwlock_unlock(&table);
            pthread_rwlock_wrlock(&table);
        }
        int main() {
            pthread_t thread;
            pthread_rwlock_rdlock(&table);
            pthread_create(&thread, 0, upgrade, 0);
            until_others_are_blocked(); usleep(200000);
        }
    """
    program = shop.compile(UNTIL_BLOCKED_C + source)
    kinds = [each.kind for each in shop.record(program, options=METHOD).table("summary").findings]
    assert "lock" in kinds
    assert "deadlock" not in kinds
