"""Waits in Python programs, against the programs' own clocks and counts."""

import os
import signal
import sys
import time

import pytest
from pytest import approx
from support import (
    BURN_PY,
    UNTIL_BLOCKED_PY,
    ask,
    by_the_clock,
    on_few_pythons,
    states_of,
    wait_until,
)

CONTENTION = "--method contention"

# The holder has the lock before each round begins, so the waiter waits exactly once a round.
ROUNDS = """
    import json, threading
    def in_rounds(hold, wait, rounds=10):
        phase, waited = [0], []
        def until(step):
            while phase[0] != step: time.sleep(0.001)
        def holding():
            for _ in range(rounds):
                until(0); hold(lambda: (phase.__setitem__(0, 1), until_blocked(), time.sleep(0.02)))
        holder = threading.Thread(target=holding, name="holder")
        holder.start()
        for _ in range(rounds):
            until(1); start = time.perf_counter()
            wait(); waited.append(time.perf_counter() - start); phase[0] = 0
        holder.join()
        return sum(waited)
"""


def by_name(rows):
    return {row["resource_name"]: row for row in reversed(rows)}


def test_locks_their_names_and_their_holders(shop, python):
    script = shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        ROUNDS,
        """
    db, unused = threading.Lock(), threading.Lock()
    class Store:
        def __init__(self):
            self._guard = threading.RLock()
            self.slots = threading.Semaphore()
        def guarded(self, work=int):
            with unused if work is int else self._guard, self._guard: work()
        def limited(self, work=int):
            self.slots.acquire(); work(); self.slots.release()
    def refresh(work):
        with db: work()
    def query(lock=db):
        with lock: pass
    store = Store()
    print(json.dumps({"db": in_rounds(refresh, query),
                      "Store._guard": in_rounds(store.guarded, store.guarded),
                      "Store.slots": in_rounds(store.limited, store.limited)}))
    """,
    )
    recording = shop.record(python, script, options=CONTENTION)
    resources, holders = by_name(recording.rows("resources")), by_name(recording.rows("holders"))
    for name, waited in recording.printed.items():
        assert resources[name]["contentions"] == 10, name
        with by_the_clock():
            assert resources[name]["blocked_time"] / 1e9 == approx(waited, rel=0.05)
            assert holders[name]["caused_blocked_time"] == approx(
                resources[name]["blocked_time"], rel=0.02
            )
        assert holders[name]["thread_name"] == "holder"
    assert [resources[name]["resource_kind"] for name in recording.printed] == [
        "lock",
        "lock",
        "semaphore",
    ]
    assert "unused" not in resources
    made, held, wanted = (
        script.read_text().partition(text)[0].count("\n") + 1
        for text in ("db, unused =", "with db:", "with lock:")
    )
    assert resources["db"]["line_number"] == made
    assert holders["db"]["source_text"] == "with db: work()"
    assert recording.function("query", resource=("db",))["exclusive_contentions"] == 10
    sentence = next(f.text for f in recording.table("summary").findings if "`db`" in f.text)
    holder = f"`holder` ({holders['db']['thread_id']})"  # Each lock had one of that name.
    assert sentence.endswith(
        f"in 10 waits at app.py:{wanted}; {holder} held it, in refresh() at app.py:{held}."
    )


BROKEN_OFF = {
    "by signals": (
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(0, 0.002, 0.002)",
        "time.sleep(0.03)",
    ),
    # Without a GIL the waiter spins first, and each of its yields lets the holder compute.
    "on one processor": (
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); sys.setswitchinterval(0.001)",
        "compute(0.01)",
    ),
}


@pytest.mark.parametrize("how", BROKEN_OFF)
@on_few_pythons
def test_every_part_of_a_wait_has_its_holder(shop, python, how):
    setting, work = BROKEN_OFF[how]
    script = shop.script(f"""
        import os, signal, sys, threading
        {setting}
        lock, reentrant, slots = threading.Lock(), threading.RLock(), threading.Semaphore()
        def compute(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end: pass
        def hold(guard, held):
            with guard:
                held.append(True)
                while held: pass
                {work}
        for guard in [lock, reentrant, slots] * 4:
            holder = threading.Thread(target=hold, args=(guard, held := []), name="holder")
            holder.start()
            while not held: time.sleep(0.001)
            held.clear()
            with guard: pass
            holder.join()
        signal.setitimer(0, 0)
    """)
    recording = shop.record(python, script, options=CONTENTION)
    resources, holders = by_name(recording.rows("resources")), by_name(recording.rows("holders"))
    for name in ("lock", "reentrant", "slots"):
        with by_the_clock():  # A waiter that is stalled may come too late to wait.
            assert name in holders
            assert holders[name]["function_name"] == "app.hold"
            assert holders[name]["caused_blocked_time"] == approx(
                resources[name]["blocked_time"], rel=0.02
            )


