"""Pool work stands under the line that handed it over, and idle waiting is left out."""

import os
import sys

import numpy as np
from pytest import approx
from support import by_the_clock, on_few_pythons


def time_by_remark(recording):
    """For the lines of <module> that end in a remark, with all below them."""
    rows = recording.rows("source", function="app.<module>")
    return {
        row["source_text"].rpartition("# ")[2]: row["inclusive_time"] or 0
        for row in rows
        if "# " in row["source_text"]
    }


POOLS = """
import asyncio, concurrent.futures as futures, multiprocessing.pool
async def in_thread(): await asyncio.to_thread(burn, 0.1)
if __name__ == "__main__":
    context = multiprocessing.get_context(__import__("sys").argv[1])
    with context.Pool(2) as pool, futures.ProcessPoolExecutor(2, context) as processes:
        pool.map(burn, [0, 0]), list(processes.map(burn, [0, 0]))
        pool.map(burn, [0.05] * 2)  # map
        pool.apply_async(burn, [0.15]).get()  # apply
        list(processes.map(burn, [0.0005] * 200 + [0.05]))  # processes
    with futures.ThreadPoolExecutor(2) as threads, multiprocessing.pool.ThreadPool(2) as old:
        first = threads.submit(burn, 0.1)  # first
        second = threads.submit(burn, 0.2)  # second
        list(old.imap(burn, [0.05] * 3))  # thread pool
    asyncio.run(in_thread())  # to_thread
"""


def burnt_under(recording, remark):
    """The time in `burn` below a line of <module>."""
    profile = recording.profile
    text = (recording.path.parent / "app.py").read_text().splitlines()
    line = next(number for number, each in enumerate(text, 1) if each.endswith(f"# {remark}"))
    frame, names = profile.stacks.frame, profile.functions.name[profile.frames.function]
    is_line = ((names == "app.<module>") & (profile.frames.line == line))[frame]
    is_under = profile.tree.nearest(is_line) >= 0
    is_burning = profile.tree.nearest(np.char.endswith(names.astype(str), ".burn")[frame]) >= 0
    samples = recording.events("samples")
    return samples.time[(is_under & is_burning)[samples.stack]].sum() / 1e9


def check_pools(recording):
    truth = {
        "map": 0.1,
        "apply": 0.15,
        "processes": 0.15,
        "first": 0.1,
        "second": 0.2,
        "thread pool": 0.15,
        "to_thread": 0.1,
    }
    with by_the_clock():
        assert {remark: burnt_under(recording, remark) for remark in truth} == approx(
            truth, rel=0.15
        )


def test_pools_of_threads_and_processes(shop, python):
    recording = shop.record(python, "-Wignore", shop.script(POOLS), "fork")
    check_pools(recording)
    linked, own = (recording.stacks(own_stacks=flag) for flag in (None, True))
    markers = {"[on another thread]", "[in another process]"}
    assert markers <= {name for stack in linked for name in stack}
    assert not markers & {name for stack in own for name in stack}
    assert linked.total() == own.total()
    assert recording.rows("threads") == recording.rows("threads", own_stacks=True)


def test_spawned_workers(shop):
    check_pools(shop.record(sys.executable, shop.script(POOLS), "spawn"))


def test_joblib_and_its_later_batches(shop):
    source = """
        from joblib import Parallel, delayed
        Parallel(2, backend="threading")(delayed(burn)(0.01) for _ in range(20))  # threads
        Parallel(2)(delayed(burn)(0.01) for _ in range(30))  # processes
        """
    recording = shop.record(sys.executable, shop.script(source))
    with by_the_clock():
        assert burnt_under(recording, "threads") == approx(0.2, rel=0.12)
        assert burnt_under(recording, "processes") == approx(0.3, rel=0.12)


def test_a_job_that_hands_itself_on_does_not_grow_its_stack(shop):
    source = """
        import concurrent.futures, threading
        pool, done = concurrent.futures.ThreadPoolExecutor(1), threading.Event()
        def step(left): pool.submit(step, left - 1) if left else (burn(0.05), done.set())
        step(2000); done.wait()
        """
    stacks = shop.record(sys.executable, shop.script(source)).stacks(frames="python")
    assert 0 < max(stack.count("[on another thread]") for stack in stacks) < 10


LIBRARY = """
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static double asked; static int done;
static void *work(void *unused) {
    for (pthread_mutex_lock(&lock);; asked = 0, done = 1, pthread_cond_broadcast(&changed)) {
        while (!asked) pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock); burn(asked); pthread_mutex_lock(&lock);
    }
}
void start(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); }
void submit(int ms) { pthread_mutex_lock(&lock); asked = ms / 1e3; done = 0; pthread_cond_broadcast(&changed); pthread_mutex_unlock(&lock); }
KEEP void finish(void) { pthread_mutex_lock(&lock); while (!done) pthread_cond_wait(&changed, &lock); pthread_mutex_unlock(&lock); }
void run(int ms) { submit(ms); finish(); }
"""


