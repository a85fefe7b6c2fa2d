"""Wall time by state, against the programs' own clocks."""

import sys
import time

import pytest
from pytest import approx
from support import ask, by_the_clock, on_few_pythons

STATES = ["running", "runnable", "gil", "lock", "io", "sleep"]
PHASES = """
    import json, socket, sys, threading
    def nap(): time.sleep(0.25)
    def receive():
        ours, theirs = socket.socketpair()
        threading.Timer(0.25, theirs.send, [b"x"]).start()
        ours.recv(1)
    def acquire():
        lock = threading.Lock()
        lock.acquire()
        threading.Timer(0.25, lock.release).start()
        lock.acquire()
    def starve():
        end = time.perf_counter() + 0.24
        while time.perf_counter() < end: time.sleep(0.0001)
    def timed(phase):
        start = time.perf_counter(); phase()
        return time.perf_counter() - start
    def runnable(thread):
        with open(f"/proc/self/task/{thread.native_id}/schedstat") as counts:
            return int(counts.read().split()[1]) / 1e9
    def spin():
        while spinning: pass
    print(flush=True), sys.stdin.read()
    times = {phase.__name__: timed(phase) for phase in (nap, receive, acquire)}
    sys.setswitchinterval(0.04)
    spinning = True
    (spinner := threading.Thread(target=spin, name="spinner")).start()
    time.sleep(0.05)
    times["starve"] = timed(starve)
    times["runnable"] = max(map(runnable, (spinner, threading.main_thread())))
    spinning = False
    print(json.dumps(times))
"""


def check_states(recording, times, has_gil=True):
    for name, state in (
        ("nap", "sleep"),
        ("receive", "io"),
        ("acquire", "lock"),
        ("starve", "gil"),
    ):
        if has_gil or state != "gil":
            with by_the_clock():
                row = recording.function(f"app.{name}")
                seconds = row[f"{state}_time"] / 1e9
                # On a busy machine, the phase also waits for a processor.
                assert 0.9 * times[name] - times["runnable"] < seconds < 1.1 * times[name], name
    for row in recording.rows("functions") + recording.rows("lines"):
        assert sum(row[f"{state}_time"] for state in STATES) == row["inclusive_time"]
    for row in recording.rows("threads", waits="all"):
        with by_the_clock():
            assert row["runnable_time"] / 1e9 < times["runnable"] + 0.05
            assert row["inclusive_time"] == approx(row["life_time"], abs=5e6)


def test_states_of_a_launched_program(shop, python):
    recording = shop.record(python, shop.script(PHASES), options="--method wall")
    check_states(
        recording, recording.printed, not ask(python, "sysconfig.get_config_var('Py_GIL_DISABLED')")
    )
    with by_the_clock():
        assert recording.function("app.nap")["thread_name"] == "MainThread"


def test_states_where_perf_and_ptrace_are_denied(shop):
    recording = shop.record(
        sys.executable, shop.script(PHASES), options="--method wall", under=shop.sandbox()
    )
    check_states(recording, recording.printed)


def test_states_of_a_running_program(shop):
    with shop.running(sys.executable, shop.script(PHASES)) as program:
        recording = shop.attach(program, "--method wall")
    check_states(recording, recording.printed)
    with by_the_clock():
        assert "spinner" in [row["thread_name"] for row in recording.rows("threads")]


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-O0", "-static"])
def test_blocked_threads_are_not_woken(shop, flag):
    program = shop.compile(
        """
        #include <sys/epoll.h>
        #include <sys/resource.h>
        static long switches(void) { struct rusage usage; getrusage(RUSAGE_THREAD, &usage); return usage.ru_nvcsw; }
        KEEP int wait_for_nothing(void) {
            struct epoll_event e; int poller = epoll_create(1);
            epoll_wait(poller, &e, 1, 0);  // A first call has page faults, which may sleep too.
            long before = switches();
            int result = epoll_wait(poller, &e, 1, 300);
            return printf("%d %ld\\n", result, switches() - before);
        }
        KEEP int outer(int size) { volatile char room[size]; room[0] = 0; return wait_for_nothing() + room[0]; }
        int main(void) {
            if (!fork()) { usleep(1000); execl("/bin/sleep", "sleep", "0.2", NULL); }
            outer(100), wait(0);
        }
        """,
        flag,
    )
    recording = shop.record_unharmed(program, options="--method wall")
    # If polls have missed either wait, the times below say so.
    for path, _ in recording.stacks("io_time", process=("prog",), waits="all").most_common(1):
        assert path[path.index("main") :][:3] == ("main", "outer", "wait_for_nothing")
    for path, _ in recording.stacks("sleep_time", process=("sleep",)).most_common(1):
        assert "nanosleep" in path[-1]
    run, (child,) = recording.profile.run, recording.rows("processes", process=("sleep",))
    life = child["end_time"] - child["begin_time"]
    with by_the_clock():  # Times are rounded to whole periods.
        assert (
            0.27e9
            < recording.function("outer", waits="all")["io_time"]
            < run.wall_time + run.period
        )
        assert 0.18e9 < child["sleep_time"] < max(life + run.period, 0.22e9)


