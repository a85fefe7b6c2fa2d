"""The recorder stands in for the program: for signals, and for the shell's job control."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import CUTAWAY, needs, wait_until

from cutaway.recorder.capabilities import perf_refusal

needs_perf = pytest.mark.skipif(bool(perf_refusal()), reason="needs perf events")
FROM_OUTSIDE = pytest.param("--event task-clock", marks=needs_perf)
REPEATED = "--repeat 1 -o runs"
LAST = signal.SIGRTMAX

# Prints each signal that it gets, and its value.
LISTENER = """
    int main() {
        sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0);
        printf("%d\\n", getpid()); fflush(stdout);
        for (siginfo_t got;;) {
            if (sigwaitinfo(&all, &got) < 0) continue;
            long value = got.si_code == SI_QUEUE ? (long)got.si_ptr : 0;
            if (value == -1) return 0;
            printf("%d %ld\\n", got.si_signo, value); fflush(stdout);
        }
    }
"""
QUEUE = "int main(int n, char **w) { return sigqueue(atoi(w[1]), atoi(w[2]), (union sigval){.sival_ptr = (void *)atol(w[3])}); }"


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@contextmanager
def started(shop, *command, options):
    with shop.start(*command, options=f"-q {options}", process_group=0) as recorder:
        try:
            yield recorder, int(recorder.stdout.readline())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(recorder.pid, signal.SIGKILL)


@pytest.mark.parametrize("options", ["", "--method wall", "--duration 0", REPEATED, FROM_OUTSIDE])
def test_every_signal_arrives_once(shop, options):
    queue = shop.compile(QUEUE, name="queue.c")
    numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
    numbers -= {signal.SIGURG, *range(signal.SIGRTMIN + 1, LAST)}  # The agent shares SIGURG.
    with started(shop, shop.compile(LISTENER), options=options) as (recorder, _):
        for send in (os.kill, os.killpg):
            for number in sorted(numbers):
                send(recorder.pid, number)
                assert recorder.stdout.readline() == f"{number} 0\n"
        for _ in range(50):
            os.kill(recorder.pid, LAST)
            os.killpg(recorder.pid, LAST)
        shop.run(queue, str(recorder.pid), str(int(LAST)), str(1 << 40))
        shop.run(queue, str(recorder.pid), str(int(LAST)), "-1")
        assert recorder.stdout.read() == f"{LAST:d} 0\n" * 100 + f"{LAST:d} {1 << 40}\n"
        assert recorder.wait() == 0


@pytest.mark.parametrize("options", ["", REPEATED, FROM_OUTSIDE])
def test_a_program_that_is_stopped_and_continued_by_its_pid(shop, options):
    script = shop.script("""
        import os, select
        print(os.getpid(), flush=True)
        while not select.select([0], [], [], 0)[0]: burn(0.01)
        burn(0.1)
    """)
    with started(shop, sys.executable, script, options=options) as (recorder, pid):
        for stop, resumed in (
            (signal.SIGSTOP, pid),
            (signal.SIGTSTP, recorder.pid),
            (signal.SIGTTIN, -recorder.pid),
        ):
            time.sleep(0.05)
            os.kill(pid, stop)
            assert os.WSTOPSIG(os.waitpid(recorder.pid, os.WUNTRACED)[1]) == stop
            os.kill(resumed, signal.SIGCONT)
            wait_until(lambda: "T" not in (state_of(recorder.pid), state_of(pid)))
        assert (recorder.communicate("\n")[1], recorder.returncode) == ("", 0)


@pytest.mark.parametrize("ignored", ["SIGCHLD", "SIGHUP"])
@pytest.mark.parametrize("options", ["", REPEATED])
def test_the_mask_and_the_ignored_signals_are_inherited(shop, options, ignored):
    source = """
        int main(int count, char **words) {
            sigset_t set; sigemptyset(&set);
            sigaddset(&set, SIGTERM); sigaddset(&set, SIGRTMIN); sigprocmask(SIG_BLOCK, &set, 0);
            signal(IGNORED, SIG_IGN); signal(SIGINT, SIG_IGN); signal(SIGTTOU, SIG_IGN);
            execvp(words[1], words + 1);
        }
    """
    wrapper = shop.compile(source, f"-DIGNORED={ignored}")
    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    recorded = shop.record(*command, options=options, under=[wrapper])
    assert recorded.result.stdout == shop.run(wrapper, *command).stdout


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.unread = descriptor, ""

    def type(self, keys, *answers):
        os.write(self.descriptor, keys.encode())
        for answer in answers:
            while answer not in self.unread:
                assert select.select([self.descriptor], [], [], 30)[0], (answer, self.unread)
                self.unread += os.read(self.descriptor, 4096).decode(errors="replace")
            self.unread = self.unread.partition(answer)[2]


@pytest.fixture
def terminal(shop):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", "bash", "--norc", "--noediting", "-ib"],
        cwd=shop.folder,
        env=os.environ | {"PS1": "prompt> ", "LC_ALL": "C", "HISTFILE": ""},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ):
        os.close(theirs)
        try:
            yield Terminal(ours)
        finally:
            os.close(ours)


@needs("bash")
@pytest.mark.parametrize(
    "options", ["", "--method wall", "--method calls", "--duration 0", REPEATED, FROM_OUTSIDE]
)
def test_job_control(shop, terminal, options):
    script = shop.script("""
        import os, signal
        for number in (signal.SIGTSTP, signal.SIGSTOP):
            burn(0.05); os.kill(os.getpid(), number); print("resumed", flush=True)
        print("read", input().upper(), flush=True)
        try:
            signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"continued"))
            print("busy", flush=True); burn(60)
        except KeyboardInterrupt:
            burn(0.1); raise SystemExit(7)
    """)
    command = shlex.join([*CUTAWAY, "record", "-q", *options.split(), sys.executable, str(script)])
    terminal.type(f"{command}\n", "Stopped", "prompt> ")
    terminal.type("fg\n", "resumed", "Stopped", "prompt> ")
    terminal.type("bg\n", "resumed", "Stopped")  # It reads the terminal from the background.
    terminal.type("fg\n", "app.py")
    terminal.type("text\n", "read TEXT", "busy")
    terminal.type("\x1a", "Stopped", "prompt> ")
    terminal.type("fg\n", "continued")
    terminal.type("\x03", "prompt> ")
    terminal.type("echo status $?\n", "status 7")
    (path,) = shop.folder.rglob("*.cutaway")
    assert path.read_bytes().startswith(b"PK")
