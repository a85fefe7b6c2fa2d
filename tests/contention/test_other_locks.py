"""Rust's, C11's, OpenMP's and C++20's locks, and raw futexes, against each program's own clock."""

import subprocess
import sys
from collections import Counter

import pytest
from pytest import approx
from support import UNTIL_BLOCKED_C, Recording, by_the_clock, needs

from cutaway.methods.contention.sleeps import Sleeps, with_abandoned_ended
from cutaway.model.profile import Outcome

CONTENTION = "--method contention"
TIMED_C = """
    #define TIMED(sum, take) (sum -= seconds_on(CLOCK_MONOTONIC), take, sum += seconds_on(CLOCK_MONOTONIC))
"""


def seconds_by(column, recording, **options):
    sums = Counter()
    for row in recording.rows("resources", **options):
        sums[row[column]] += row["blocked_time"] / 1e9
    return sums


def assert_ranked(recording, waited, tolerance=0.05):
    """These locks lead with the program's own times, and nothing else matters."""
    found = seconds_by("resource_name", recording)
    assert waited.keys() <= found.keys()
    with by_the_clock():
        assert {name: found[name] for name in waited} == approx(waited, rel=tolerance)
        assert found.total() == approx(sum(waited.values()), rel=tolerance)


RUST = """
use std::sync::{mpsc, Condvar, Mutex, Once, RwLock};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
static LEDGER: Mutex<u32> = Mutex::new(0);
static INDEX: RwLock<u32> = RwLock::new(0);
static SETUP: Once = Once::new();
static JOBS: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

fn until_blocked(name: &str) {
    let asleep = format!("({}) S", name);
    while !std::fs::read_dir("/proc/self/task").unwrap().any(|task| {
        std::fs::read_to_string(task.unwrap().path().join("stat")).unwrap_or_default().contains(&asleep)
    }) { sleep(Duration::from_millis(1)) }
}
fn waiter(take: fn()) -> thread::JoinHandle<f64> {
    let timed = move || { let start = Instant::now(); take(); start.elapsed().as_secs_f64() };
    let handle = thread::Builder::new().name("waiter".into()).spawn(timed).unwrap();
    until_blocked("waiter");
    sleep(Duration::from_millis(50));
    handle
}
fn against<T>(guard: T, take: fn()) -> f64 {
    let handle = waiter(take);
    drop(guard);
    handle.join().unwrap()
}
fn main() {
    let (sender, receiver) = mpsc::channel::<u32>();
    let idlers = [
        thread::spawn(move || for _ in receiver {}),
        thread::spawn(|| drop(JOBS.1.wait_while(JOBS.0.lock().unwrap(), |is_over| !*is_over))),
        thread::spawn(thread::park),
    ];
    let ledger = against(LEDGER.lock(), || drop(LEDGER.lock()));
    let index = against(INDEX.write(), || drop(INDEX.read())) + against(INDEX.read(), || drop(INDEX.write()));
    let mut late = None;
    SETUP.call_once(|| late = Some(waiter(|| SETUP.call_once(|| ()))));
    let setup = late.unwrap().join().unwrap();
    drop(sender);
    *JOBS.0.lock().unwrap() = true;
    JOBS.1.notify_all();
    idlers[2].thread().unpark();
    for idler in idlers { idler.join().unwrap() }
    println!("[{}, {}, {}]", ledger, index, setup);
}
"""


@needs("rustc")
def test_rusts_locks_are_ranked_and_its_idle_threads_are_not(shop):
    source = shop.write("job.rs", RUST)
    subprocess.run(
        ["rustc", "--edition=2021", "-g", "-Copt-level=1", source], cwd=shop.folder, check=True
    )
    recording = shop.record(shop.folder / "job", options=CONTENTION)
    ledger, index, setup = recording.printed
    found = Counter()
    for name, seconds in seconds_by("resource_name", recording).items():
        found[name.removeprefix("job::")] += seconds
    with by_the_clock():
        assert {name: found[name] for name in ("LEDGER", "INDEX", "SETUP")} == approx(
            {"LEDGER": ledger, "INDEX": index, "SETUP": setup}, rel=0.05
        )
        assert found.total() == approx(ledger + index + setup, rel=0.05)
    # As it starts, a thread may also wait for a lock of the runtime's.
    planted = ("LEDGER", "INDEX", "SETUP")
    waits = [row for row in recording.rows("waits") if row["resource_name"].endswith(planted)]
    assert {(row["holder_thread_name"], row["measured"]) for row in waits} == {("job", "exact")}
    assert "futex" not in seconds_by("resource_kind", recording, waits="all")

    subprocess.run(["strip", "job"], cwd=shop.folder, check=True)
    stripped = shop.record(shop.folder / "job", options=CONTENTION, output="stripped.cutaway")
    ledger, index, setup = stripped.printed
    kinds = seconds_by("resource_kind", stripped, waits="all")
    with by_the_clock():  # Some versions' Once sleeps just as a parked thread does.
        assert (ledger + index) * 0.95 < kinds["lock"] < (ledger + index + setup) * 1.05
        assert kinds["condition"] > ledger + index
        assert kinds["futex"] > ledger + index


