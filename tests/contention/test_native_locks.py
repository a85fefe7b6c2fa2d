"""Waits in C and C++ programs."""

import random

import numpy as np
import pytest
from pytest import approx
from support import UNTIL_BLOCKED_C, by_the_clock

from cutaway.ingest.moments import Moments
from cutaway.methods.contention.blame import share_out

CONTENTION = "--method contention"


def test_each_primitive_is_timed_counted_and_blamed(shop):
    program = shop.compile(
        UNTIL_BLOCKED_C
        + """
        #include <semaphore.h>
        pthread_mutex_t table_lock, quiet_lock; pthread_rwlock_t index_lock; sem_t permits;
        pthread_barrier_t step;
        #define ROUNDS(body) for (int i = 0; i < 10; i++) { body; pthread_barrier_wait(&step); }
        #define HOLD(take, give) ROUNDS(take; pthread_barrier_wait(&step); \\
            until_others_are_blocked(); usleep(18000); give)
        KEEP void *hog(void *unused) {
            pthread_setname_np(pthread_self(), "hog");
            HOLD(pthread_mutex_lock(&table_lock), pthread_mutex_unlock(&table_lock))
            HOLD(pthread_rwlock_rdlock(&index_lock), pthread_rwlock_unlock(&index_lock))
            HOLD(sem_wait(&permits), sem_post(&permits))
        }
        #define WAIT(n, take, give) ROUNDS(pthread_barrier_wait(&step); \\
            waited[n] -= seconds_on(CLOCK_MONOTONIC); take; waited[n] += seconds_on(CLOCK_MONOTONIC); give)
        int main() {
            pthread_t thread; double waited[3] = {0};
            sem_init(&permits, 0, 1); pthread_barrier_init(&step, 0, 2);
            pthread_create(&thread, 0, hog, 0);
            WAIT(0, pthread_mutex_lock(&table_lock), pthread_mutex_unlock(&table_lock))
            WAIT(1, pthread_rwlock_wrlock(&index_lock), pthread_rwlock_unlock(&index_lock))
            WAIT(2, sem_wait(&permits), sem_post(&permits))
            for (int i = 0; i < 1000; i++) pthread_mutex_lock(&quiet_lock), pthread_mutex_unlock(&quiet_lock);
            pthread_join(thread, 0);
            printf("[%f, %f, %f]", waited[0], waited[1], waited[2]);
        }
    """
    )
    recording = shop.record(program, options=CONTENTION)
    waited = dict(zip(["table_lock", "index_lock", "permits"], recording.printed, strict=True))
    rows = recording.rows("resources")
    assert {row["resource_name"] for row in rows} == waited.keys()
    with by_the_clock():
        assert {row["resource_name"]: row["blocked_time"] / 1e9 for row in rows} == approx(
            waited, rel=0.05
        )
    assert [row["contentions"] for row in rows] == [10] * 3
    blamed = {
        (w["function_name"], w["holder_thread_name"], w["holder_function_name"])
        for w in recording.rows("waits")
    }
    assert blamed == {("main", "hog", "hog")}


def test_heap_mutexes_at_one_address_are_apart_and_named_by_use(shop):
    source = """
        #include <mutex>
        #include <thread>
        struct Account { std::mutex mutex; };
        KEEP void deposit(Account *account) {
            std::lock_guard<std::mutex> guard(account->mutex);
        }
        int main() {
            for (int i = 0; i < 3; i++) {
                auto account = new Account;
                account->mutex.lock();
                std::thread other(deposit, account);
                until_others_are_blocked(); usleep(20000); account->mutex.unlock(); other.join();
                delete account;
            }
        }
    """
    recording = shop.record(
        shop.compile(UNTIL_BLOCKED_C + source, name="prog.cpp"), options=CONTENTION
    )
    assert [(r["resource_name"], r["contentions"]) for r in recording.rows("resources")] == [
        ("account->mutex", 1)
    ] * 3
    assert any("3 of them" in each.text for each in recording.table("summary").findings)