@on_few_pythons
def test_a_native_pool_is_linked_only_where_one_thread_is_calling_it(shop, python):
    library = shop.compile(LIBRARY, "-shared", "-fPIC", output="libpool.so")
    source = f"""
        import ctypes, threading
        pool = ctypes.CDLL("{library}"); pool.start()
        def call(ms): pool.run(ms)
        call(100)  # short
        call(200)  # long
        pool.submit(100); time.sleep(0.5)  # elsewhere
        other = threading.Thread(target=pool.finish); pool.submit(200); other.start(); pool.finish()  # ambiguous
        """
    recording = shop.record(python, shop.script(source))
    times = time_by_remark(recording)
    with by_the_clock():
        assert (times["short"], times["long"]) == approx((100e6, 200e6), rel=0.1)
        assert max(times["elsewhere"], times["ambiguous"]) < 30e6
    assert any("inferred" in each.text for each in recording.table("summary").findings)


def test_a_pool_that_spins_and_too_many_threads(shop):
    source = """
        KEEP void team(int threads) {
            for (double end = seconds_on(CLOCK_MONOTONIC) + 0.6; seconds_on(CLOCK_MONOTONIC) < end;) {
                #pragma omp parallel num_threads(threads)
                {}
                burn(0.002);
            }
        }
        #include <sched.h>
        int main() {
            cpu_set_t one; CPU_ZERO(&one); CPU_SET(sched_getcpu(), &one);
            #pragma omp parallel num_threads(2)
            sched_setaffinity(0, sizeof one, &one);
            team(2);
        }
        """
    program = shop.compile(source, "-fopenmp")
    environment = os.environ | {"GOMP_SPINCOUNT": "infinite"}
    findings = shop.record(program, env=environment).table("summary").findings
    with by_the_clock():
        assert findings
        assert "pool of libgomp mostly spun" in findings[0].text
        assert findings[0].kind == "oversubscribed"


IDLE = """
import asyncio, concurrent.futures, os, queue, socket, threading
def takes_work(jobs): jobs.get()
def accepts(listener): listener.accept()
def sleeps(): time.sleep(0.2)
def request(answer): answer.wait(0.2)
def contends(semaphore): semaphore.acquire(timeout=0.2)
async def parked(): await asyncio.Event().wait()
async def naps():
    task = asyncio.create_task(parked()); await asyncio.sleep(0.2)
def parent():
    if not os.fork(): sleeps(); os._exit(0)
    os.wait()
parent()
for target, argument in ((takes_work, queue.Queue()), (accepts, socket.create_server(("127.0.0.1", 0))), (contends, threading.Semaphore(0))):
    threading.Thread(target=target, args=[argument], daemon=True).start()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    pool.submit(request, threading.Event()).result()
    asyncio.run(naps())
"""


def test_idle_waiting_is_left_out_unless_asked_for(shop, python):
    recording = shop.record(python, shop.script(IDLE), options="--method wall")

    def waited(**options):
        rows = recording.rows("functions", **options)
        states = ("lock_time", "io_time", "sleep_time", "await_time")
        return {
            row["function_name"].rpartition(".")[2]
            for row in rows
            if sum(map(row.get, states)) > 120e6 and row["function_role"] == "user"
        }

    busy = {"<module>", "sleeps", "parent", "request", "contends", "naps"}
    with by_the_clock():
        assert waited() == busy
        assert waited(waits="all") == busy | {"takes_work", "accepts", "parked"}
        assert recording.function("parent")["sleep_time"] == approx(200e6, rel=0.15)
    shown, whole = (recording.table("summary", waits=word) for word in ("locks", "all"))
    (idle,) = (each for each in shown.findings if each.kind == "idle")
    assert idle.figures["time"] == whole.totals["time"] - shown.totals["time"]
    assert recording.table("summary", own_stacks=True).totals == shown.totals


def test_a_library_that_waits_for_an_answer_is_not_idle(shop, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(shop.folder / "lib/python3.11/site-packages"))
    client = """
        import asyncio, threading
        async def answer(): await asyncio.Event().wait()
        def fetch(): threading.Event().wait(0.2)
        """
    shop.write("lib/python3.11/site-packages/client.py", client)
    source = """
        import asyncio, client
        async def asks(): await client.answer()
        async def main(): await asyncio.wait([asyncio.create_task(asks())], timeout=0.2)
        def calls(): client.fetch()
        asyncio.run(main()), calls()
        """
    recording = shop.record(sys.executable, shop.script(source), options="--method wall")
    with by_the_clock():
        assert min(map(recording.seconds_in, ("asks", "calls"))) > 0.15


def test_a_lone_thread_waits_for_no_work(shop):
    source = "import threading\nthreading.Event().wait(0.2)"
    recording = shop.record(sys.executable, shop.script(source), options="--method wall")
    assert recording.table("summary").totals == recording.table("summary", waits="all").totals
