"""Attaching where perf events are denied, to thousands of threads, and to a process that hangs."""

import os
import random
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from pytest import approx
from support import CUTAWAY, SLOWNESS, Recording, by_the_clock, wait_until

from cutaway.recorder.descendants import children_of

FAMILY = """
    import json, os, sys, threading
    def light(): burn(0.1)
    def heavy(): burn(0.2)
    def forked(): burn(0.1)
    def nap(): time.sleep(0.15)
    print(flush=True), sys.stdin.read()
    thread = threading.Thread(target=light, name="other")
    thread.start(), heavy(), thread.join(), nap()
    if not os.fork():
        forked()
        os.execv(sys.argv[1], sys.argv[1:])
    os.wait()
"""
EXECUTED = "KEEP void executed(void) { burn(0.1); }\nint main(void) { executed(); }"

# No signal has a handler, so alone no call fails or returns early. Ends with its input.
FRAGILE = """
    #include <fcntl.h>
    #include <poll.h>
    #include <sys/epoll.h>
    #include <sys/random.h>
    #include <sys/socket.h>
    #include <sys/uio.h>
    enum { SIZE = 300000 };
    static _Atomic int interrupted, cut, wrong;
    static int pipes[2], sockets[2];
    static unsigned char sent[SIZE];
    static void *waits(void *timeout) {
        struct epoll_event event;
        for (int poller = epoll_create1(0);;)
            interrupted += epoll_wait(poller, &event, 1, (long)timeout) < 0;
    }
    static void *relays(void *_) {
        static unsigned char got[SIZE];
        for (;;) {
            for (int done = 0; done < SIZE;) done += read(pipes[0], got + done, SIZE - done);
            struct iovec parts[] = {{got, 1000}, {got + 1000, SIZE - 1000}};
            cut += sendmsg(sockets[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) != SIZE;
        }
    }
    static void *checks(void *_) {
        static unsigned char got[SIZE];
        for (;;) {
            cut += recv(sockets[0], got, SIZE, MSG_WAITALL) != SIZE;
            wrong += __builtin_memcmp(got, sent, SIZE) != 0;
        }
    }
    KEEP void transfers(int zero) {
        static char scratch[SIZE];
        struct iovec parts[] = {{sent, 70000}, {sent, 0}, {sent + 70000, SIZE - 70000}};
        cut += write(pipes[1], sent, SIZE) != SIZE;
        cut += writev(pipes[1], parts, 3) != SIZE;
        cut += read(zero, scratch, SIZE) != SIZE;
        cut += getrandom(scratch, SIZE / 10, 0) != SIZE / 10;
    }
    KEEP void supervises(void) {
        int child = fork();
        if (!child) usleep(1000), _exit(0);
        while (!waitpid(child, 0, WNOHANG)) for (volatile int i = 0; i < 20000; i++);
    }
    int main(void) {
        pthread_t thread;
        int zero = open("/dev/zero", O_RDONLY);
        pipe(pipes), socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), getrandom(sent, SIZE, 0);
        pthread_create(&thread, 0, waits, (void *)-1), pthread_create(&thread, 0, waits, (void *)1);
        pthread_create(&thread, 0, relays, 0), pthread_create(&thread, 0, checks, 0);
        puts(""), fflush(stdout);
        while (!poll(&(struct pollfd){0, POLLIN}, 1, 0)) transfers(zero), supervises();
        printf("%d interrupted, %d cut, %d wrong", interrupted, cut, wrong);
    }
"""
HUNG = """
    import sys, threading
    def stuck(): never.wait()
    threading.stack_size(256 << 10)
    never = threading.Event()
    for _ in range(int(sys.argv[1])): threading.Thread(target=stuck, daemon=True).start()
    print(flush=True), stuck()
"""


def deny_perf(shop):
    shop.prefix = [*shop.prefix, *shop.sandbox(allows_ptrace=True)]


def state_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def stopper_of(recorder):
    def find():
        for pid in children_of(recorder.pid):
            with suppress(OSError):  # Other children come and go.
                if Path(f"/proc/{pid}/comm").read_text() == "cutaway-stopper\n":
                    return pid
        return None

    wait_until(find)
    return find()


@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_threads_children_and_programs_get_their_cpu_time(user_shop, method):
    shop = user_shop
    deny_perf(shop)
    with shop.running(sys.executable, shop.script(FAMILY), shop.compile(EXECUTED)) as program:
        recording = shop.attach(program, f"--method {method}")

    def seconds_in(name, state):
        column = f"{state}_time" if method == "wall" else "inclusive_time"
        return recording.function(name, columns=f"function_name,{column}")[column] / 1e9

    with by_the_clock():
        for name, seconds in {"light": 0.1, "heavy": 0.2, "forked": 0.1, "executed": 0.1}.items():
            assert seconds_in(name, "running") == approx(seconds, abs=0.025), name
        assert list(recording.profile.processes.name)[-1] == "prog"
        assert "other" in list(recording.profile.threads.name)
        if method == "wall":
            assert seconds_in("nap", "sleep") == approx(0.15, abs=0.03)