def test_errors_timeouts_and_cancellation_behave_as_before(shop):
    program = shop.compile(
        UNTIL_BLOCKED_C
        + """
        #include <semaphore.h>
        pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, plain, robust;
        pthread_cond_t never; sem_t empty;
        #define SHOW(call) do { errno = 77; int r = call; printf("%s %d %d\\n", #call, r, errno); } while (0)
        void *stuck(void *unused) { sem_wait(&empty); puts("not cancelled"); }
        void *die(void *unused) { pthread_mutex_lock(&robust); }
        int main() {
            struct timespec past = {0}, bad = {0, -1}; pthread_t thread; void *result;
            sem_init(&empty, 0, 0);
            SHOW(pthread_mutex_lock(&checked)); SHOW(pthread_mutex_lock(&checked));
            SHOW(pthread_mutex_unlock(&checked)); SHOW(pthread_mutex_unlock(&checked));
            SHOW(pthread_mutex_lock(&plain)); SHOW(pthread_mutex_trylock(&plain));
            SHOW(pthread_mutex_timedlock(&plain, &past)); SHOW(pthread_mutex_timedlock(&plain, &bad));
            SHOW(pthread_cond_timedwait(&never, &plain, &past));
            SHOW(sem_trywait(&empty)); SHOW(sem_timedwait(&empty, &past)); SHOW(sem_post(&empty));
            SHOW(sem_timedwait(&empty, &bad)); SHOW(sem_wait(&empty));
            pthread_create(&thread, 0, stuck, 0); until_others_are_blocked(); pthread_cancel(thread);
            pthread_join(thread, &result); SHOW(result == PTHREAD_CANCELED);
            pthread_mutexattr_t kind; pthread_mutexattr_init(&kind);
            pthread_mutexattr_setrobust(&kind, 1); pthread_mutex_init(&robust, &kind);
            pthread_create(&thread, 0, die, 0); pthread_join(thread, 0);
            SHOW(pthread_mutex_lock(&robust));
        }
    """
    )
    recording = shop.record_unharmed(program, options=CONTENTION)
    # A semaphore that is made empty brings work, and is not ranked.
    assert [row["resource_name"] for row in recording.rows("resources")] == ["plain"]
    waits = recording.rows("waits", waits="all")
    waits = [wait for wait in waits if wait["resource_name"] in ("plain", "empty")]
    assert [(wait["resource_name"], wait["outcome"]) for wait in waits] == [
        ("plain", "timed_out"),
        ("empty", "timed_out"),
        ("empty", "interrupted"),
    ]


def test_a_join_is_seen_though_its_thread_has_yet_to_start(shop):
    source = """
        #include <sched.h>
        void *late(void *unused) { until_others_are_blocked(); }
        int main() {
            cpu_set_t one; CPU_ZERO(&one); CPU_SET(sched_getcpu(), &one);
            sched_setaffinity(0, sizeof one, &one);
            pthread_t thread;
            for (int i = 0; i < 5; i++) pthread_create(&thread, 0, late, 0), pthread_join(thread, 0);
        }
    """
    recording = shop.record(shop.compile(UNTIL_BLOCKED_C + source), options=CONTENTION)
    rows = recording.rows("resources", waits="all")
    assert [(row["resource_kind"], row["contentions"]) for row in rows] == [("join", 1)] * 5


def test_a_deadlock_in_a_killed_child(shop):
    source = """
        pthread_mutex_t left, right; pthread_barrier_t all;
        void cross(pthread_mutex_t *a, pthread_mutex_t *b) {
            pthread_mutex_lock(a); pthread_barrier_wait(&all); pthread_mutex_lock(b);
        }
        void *other(void *unused) { cross(&right, &left); }
        void *killer(void *unused) {
            pthread_barrier_wait(&all); until_others_are_blocked(); usleep(300000); kill(getpid(), 9);
        }
        int main() {
            pthread_t thread; pid_t child = fork();
            if (child) return waitpid(child, 0, 0), usleep(300000);
            pthread_barrier_init(&all, 0, 3);
            pthread_create(&thread, 0, other, 0), pthread_create(&thread, 0, killer, 0);
            cross(&left, &right);
        }
    """
    recording = shop.record(shop.compile(UNTIL_BLOCKED_C + source), options=CONTENTION)
    first, second = recording.rows("waits")
    assert (first["holder_thread_id"], first["outcome"]) == (second["thread_id"], "open")
    with by_the_clock():
        assert first["duration"] / 1e9 == approx(0.3, abs=0.1)
    assert recording.table("summary").findings[0].kind == "deadlock"


@pytest.mark.parametrize("seed", range(20))
def test_blame_equals_a_naive_reference(seed):
    chance = random.Random(seed)
    releases = sorted({(chance.randrange(3), chance.randrange(500)) for _ in range(40)})
    waits = [
        (chance.randrange(3), s := chance.randrange(500), s + chance.randrange(120))
        for _ in range(30)
    ]
    caused, shares = [0] * len(releases), []
    for channel, start, end in waits:
        inside = [
            i for i, (c, time) in enumerate(releases) if c == channel and start <= time <= end
        ]
        parts = np.diff([start] + [releases[i][1] for i in inside])
        for index, part in zip(inside, parts, strict=True):
            caused[index] += part + (end - releases[index][1]) * (index == inside[-1])
        shares.append(max(parts, default=0))
    channel, time = zip(*releases, strict=True)
    blame = share_out(Moments.of(channel=channel, time=time), *np.array(waits).T, np.ones(30, bool))
    assert (blame.caused.tolist(), blame.share.tolist()) == (caused, shares)