def test_c11s_locks_are_timed_and_behave_as_alone(shop):
    source = """
        #include <threads.h>
        mtx_t ledger, quiet; cnd_t jobs; once_flag setup = ONCE_FLAG_INIT;
        thrd_t late; double waited[2]; int is_over;
        void nothing(void) {}
        void hold(void) { until_others_are_blocked(); usleep(50000); }
        int idle(void *_) { mtx_lock(&quiet); while (!is_over) cnd_wait(&jobs, &quiet); mtx_unlock(&quiet); return 7; }
        int take(void *_) { TIMED(waited[0], mtx_lock(&ledger)); return mtx_unlock(&ledger); }
        int come_late(void *_) { TIMED(waited[1], call_once(&setup, nothing)); }
        void set_up(void) { thrd_create(&late, come_late, 0); hold(); }
        int main() {
            thrd_t idler, taker; int result; const struct timespec past = {0};
            mtx_init(&ledger, mtx_timed); mtx_init(&quiet, mtx_plain); cnd_init(&jobs);
            thrd_create(&idler, idle, 0);
            mtx_lock(&ledger); thrd_create(&taker, take, 0); hold(); mtx_unlock(&ledger); thrd_join(taker, 0);
            call_once(&setup, set_up); thrd_join(late, 0);
            mtx_lock(&quiet); is_over = 1; cnd_signal(&jobs); mtx_unlock(&quiet);
            if (thrd_join(idler, &result) != thrd_success || result != 7) return 1;
            if (mtx_timedlock(&ledger, &past) != thrd_success) return 2;
            if (cnd_timedwait(&jobs, &ledger, &past) != thrd_timedout) return 3;
            printf("[%f, %f]", waited[0], waited[1]);
        }
    """
    recording = shop.record(shop.compile(UNTIL_BLOCKED_C + TIMED_C + source), options=CONTENTION)
    assert_ranked(recording, dict(zip(["ledger", "setup"], recording.printed, strict=True)))
    rows = {row["resource_name"]: row for row in recording.rows("waits", waits="all")}
    assert (rows["jobs"]["resource_kind"], rows["jobs"]["measured"]) == ("condition", "exact")
    assert rows["ledger"]["function_name"] == "take"
    assert rows["ledger"]["holder_function_name"] == rows["setup"]["holder_function_name"] == "main"


OPENMP = """
    #include <omp.h>
    omp_lock_t plain; omp_nest_lock_t nested; double waited[5]; _Atomic int holding, coming;
    /* The first thread holds on until the second has come, and then a while. */
    #define BEFORE(n) if (me) { while (holding <= n) usleep(200); waited[n] -= omp_get_wtime(); coming++; }
    #define WITHIN(n) if (me) waited[n] += omp_get_wtime(); \\
        else { holding++; while (coming <= n) usleep(200); usleep(40000); }
    #define BARRIER _Pragma("omp barrier")
    double *run(void) {
        omp_init_lock(&plain); omp_init_nest_lock(&nested);
        #pragma omp parallel num_threads(2)
        {
            int me = omp_get_thread_num();
            BEFORE(0)
            #pragma omp critical
            { WITHIN(0) }
            BARRIER BEFORE(1)
            #pragma omp critical(tally)
            { WITHIN(1) }
            BARRIER BEFORE(2) omp_set_lock(&plain); WITHIN(2) omp_unset_lock(&plain);
            BARRIER BEFORE(3) omp_set_nest_lock(&nested); omp_set_nest_lock(&nested);
            omp_unset_nest_lock(&nested); WITHIN(3) omp_unset_nest_lock(&nested);
            BARRIER
            #pragma omp for ordered schedule(static, 1)
            for (int i = 0; i < 2; i++) {
                BEFORE(4)
                #pragma omp ordered
                { WITHIN(4) }
            }
            if (me) usleep(50000);
        }
        return waited;
    }
"""
OPENMP_LOCKS = ["omp critical", "omp critical(tally)", "plain", "nested", "omp ordered"]


