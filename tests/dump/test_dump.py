import json
import os
import signal
import sys
from pathlib import Path

import pytest
from support import (
    CUTAWAY,
    PYTHONS,
    UNTIL_BLOCKED_C,
    UNTIL_BLOCKED_PY,
    needs,
    needs_root,
    of_each_thread,
    on_this_processor,
    states_of,
    wait_until,
)

from cutaway.model.processor import SYSTEM_CALLS
from cutaway.recorder.descendants import children_of

THREADS = """
import asyncio, concurrent.futures, os, queue, sys
def start(target, *arguments, name=None):
    thread = threading.Thread(target=target, args=arguments, name=name or target.__name__, daemon=True)
    thread.start()
    return thread
def blocked(target, *arguments, name=None):
    until_blocked(thread := start(target, *arguments, name=name))
    return thread
def rest():
    threading.Event().wait()
"""

LOCKS = """
ledger, plain, spare, lent, parking = threading.RLock(), *(threading.Lock() for _ in range(4))
jobs, ready, go = queue.Queue(), threading.Condition(threading.Lock()), threading.Event()
class Bank:
    def __init__(self): self.guard = threading.Lock()
    def __repr__(self): os._exit(1)
    def pay(self):
        with self.guard:
            go.wait()
            for _ in [1]:
                with ledger: pass
bank = Bank()
def audit(secret):
    ledger.acquire()
    known = {"a": [-1, 2.5, None], b"b": (10**30, True), "é": bank}
    (lambda: secret)()
    bank.guard.acquire()
def twice(own):
    with own:
        with own: pass
def keeps():
    with plain: rest()
def wants():
    with spare, plain: pass
def idle(): jobs.get()
answer = concurrent.futures.Future()
def expects(): answer.result()
def waits():
    with ready: ready.wait()

# None of these is a deadlock.
def parks():
    with parking: parking.acquire()
def lends():
    with lent:
        lent.release()
        rest()
def left():
    with lent: pass
    rest()
def borrows():
    with lent: pass
def patient(own):
    own.acquire(); go.wait()
    other.acquire(timeout=600)
def impatient(own):
    with other: own.acquire()

payer = blocked(bank.pay)
blocked(audit, f"secret-{os.getpid()}")
for each in (keeps, wants, idle, expects, waits, parks, left, lends): blocked(each)
lent.acquire(); ready.acquire()
blocked(borrows); blocked(ready.acquire, name="notifies"); blocked(twice, threading.Lock())
other, own = threading.RLock(), threading.RLock()
blocked(patient, own); blocked(impatient, own)
go.set(); until_blocked(payer); blocked(payer.join, name="joins")
async def hold(gate):
    async with gate: await asyncio.Event().wait()
async def main():
    gate = asyncio.Lock()
    tasks = [asyncio.create_task(hold(gate), name=f"hold{n}") for n in range(3)]
    await asyncio.sleep(0.01)
    asyncio.get_running_loop().call_soon(lambda: print(flush=True))
    await asyncio.gather(*tasks)
asyncio.run(main())
"""


def futex_waits(pid):
    """For each thread: whether its wait has a time-out, as one for the GIL has, or else None."""
    calls = map(str.split, of_each_thread(pid, "syscall"))
    return [call[4] != "0x0" if call[0] == str(SYSTEM_CALLS["futex"]) else None for call in calls]


def settle(pid):
    wait_until(lambda: all("R" not in states_of(pid) for _ in range(20)))