def test_no_call_is_disturbed_whatever_befalls_the_recorder(shop, monkeypatch):
    deny_perf(shop)
    monkeypatch.setenv("TMPDIR", str(shop.folder))  # A killed recorder leaves its spool.
    chance = random.Random(1)
    with shop.running(shop.compile(FRAGILE)) as program:
        for number in (signal.SIGKILL, signal.SIGSTOP):
            recorder = shop.start(options=f"--rate 10000 --pid {program.pid}")
            assert recorder.stderr.readline().startswith("Recording")
            stopper = stopper_of(recorder)
            time.sleep(chance.uniform(0.05, 0.15))
            os.killpg(recorder.pid, number)
            children = children_of(program.pid)
            wait_until(lambda before=children: set(children_of(program.pid)) - set(before))
            os.killpg(recorder.pid, signal.SIGKILL)
            recorder.communicate()
            wait_until(lambda pid=stopper: state_of(pid) == "Z")
        recorder = shop.start(options=f"--rate 10000 --pid {program.pid} --duration 1")
        stopper_of(recorder)
        assert recorder.wait() == 0
        interrupted, _, transfers = program.communicate()[0].partition(", ")
    assert (program.returncode, transfers) == (0, "0 cut, 0 wrong")
    with by_the_clock():
        assert interrupted == "0 interrupted"  # A signal in a stop's last microsecond can get by.
        assert (
            Recording(shop.folder / "run.cutaway").function("transfers")["inclusive_samples"] > 50
        )


@pytest.mark.parametrize("flags", ["0", "SA_ONSTACK"])
def test_a_handler_still_ends_the_call_that_it_interrupts(shop, flags):
    """The signal comes only within the call, which nothing else would end."""
    deny_perf(shop)
    source = """
        #include <poll.h>
        #include <sys/epoll.h>
        #include <sys/time.h>
        static volatile int handled;
        static void handle(int _) { handled++; }
        int main(void) {
            sigset_t all, none;
            sigfillset(&all), sigemptyset(&none), sigprocmask(SIG_SETMASK, &all, 0);
            sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, 0);
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = FLAGS}, 0);
            puts(""), fflush(stdout);
            for (int poller = epoll_create1(0), turn = 0; !poll(&(struct pollfd){0, POLLIN}, 1, 0); turn++) {
                handled = 0;
                setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + turn % 100}, 0);
                while (!handled)
                    if (epoll_pwait(poller, &(struct epoll_event){0}, 1, -1, &none) != -1 || errno != EINTR) return 1;
            }
        }
    """
    with shop.running(shop.compile(source, f"-DFLAGS={flags}")) as program:
        duration = 0.3 * SLOWNESS
        shop.record(options=f"--rate 20000 --pid {program.pid} --duration {duration}")
        program.communicate(timeout=30 * SLOWNESS)
    assert program.returncode == 0


def test_signals_and_stops_reach_the_program(shop):
    deny_perf(shop)
    source = """
        #include <signal.h>
        static void answer(int _) { write(1, "\\n", 1); }
        int main(void) { signal(SIGUSR1, answer), answer(0); for (;;); }
    """
    with shop.running(shop.compile(source)) as program:
        recorder = shop.start(options=f"--rate 20000 --pid {program.pid}")
        stopper_of(recorder)
        for turn in range(100):
            program.send_signal(signal.SIGUSR1)
            assert program.stdout.readline() == "\n"
            if turn % 20 == 0:
                program.send_signal(signal.SIGSTOP)
                wait_until(lambda: state_of(program.pid) == "T")
                program.send_signal(signal.SIGCONT)
        program.terminate()
        assert (program.wait(), recorder.wait()) == (-signal.SIGTERM, 0)


@pytest.mark.parametrize("has_perf", [True, False])
def test_a_hung_process_shows_where_its_many_threads_wait(shop, has_perf):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (600, 600))

    with shop.running(sys.executable, shop.script(HUNG), "700") as program:
        wait_until(lambda: state_of(program.pid) == "S")
        result = shop.cutaway(
            *["record", "-o", "run.cutaway", "--pid", str(program.pid), "--duration", "0.6"],
            preexec_fn=None if has_perf else few_descriptors,
        )
    recording = Recording(shop.folder / "run.cutaway")
    assert len(recording.profile.threads) == len(set(recording.profile.threads.tid)) == 701
    assert "next to no CPU time" in recording.warnings
    with by_the_clock():
        assert "app.py:7" in result.stderr
        assert recording.function("stuck")["inclusive_time_pct"] > 90


def test_doctor_tells_that_ptrace_will_do(shop):
    assert "short stops" in shop.run(*shop.sandbox(allows_ptrace=True), *CUTAWAY, "doctor").stdout