def test_the_gil(shop, python):
    if ask(python, "sysconfig.get_config_var('Py_GIL_DISABLED')"):
        pytest.skip("has no GIL")
    script = shop.script("""
        import json, sys, threading
        sys.setswitchinterval(0.02)
        def spin():
            while running: pass
        def nap():
            start = time.perf_counter()
            for _ in range(20): time.sleep(0.02)
            return time.perf_counter() - start - 0.4
        running = True
        threading.Thread(target=spin, name="spinner").start()
        print(nap())
        running = False
    """)
    recording = shop.record(python, script, options=CONTENTION)
    waits = recording.rows("waits", focus=("app.nap",))
    waits = [wait for wait in waits if wait["duration"] > 15e6]
    assert {
        (wait["resource_kind"], wait["holder_thread_name"], wait["holder_function_name"])
        for wait in waits
    } == {("gil", "spinner", "app.spin")}
    with by_the_clock():
        # A spinner that gets no processor during a nap causes no wait after it.
        assert len(waits) == 20
        # The program's own figure includes its waits for a processor.
        assert 20 * 0.02 <= sum(wait["duration"] for wait in waits) / 1e9 <= recording.printed


def test_waiting_for_work_is_shown_on_request(shop, python):
    script = shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        """
        import queue, threading
        jobs, simple = queue.Queue(), queue.SimpleQueue()
        stop, changed = threading.Event(), threading.Condition()
        def worker():
            jobs.get()
            simple.get()
            stop.wait()
            with changed:
                changed.wait()
            until_blocked(), time.sleep(0.03)
        def notify():
            with changed: changed.notify()
        thread = threading.Thread(target=worker, name="worker")
        thread.start()
        for action in (lambda: jobs.put(1), lambda: simple.put(1), stop.set, notify):
            until_blocked(thread); time.sleep(0.03); action()
        thread.join()
    """,
    )
    recording = shop.record(python, script, options=CONTENTION)
    found = {
        (row["resource_name"], row["resource_kind"], row["contentions"]): row["blocked_time"]
        for row in reversed(recording.rows("resources", waits="all"))
    }
    planted = {
        ("jobs", "queue", 1),
        ("simple", "queue", 1),
        ("stop", "event", 1),
        ("changed", "condition", 1),
        ("thread worker", "join", 1),
    }
    assert planted <= found.keys()
    long = {each for each, blocked in found.items() if blocked > 25e6}
    with by_the_clock():
        # On a busy machine, the start of the thread is a wait too.
        assert {each for each in long if each[:2] != ("thread", "event")} == planted
        assert recording.table("functions").totals["blocked_time"] < 25e6


def test_one_acquisition_counts_once_however_often_it_wakes(shop, python):
    script = shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        """
        import signal, threading
        lock, slots = threading.Lock(), threading.Semaphore(0)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        def pause(): until_blocked(), time.sleep(0.01)
        def tease():
            for _ in range(5):
                pause(); signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            lock.release()
            for _ in range(5):
                pause()
                with slots._cond: slots._cond.notify()
            pause(); slots.release()
        lock.acquire()
        threading.Thread(target=tease).start()
        lock.acquire()
        slots.acquire()
    """,
    )
    rows = shop.record(python, script, options=CONTENTION).rows("resources")
    long = [r for r in rows if r["resource_kind"] != "gil" and r["blocked_time"] > 25e6]
    found = {(r["resource_name"], r["resource_kind"], r["contentions"]) for r in long}
    planted = {("lock", "lock", 1), ("slots", "semaphore", 1)}
    assert planted <= found
    with by_the_clock():  # A thread may be stalled while it has the semaphore's inner lock.
        assert found == planted