def dump(shop, pid, *options, under=()):
    result = shop.run(*under, *CUTAWAY, "dump", str(pid), "--format", "json", *options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def by_name(process):
    return {who["name"]: group for group in process["groups"] for who in group["members"]}


def wait_of(group):
    wait = group["waits_for"]
    return wait["kind"], wait["name"], wait["holder"] and wait["holder"]["name"]


def cycles(taken):
    return sorted(sorted(link["waiter"]["name"] for link in each) for each in taken["deadlocks"])


def functions(group):
    return [frame["function"] for frame in group["stack"]]


def frame_of(group, function):
    return group["stack"][functions(group).index(function)]


def test_python_locks_tasks_and_variables(shop, python):
    shop.write("app.py", UNTIL_BLOCKED_PY, THREADS, LOCKS)
    with shop.running(python, "app.py") as program:
        settle(program.pid)
        taken = dump(shop, program.pid, "--locals")
        assert program.poll() is None
    seen = by_name(taken["processes"][0])
    assert cycles(taken) == [["audit", "pay"], ["twice"]]
    expected = {
        "pay": ("lock", "ledger", "audit"),
        "audit": ("lock", "Bank.guard", "pay"),
        "wants": ("lock", "plain", "keeps"),
        "idle": ("queue", "jobs", None),
        "waits": ("condition", "ready", None),
        "parks": ("lock", "parking", None),
        "borrows": ("lock", "lent", None),
        "patient": ("lock", "other", "impatient"),
        "impatient": ("lock", "own", "patient"),
        "hold1": ("lock", "gate", "hold0"),
    }
    assert {name: wait_of(seen[name]) for name in expected} == expected
    assert wait_of(seen["joins"])[::2] == ("join", "pay")
    assert wait_of(seen["expects"])[::2] == ("future", None)
    assert wait_of(seen["notifies"])[::2] == ("lock", None)
    assert seen["patient"]["waits_for"]["has_timeout"]
    assert seen["hold1"]["state"] == "await"
    assert frame_of(seen["Task-1"], "app.main")["source"] == "await asyncio.gather(*tasks)"
    assert seen["pay"]["stack"][0]["kind"] == "native"
    assert frame_of(seen["pay"], "app.Bank.pay")["source"] == "with ledger: pass"
    assert frame_of(seen["pay"], "app.Bank.pay")["locals"]["self"] == "<Bank guard=<_thread.lock>>"
    assert frame_of(seen["audit"], "app.audit")["locals"] == {
        "secret": f"'secret-{program.pid}'",
        "known": f"{{'a': [-1, 2.5, None], b'b': ({10**30}, True), 'é': <Bank>}}",
    }
    for folder in (shop.folder, Path(os.environ["XDG_CACHE_HOME"], "cutaway/sources")):
        stored = [each.read_bytes() for each in folder.iterdir() if each.is_file()]
        assert not any(b"secret-%d" % program.pid in content for content in stored)


NATIVE = """
pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER, lost, quiet, robust;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER, shared = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t news; pthread_barrier_t all; pthread_t threads[16]; int count;
#define THREAD(name, body) KEEP void *name(void *_) { pthread_setname_np(pthread_self(), #name); body; }
#define START(name) pthread_create(&threads[count++], 0, name, 0)
#define LOCK pthread_mutex_lock
#define MEET pthread_barrier_wait(&all)
THREAD(one, LOCK(&first); MEET; LOCK(&second))
THREAD(two, LOCK(&second); MEET; pthread_rwlock_rdlock(&table))
THREAD(three, pthread_rwlock_wrlock(&table); MEET; LOCK(&first))
THREAD(writer, pthread_rwlock_wrlock(&table))
THREAD(outread, pthread_rwlock_wrlock(&shared))
THREAD(leaves, LOCK(&lost))
THREAD(orphan, LOCK(&lost))
THREAD(sturdy, LOCK(&robust))
THREAD(listens, LOCK(&quiet); pthread_cond_wait(&news, &quiet))
THREAD(joins, pthread_join(threads[1], 0))
int main() {
    if (fork() == 0) for (;;) burn(1);
    pthread_mutexattr_t kind; pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST); pthread_mutex_init(&robust, &kind);
    pthread_barrier_init(&all, 0, 4); pthread_rwlock_rdlock(&shared); LOCK(&robust);
    START(leaves); pthread_join(threads[0], 0);
    START(one); START(two); START(three); MEET;
    START(writer); START(outread); START(orphan); START(sturdy); START(listens); START(joins);
    until_others_are_blocked(); puts(""); fflush(stdout); pause();
}
"""


def test_native_locks_and_a_running_child_without_privileges(user_shop):
    shop = user_shop
    with shop.running(shop.compile(UNTIL_BLOCKED_C + NATIVE), "--token", "hush") as program:
        settle(program.pid)
        taken = dump(shop, program.pid)
        text = shop.run(*shop.sandbox(), *CUTAWAY, "dump", str(program.pid), "--frames", "mine")
    parent, child = map(by_name, taken["processes"])
    assert cycles(taken) == [["one", "three", "two"]]
    expected = {
        "one": ("lock", "second", "two"),
        "two": ("lock", "table", "three"),
        "writer": ("lock", "table", "three"),
        "outread": ("lock", "shared", None),
        "orphan": ("lock", "lost", None),
        "sturdy": ("lock", "robust", "prog"),
        "listens": ("condition", "news", None),
    }
    assert {name: wait_of(parent[name]) for name in expected} == expected
    assert wait_of(parent["joins"])[::2] == ("join", "one")
    assert [name for name in expected if parent[name]["waits_for"]["is_abandoned"]] == ["orphan"]
    assert child["prog"]["state"] == "running"
    assert "burn main" in " ".join(functions(child["prog"]))
    pause = on_this_processor(x86_64="pause", aarch64="ppoll")
    assert (parent["prog"]["state"], parent["prog"]["system_call"]) == ("blocked", pause)

    # Where ptrace is denied, only the running thread lacks its stack.
    assert text.stdout.startswith("Deadlock of 3 threads\n")
    assert "THREAD(one, LOCK(&first)" in text.stdout
    assert text.stdout.count("no stack: that takes ptrace") == 1
    assert "--token" in text.stdout
    assert "hush" not in text.stdout + json.dumps(taken)


@pytest.mark.parametrize("version", [each for each in ("own", "3.14t", "3.15") if each in PYTHONS])
def test_the_gil_and_its_deadlock(shop, version):
    python = PYTHONS[version]
    shop.compile(
        """
        pthread_mutex_t inner; volatile int is_wanted;
        void take(void) { pthread_mutex_lock(&inner); puts(""); fflush(stdout); while (!is_wanted) usleep(500); }
        void want(void) { is_wanted = 1; pthread_mutex_lock(&inner); }
        int is_taken(void) { return inner.__data.__owner; }
        """,
        *("-shared", "-fPIC"),
        name="lib.c",
    )
    shop.write(
        "app.py",
        "import ctypes, threading, time\n",
        THREADS,
        """
        def spin():
            with plain:
                while True: pass
        plain, lib = threading.Lock(), ctypes.PyDLL("./lib")
        reader, writer = os.pipe()
        if not os.fork():
            start(spin)
            while not plain.locked(): time.sleep(0.001)
            start(plain.acquire, name="wants"); os.write(writer, b"!")
            rest()
        os.read(reader, 1)
        start(ctypes.CDLL("./lib").take, name="takes")
        while not lib.is_taken(): time.sleep(0.001)
        lib.want()
        """,
    )
    with shop.running(python, "app.py") as program:
        (forked,) = children_of(program.pid)
        wait_until(lambda: futex_waits(forked) == [False, None, False])
        wait_until(lambda: futex_waits(program.pid) in ([False], [False, True]))
        taken = dump(shop, program.pid, "--frames", "python")
    parent, child = taken["processes"]
    assert functions(by_name(child)["spin"])[0] == "app.spin"
    assert by_name(child)["spin"]["state"] == "running"
    assert wait_of(by_name(child)["wants"])[2] == "spin"
    if parent["python"].endswith("t"):
        assert (taken["deadlocks"], child["gil_holder"]) == ([], None)
        return
    assert child["gil_holder"]["name"] == "spin"
    assert parent["gil_holder"]["id"] == program.pid
    (cycle,) = taken["deadlocks"]
    assert {link["waits_for"]["name"] for link in cycle} == {"GIL", "inner"}


def test_trio_greenlets_and_groups(shop):
    pytest.importorskip("trio"), pytest.importorskip("greenlet")
    shop.write(
        "app.py",
        """
        import greenlet, threading, trio
        for _ in range(4): threading.Thread(target=threading.Event().wait, name="idle").start()
        class Worker(greenlet.greenlet):
            def run(self, number): list(map(leave, [number]))
        def leave(number): greenlet.getcurrent().parent.switch()
        workers = [Worker() for _ in range(3)]
        for number, worker in enumerate(workers): worker.switch(number)
        async def nap(): await trio.sleep_forever()
        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(nap, name="napper")
                await trio.sleep(0.01)
                print(flush=True)
        trio.run(main)
        """,
    )
    with shop.running(sys.executable, "app.py") as program:
        settle(program.pid)
        (process,) = dump(shop, program.pid)["processes"]
    seen = by_name(process)
    assert functions(seen["Worker"]) == ["app.leave", "app.Worker.run"]
    assert len(seen["Worker"]["members"]) == 3
    assert functions(seen["napper"])[-1] == "app.nap"
    assert len(seen["idle"]["members"]) == 4
    assert process["notes"] == []


def test_a_busy_program_is_unharmed_and_never_deadlocked(shop):
    source = """
    #include <sys/epoll.h>
    pthread_mutex_t a, b; int ends[2];
    void *polls(void *_) { for (struct epoll_event e; ; usleep(1)) { int p = epoll_create1(0);
        if (epoll_wait(p, &e, 1, 1) < 0) _exit(3); close(p); } }
    void *writes(void *_) { static char m[1 << 20]; for (;; usleep(300)) if (write(ends[1], m, sizeof m) != sizeof m) _exit(4); }
    void *reads(void *_) { static char m[1 << 16]; for (;;) if (read(ends[0], m, sizeof m) <= 0) _exit(5); }
    // Each order is used in turn, and never both at once.
    pthread_barrier_t turn;
    void *locks(void *_) { for (int n = 0;; n++) { pthread_mutex_t *x = n % 2 ? &a : &b, *y = n % 2 ? &b : &a;
        pthread_mutex_lock(x); pthread_mutex_lock(y); usleep(200); pthread_mutex_unlock(x); usleep(200);
        pthread_mutex_unlock(y); pthread_barrier_wait(&turn); } }
    int main() {
        pthread_t t; pipe(ends); pthread_barrier_init(&turn, 0, 3);
        void *(*all[])(void *) = {polls, writes, reads, locks, locks, locks};
        for (int i = 0; i < 6; i++) pthread_create(&t, 0, all[i], 0);
        puts(""); fflush(stdout); getchar(); _exit(0);
    }
    """
    with shop.running(shop.compile(source)) as program:
        for _ in range(2):
            assert dump(shop, program.pid)["deadlocks"] == []
        program.communicate("\n")
        assert program.returncode == 0


@needs_root
@needs("unshare")
def test_other_namespaces_and_a_stopped_process(shop):
    (shop.folder / "hidden").mkdir()
    shop.write(
        "app.py",
        UNTIL_BLOCKED_PY,
        THREADS,
        """
        lock = threading.RLock()
        def wants(): lock.acquire()
        with lock:
            blocked(wants); print(flush=True); rest()
        """,
    )
    inside = (
        f"mount -t tmpfs none hidden && mv app.py hidden && exec {sys.executable} hidden/app.py"
    )
    namespaces = ["unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
    with shop.running(*namespaces, "sh", "-c", inside) as program:
        os.kill(program.pid, signal.SIGSTOP)
        wait_until(lambda: states_of(program.pid) == ["T"])
        outer, inner = dump(shop, program.pid)["processes"]
        assert states_of(program.pid) == ["T"]
    assert by_name(outer)["unshare"]["state"] == "stopped"
    wants = by_name(inner)["wants"]
    assert wants["waits_for"]["holder"]["id"] == inner["pid"]
    assert frame_of(wants, "app.wants")["source"] == "def wants(): lock.acquire()"


def test_refusals(user_shop):
    shop = user_shop
    private = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print(flush=True); input()"
    with shop.running(sys.executable, "-c", private) as program:
        assert "the kernel refuses" in shop.refusal("dump", str(program.pid))
    assert "is not running" in shop.refusal("dump", str(program.pid))