def test_openmps_locks_are_timed_and_its_barriers_are_not_ranked(shop):
    main = """int main() { double *w = run(); printf("[%f, %f, %f, %f, %f]", w[0], w[1], w[2], w[3], w[4]); }"""
    recording = shop.record(shop.compile(OPENMP + main, "-fopenmp"), options=CONTENTION)
    assert_ranked(recording, dict(zip(OPENMP_LOCKS, recording.printed, strict=True)))
    longest = recording.rows("waits", sort="duration")[0]
    assert longest["measured"] == "exact"
    assert longest["holder_thread_id"] not in (None, longest["thread_id"])


def test_each_private_copy_of_openmp_keeps_its_own_locks(shop):
    """One copy's critical section is held throughout, so to mistake the copy is to hang."""
    found = subprocess.check_output(["cc", "-print-file-name=libgomp.so.1"], text=True).strip()
    with open(found, "rb") as original:
        renamed = original.read().replace(b"libgomp.so.1\0", b"libgomp-2.so\0")
    (shop.folder / "libgomp-2.so").write_bytes(renamed)
    shared = ("-shared", "-fPIC", "-fopenmp")
    around = """void around(void (*inside)(void)) {
        #pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 0) {
            #pragma omp critical
            inside();
        }
    }"""
    shop.compile(around, *shared, name="first.c", output="first.so")
    private = (f"-L{shop.folder}", "-l:libgomp-2.so", f"-Wl,-rpath,{shop.folder}")
    shop.compile(OPENMP, *shared, *private, name="second.c", output="second.so")
    script = """
        import ctypes, json, cutaway
        first = ctypes.CDLL("./first.so")
        def inside():
            run = ctypes.CDLL("./second.so").run
            run.restype = ctypes.POINTER(ctypes.c_double)
            print(json.dumps(run()[:5]))
        with cutaway.record("run.cutaway", method="contention"):
            first.around(ctypes.CFUNCTYPE(None)(inside))
    """
    result = shop.run(sys.executable, shop.script(script))
    assert result.returncode == 0, result.stderr
    recording = Recording(shop.folder / "run.cutaway", result)
    assert_ranked(recording, dict(zip(OPENMP_LOCKS, recording.printed, strict=True)))


def test_cxx20s_semaphore_is_ranked_and_its_latch_is_not(shop):
    source = """
        #include <latch>
        #include <semaphore>
        #include <thread>
        std::counting_semaphore<4> permits(0); std::latch done(1);
        int main() {
            double waited = 0;
            std::thread idler([] { done.wait(); }), taker([&] { TIMED(waited, permits.acquire()); });
            until_others_are_blocked(); usleep(80000);
            permits.release(); taker.join(); done.count_down(); idler.join();
            printf("%f", waited);
        }
    """
    text = UNTIL_BLOCKED_C + TIMED_C + source
    program = shop.compile(text, "-std=c++20", "-fpermissive", name="prog.cpp")
    recording = shop.record(program, options=CONTENTION)
    ranked = seconds_by("resource_name", recording)
    assert 0.08 <= ranked["permits"] <= recording.printed + 1e-6  # It spins and yields at first.
    assert "done" not in ranked
    assert {"semaphore", "event"} <= seconds_by("resource_kind", recording, waits="all").keys()


RAW = """
    #include <linux/futex.h>
    #include <sys/syscall.h>
    _Atomic int gate, jobs; double waited[3];
    #define FUTEX(word, operation, value) syscall(SYS_futex, &word, operation, value, 0)
    void *work(void *sum) {
        for (int i = 0; i < 30; i++) {
            int free = 0;
            *(double *)sum -= seconds_on(CLOCK_MONOTONIC);
            if (!__atomic_compare_exchange_n(&gate, &free, 1, 0, 5, 5))
                while (__atomic_exchange_n(&gate, 2, 5)) FUTEX(gate, FUTEX_WAIT_PRIVATE, 2);
            *(double *)sum += seconds_on(CLOCK_MONOTONIC);
            usleep(4000);
            if (__atomic_exchange_n(&gate, 0, 5) == 2) FUTEX(gate, FUTEX_WAKE_PRIVATE, 1);
            usleep(500);
        }
    }
    void *idle(void *_) { while (!jobs) FUTEX(jobs, FUTEX_WAIT_PRIVATE, 0); }
    int main(int count) {
        pthread_t threads[4];
        if (count > 1) puts(""), fflush(stdout), getchar();
        pthread_create(&threads[3], 0, idle, 0);
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, &waited[i]);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
        jobs = 1, FUTEX(jobs, FUTEX_WAKE_PRIVATE, 1), pthread_join(threads[3], 0);
        printf("%f", waited[0] + waited[1] + waited[2]);
    }
"""
# The C library's own function, reached behind the hook's back, stands for an inline instruction.
UNHOOKED = """
    #include <dlfcn.h>
    #define syscall ((long (*)(long, ...))unhooked)
    void *unhooked;
    __attribute__((constructor)) void find(void) { unhooked = dlsym(dlopen("libc.so.6", 1), "syscall"); }
"""