def test_a_reused_address_is_a_new_lock_and_timeouts_still_work(shop, python):
    script = shop.script("""
        import _thread, threading
        def once():
            lock = threading.Lock()
            print(lock.acquire(), lock.acquire(False), lock.acquire(timeout=0.01))
            return id(lock)
        print(len([once() for _ in range(3)]), threading.Lock is _thread.allocate_lock)
        print(_thread.LockType.acquire, threading.RLock().acquire.__doc__)
    """)
    recording = shop.record_unharmed(python, script, options=CONTENTION)
    assert [row["contentions"] for row in recording.rows("resources")] == [1, 1, 1]
    assert {row["outcome"] for row in recording.rows("waits")} == {"timed_out"}


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_lock_between_processes(shop, start_method):
    script = shop.script(f"""
        import multiprocessing, os, pathlib
        def hold(ledger, ready):
            parent = pathlib.Path("/proc", str(os.getppid()), "stat")
            with ledger:
                ready.set()
                while ") S " not in parent.read_text(): time.sleep(0.001)
                time.sleep(0.2)
        if __name__ == "__main__":
            context = multiprocessing.get_context({start_method!r})
            ledger, ready = context.Lock(), context.Event()
            context.Process(target=hold, args=(ledger, ready)).start()
            ready.wait()
            start = time.perf_counter()
            with ledger: print(time.perf_counter() - start)
    """)
    recording = shop.record(sys.executable, script, options=CONTENTION)
    ledger, holder = (by_name(recording.rows(view))["ledger"] for view in ("resources", "holders"))
    assert (ledger["resource_kind"], ledger["contentions"]) == ("lock", 1)
    with by_the_clock():
        assert recording.rows("resources")[0] == ledger
        assert ledger["blocked_time"] / 1e9 == approx(recording.printed, rel=0.05)
    assert holder["function_name"] == "app.hold"
    assert holder["process_id"] != ledger["process_id"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@on_few_pythons
def test_a_deadlock_shows_its_cycle(shop, python, number):
    script = shop.script("""
        import os, threading
        stock, ledger, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
        def transfer(first, second):
            with first:
                if both.wait() == 0: print(os.getpid(), flush=True)
                with second: pass
        threading.Thread(target=transfer, args=(ledger, stock), name="auditor", daemon=True).start()
        transfer(stock, ledger)
    """)
    recorder = shop.start(python, script, options=CONTENTION, start_new_session=True)
    pid = int(recorder.stdout.readline())
    wait_until(lambda: set(states_of(pid)) == {"S"})
    time.sleep(0.25)
    os.killpg(recorder.pid, number)
    summary = " ".join(recorder.communicate()[1].split())
    assert "Deadlock for" in summary
    assert "app.py:11 for `stock` (app.py:7), which `MainThread` holds" in summary
    assert "app.py:11 for `ledger` (app.py:7), which `auditor` holds" in summary


def test_with_sampling_in_one_run(shop):
    source = """
        lock = threading.Lock()
        def work():
            with lock: burn(0.2)
        with lock:
            (thread := threading.Thread(target=work)).start()
            until_blocked(thread), burn(0.2)
        thread.join()
    """
    script = shop.write("app.py", BURN_PY, UNTIL_BLOCKED_PY, source)
    recording = shop.record(sys.executable, script, options="--method cpu,contention")
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.4, rel=0.1)
    whole = recording.function("work", method="contention", resource=("lock",))
    with by_the_clock():
        assert whole["inclusive_blocked_time"] > 0.15e9
    (wait,) = recording.rows("waits", resource=("lock",))
    start, end = ((wait["begin_time"] + wait["duration"] * n / 3) / 1e9 for n in (1, 2))
    part = recording.table("resources", resource=("lock",), start=start, end=end).totals
    assert part == {"blocked_time": approx(wait["duration"] / 3, rel=1e-3), "contentions": 0}
    waiter = recording.rows("threads", method="contention")[0]
    assert waiter["blocked_life_pct"] == approx(
        100 * waiter["inclusive_blocked_time"] / waiter["life_time"]
    )


def test_the_self_check_counts_the_waits_that_are_shown(shop):
    script = shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        """
        import queue, threading
        jobs = queue.SimpleQueue()
        worker = threading.Thread(target=lambda: list(iter(jobs.get, None)))
        worker.start()
        for job in [*range(60), None]:
            while not jobs.empty(): time.sleep(0.0002)
            until_blocked(worker), jobs.put(job)
    """,
    )
    recording = shop.record(sys.executable, script, options=CONTENTION)
    locks, everything = (recording.table("summary", waits=waits) for waits in ("locks", "all"))
    # Now and then, a wait for the GIL's own mutex passes for the one for a job.
    assert everything.totals["contentions"] > locks.totals["contentions"] + 30
    for table in (locks, everything):
        check = table.facts["self_check"]
        assert check["unnamed_frames"] <= check["events"] == table.totals["contentions"]


def test_a_holder_in_a_lambda_is_not_named_after_the_rest_of_its_line(shop):
    script = shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        """
        import threading
        lock = threading.Lock()
        def linger(): until_blocked(), time.sleep(0.1)
        threading.Thread(target=lambda: (lock.acquire(), linger(), lock.release())).start()
        while not lock.locked(): time.sleep(0.001)
        lock.acquire()
    """,
    )
    recording = shop.record(sys.executable, script, options=CONTENTION)
    (holder,) = recording.rows("holders", resource=("lock",))
    assert holder["function_name"] == "app.<lambda>"
    assert "in <lambda> at" in recording.table("summary", resource=("lock",)).findings[0].text
