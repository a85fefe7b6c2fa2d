"""Sampling from outside with no privileges, and with little memory to lock."""

import os
import sys
from pathlib import Path

import pytest
from support import CUTAWAY, Recording, by_the_clock, needs_root, unavailable

from cutaway.recorder.rings import first_size

PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
KIB, MIB = 1 << 10, 1 << 20
SPIN = "print(flush=True)\nwhile True: burn(1)"


@pytest.fixture(autouse=True)
def perf_for_everyone():
    if PARANOIA > 2:
        unavailable("perf_event_paranoid of 2 or less")


def check_burn(recording):
    with by_the_clock():
        assert recording.function("burn")["inclusive_samples"] > 10


@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_attaching(user_shop, method):
    with user_shop.running(sys.executable, user_shop.script(SPIN)) as program:
        options = f"--pid {program.pid} --duration 0.4 --method {method}"
        check_burn(user_shop.record(options=options))


def test_short_system_calls_keep_their_python_frames(user_shop):
    script = user_shop.script("""
        import json, os, sys
        def look(count):
            for _ in range(count): os.listdir("/etc")
        def seldom(): look(300)
        def often(): look(900)
        spent = {"seldom": 0, "often": 0}
        print(flush=True), sys.stdin.read()
        while sum(spent.values()) < 0.8:
            for caller in (seldom, often):
                start = time.thread_time()
                caller()
                spent[caller.__name__] += time.thread_time() - start
        print(json.dumps(spent))
    """)
    with user_shop.running(sys.executable, script) as program:
        recording = user_shop.attach(program)
    with by_the_clock():
        for name, seconds in recording.printed.items():  # The first system time is missed.
            assert seconds - 0.12 < recording.seconds_in(name) < seconds + 0.04
        assert sum(n for path, n in recording.stacks().items() if "[stack cut]" in path) < 20


@pytest.mark.skipif(PARANOIA < 2, reason="anyone may sample the kernel here")
def test_a_thread_that_a_stop_could_disturb_rules_stops_out(user_shop):
    script = user_shop.script("""
        import os, select, sys, threading
        threading.Thread(target=select.epoll().poll, daemon=True).start()
        print(flush=True), sys.stdin.read()
        end = time.thread_time() + 0.3
        while time.thread_time() < end: os.urandom(1 << 17)
    """)
    with user_shop.running(sys.executable, script) as program:
        recording = user_shop.attach(program)
    with by_the_clock():
        assert "may not sample the kernel" in recording.warnings
        assert recording.seconds_in("[not sampled]") > 0.2


def test_an_event_and_a_static_program(user_shop):
    script = user_shop.script("burn(0.3)")
    check_burn(user_shop.record(sys.executable, script, options="--event task-clock"))
    check_burn(user_shop.record(user_shop.compile("int main() { burn(0.2); }", "-static")))


def test_doctor_blames_nothing_that_works(user_shop):
    report = " ".join(user_shop.cutaway("doctor").stdout.split())
    assert "any rate, through perf events" in report
    assert "page-faults" in report
    assert "SELinux" not in report


@needs_root
def test_root_without_the_capability_to_lock_memory(shop):
    under = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]
    check_burn(shop.record(shop.compile("int main() { burn(0.2); }", "-static"), under=under))


@needs_root
def test_several_recorders_share_a_users_allowance(user_shop):
    """As a user of its own, since other tests draw on the allowance of theirs."""
    user = 60000 + os.getpid() % 5000
    os.chown(user_shop.folder, user, user)
    become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    user_shop.prefix = ["prlimit", "--memlock=0", *become, "env", "XDG_CACHE_HOME=/nonexistent"]
    source = 'int main() { puts(""), fflush(stdout), getchar(), burn(0.2); }'
    program = user_shop.compile(source, "-static")
    recorders = []
    for number in range(4):
        recorders.append(user_shop.start(program, options=f"-q -o {number}.cutaway --rate 200"))
        assert recorders[-1].stdout.readline() == "\n", recorders[-1].stderr.read()
    for number, recorder in enumerate(recorders):
        errors = recorder.communicate()[1]
        assert recorder.returncode == 0, errors
        check_burn(Recording(user_shop.folder / f"{number}.cutaway"))


def test_more_events_than_the_limit_on_descriptors(shop):
    """As on a machine with many processors. The program keeps its own limit."""
    events = "task-clock,page-faults,minor-faults,major-faults"
    command = ["record", "-q", "-o", "run.cutaway", "--event", events, "sh", "-c", "ulimit -n"]
    result = shop.run("prlimit", "--nofile=20:", *CUTAWAY, *command)
    assert (result.returncode, result.stdout) == (0, "20\n"), result.stderr


@pytest.mark.parametrize(
    ("cpus", "limit", "size"),
    [
        (2, 8 * MIB, 4 * MIB),
        (64, 8 * MIB, 512 * KIB),
        (512, 8 * MIB, 256 * KIB),
        (2, 64 * KIB, 256 * KIB),
        (2, 0, 256 * KIB),
        (2, 1 << 40, 32 * MIB),
        (1024, 1 << 40, 512 * KIB),
    ],
)
def test_ring_sizes(cpus, limit, size):
    assert first_size(cpus, limit, allowance=516 * KIB) == size