@pytest.mark.parametrize(("start", "flag"), [("vfork", "-O2"), ("fork", "-static")])
def test_a_child_is_itself_before_and_after_its_exec(shop, start, flag):
    program = shop.compile(
        f"""
        int main(void) {{
            for (int round = 0; round < 20; round++, wait(0))
                if (!{start}()) {{ usleep(round * 200); execl("/bin/sleep", "sleep", "0.03", NULL); }}
        }}
        """,
        flag,
    )
    recording = shop.record(program, options="--method wall")
    assert list(recording.profile.processes.name).count("sleep") == 20
    stacks = recording.stacks("sleep_time", process=("sleep",))
    with by_the_clock():
        assert (
            sum(time for path, time in stacks.items() if "[stack cut]" in path)
            < stacks.total() / 10
        )


def test_the_agents_start_is_no_wait_of_the_programs(shop):
    """The kernel turns its hooks for perf events off a second after their last use."""
    program = shop.compile("int main(void) { usleep(20000); }")
    time.sleep(1.2)
    (row,) = shop.record(program, options="--method wall").rows("processes")
    with by_the_clock():
        assert row.get("io_time", 0) < 4e6


def test_waiting_for_a_processor(shop):
    program = shop.compile(
        """
        #include <sched.h>
        void *other(void *_) { burn(0.25); return 0; }
        int main(void) {
            cpu_set_t one; CPU_ZERO(&one); CPU_SET(sched_getcpu(), &one); sched_setaffinity(0, sizeof one, &one);
            pthread_t thread; pthread_create(&thread, 0, other, 0);
            double start = seconds_on(CLOCK_MONOTONIC);
            burn(0.25);
            printf("%f\\n", seconds_on(CLOCK_MONOTONIC) - start - 0.25);
            pthread_join(thread, 0);
        }
        """
    )
    recording = shop.record(program, options="--method wall")
    with by_the_clock():
        assert recording.function("burn", focus=("^main$",))["runnable_time"] / 1e9 == approx(
            recording.printed, rel=0.1
        )


@on_few_pythons
def test_event_loop_stalls_name_their_lines(shop, python):
    script = shop.write(
        "app.py",
        """
        import asyncio, time; now = time.perf_counter
        def work(seconds):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end: pass
        async def main():
            await asyncio.sleep(0.3)
            start = now(); time.sleep(0.2); slept = now() - start
            for _ in range(300):
                work(0.001); await asyncio.sleep(0)
            start, used = now(), time.thread_time(); work(0.12)
            print([slept, now() - start, time.thread_time() - used])
        asyncio.run(main())
        """,
    )
    recording = shop.record(python, script, options="--method wall")
    slept, worked, used = recording.printed
    findings = " ".join(finding.text for finding in recording.table("summary").findings)
    # Beside one other busy thread the two are even, and either may lead.
    shares = {"running": used / worked, "waiting for a processor": 1 - used / worked}
    leading = [state for state, share in shares.items() if share > 0.4]
    stalls = recording.profile.stalls
    with by_the_clock():
        assert "asleep in app.main at app.py:7" in findings
        assert any(f"{state} in app.work at app.py:4" in findings for state in leading)
        assert sorted((stalls.end_time - stalls.timestamp) / 1e9)[-2:] == approx(
            sorted([slept, worked]), rel=0.1
        )


def test_a_native_child_on_a_full_pipe_is_not_idle(shop):
    script = shop.write(
        "app.py",
        """
        import subprocess, time
        child = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
        child.stdout.read(1); time.sleep(0.3); child.kill(); child.wait()
        """,
    )
    recording = shop.record(sys.executable, script, options="--method wall")
    with by_the_clock():
        assert sum(row["io_time"] for row in recording.rows("processes", process=("head",))) > 0.2e9


def test_joins_and_futures_of_cpp_are_idle(shop):
    program = shop.compile(
        """
        #include <future>
        int main() {
            std::promise<void> done;
            std::thread thread([&] { usleep(100000); done.set_value(); usleep(100000); });
            done.get_future().get();
            thread.join();
        }
        """,
        name="prog.cpp",
    )
    recording = shop.record(program, options="--method wall")
    (shown,), (every,) = recording.rows("processes"), recording.rows("processes", waits="all")
    with by_the_clock():
        assert shown.get("lock_time", 0) < every["lock_time"] / 10