@pytest.mark.parametrize(
    ("way", "measured"),
    [
        ("hooked", "exact"),
        ("unhooked", "sampled"),
        ("static child", "sampled"),
        ("attached", "sampled"),
    ],
)
def test_a_raw_futex_is_a_lock_only_if_it_behaves_as_one(shop, way, measured):
    flags = ["-static"] * (way in ("static child", "attached"))
    program = shop.compile(UNHOOKED * (way == "unhooked") + RAW, *flags)
    if way == "attached":
        with shop.running(program, "wait") as running:
            recording = shop.attach(running, CONTENTION)
    else:
        command = ["sh", "-c", f"{program}; true"] if way == "static child" else [program]
        recording = shop.record(*command, options=CONTENTION)
    with by_the_clock():
        assert "gate" in seconds_by("resource_name", recording)
        assert_ranked(recording, {"gate": recording.printed}, 0.05 if way == "hooked" else 0.15)
        rows = {row["resource_name"]: row for row in recording.rows("resources", waits="all")}
        assert "jobs" in rows
        assert (rows["gate"]["measured"], rows["jobs"]["resource_kind"]) == (measured, "futex")
        findings = {each.kind: each.text for each in recording.table("summary").findings[::-1]}
        assert ("(sampled)" in findings["lock"]) == (measured == "sampled")
        assert "cannot tell whether for a lock or for work" in findings.get("unknown_waits", "")
        views = [each.view for each in recording.table("summary").findings if each.kind == "lock"]
        assert (views[0] == "holders") == (measured == "exact")
    assert "not recorded" not in recording.warnings


def test_a_wait_that_is_found_before_and_after_an_exec_counts_once():
    sleeps = Sleeps.of(
        sleeper=[1, 1, 1, 2, 2],
        is_sampled=[True, False, True, True, True],
        start=[10, 11, 12, 20, 20],
        end=[99, 99, 90, 99, 95],
        outcome=[Outcome.OPEN, Outcome.OPEN, Outcome.ACQUIRED, Outcome.OPEN, Outcome.ACQUIRED],
    )
    sleeps = with_abandoned_ended(sleeps)
    assert sleeps.end.tolist() == [12, 99, 90, 95]
    assert sleeps.outcome[0] == Outcome.INTERRUPTED


def test_the_hook_on_syscall_changes_nothing(shop):
    source = """
        #include <errno.h>
        #include <linux/futex.h>
        #include <signal.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #define SHOW(...) (errno = 77, result = syscall(__VA_ARGS__), printf("%ld %d\\n", result, errno))
        int word = 2;
        void *sleep_on(void *_) {
            pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0);
            syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, 0);
        }
        int main() {
            long result; int status; pthread_t thread; void *ending;
            SHOW(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, 0);
            SHOW(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, &(struct timespec){0, 1000});
            SHOW(SYS_futex, &word, FUTEX_WAIT_BITSET, 2, &(struct timespec){0}, 0, 0);
            SHOW(SYS_futex, 8, FUTEX_WAIT, 0, 0);
            SHOW(SYS_futex, (char *)&word + 1, FUTEX_WAIT, 0, 0);
            SHOW(SYS_futex, &word, FUTEX_WAKE, 1);
            SHOW(SYS_futex, &word, 99);
            SHOW(SYS_close, -1);
            SHOW(100000);
            fflush(stdout);
            if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) syscall(SYS_exit_group, 5);
            wait(&status), printf("%d\\n", status);
            pthread_create(&thread, 0, sleep_on, 0), until_others_are_blocked();
            pthread_cancel(thread), pthread_join(thread, &ending);
            printf("%d\\n", ending == PTHREAD_CANCELED);
        }
    """
    recording = shop.record_unharmed(shop.compile(UNTIL_BLOCKED_C + source), options=CONTENTION)
    rows = recording.rows("waits", waits="all", resource=("word",))
    assert [row["outcome"] for row in rows] == ["timed_out", "interrupted"]
