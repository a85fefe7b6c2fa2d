"""Writing, building and recording the programs that tests examine."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path

import audit
import pytest

from cutaway.model import processor
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Scan
from cutaway.query.filters import Filters
from cutaway.query.query import Query
from cutaway.views.engine import build_view

ROOT = Path(__file__).resolve().parent.parent
CUTAWAY = [sys.executable, "-Werror", "-m", "cutaway"]
_OTHERS = os.environ.get("CUTAWAY_TEST_PYTHONS", "").split(":")
PYTHONS = {"own": sys.executable} | {Path(p).parent.parent.name: p for p in _OTHERS if p}
# For a test whose neighbours cover what differs between versions: the oldest, and one with no GIL.
_FEW = {name: path for name, path in PYTHONS.items() if name in ("own", "3.10", "3.14t")}
on_few_pythons = pytest.mark.parametrize("python", _FEW.values(), ids=_FEW)

IS_CI = os.environ.get("CI") == "true"
SLOWNESS = int(os.environ.get("CUTAWAY_TEST_SLOWNESS", 1))  # It lengthens every time-out.
NOBODY = 65534

needs_root = pytest.mark.needs_root
clock_misses = []

# Goes before a test program, which then burns a known amount of CPU time in a known function.
# It reads its clock often only near the end. Each reading is system time, which only the kernel's
# sparse ticks can sample, and on a busy processor it ends the thread's turn before such a tick.
BURN_PY = """
import time
def burn(seconds):
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        for _ in range(20_000 if left > 0.004 else 2000): pass
"""
BURN_C = """
#define _GNU_SOURCE 1
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define KEEP __attribute__((noipa))
static double seconds_on(clockid_t clock) {
    struct timespec t; clock_gettime(clock, &t); return t.tv_sec + t.tv_nsec / 1e9;
}
static double cpu(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }
KEEP void burn(double seconds) {
    for (double end = cpu() + seconds, left; (left = end - cpu()) > 0;)
        for (volatile int i = left > 0.004 ? 500000 : 20000; i > 0; i--) {}
}
"""
# These wait until another thread has begun its wait, which no sleep can promise.
UNTIL_BLOCKED_PY = f"""
import threading, time
def until_blocked(thread=threading.main_thread()):
    while True:
        with open(f"/proc/self/task/{{thread.native_id}}/stat") as file: is_asleep = ") S " in file.read()
        with open(f"/proc/self/task/{{thread.native_id}}/syscall") as file: call = file.read().split()
        # A futex without a time-out: a wait for the GIL has one.
        if is_asleep and call[0] == "{processor.SYSTEM_CALLS["futex"]}" and call[4] == "0x0": return
        time.sleep(0.001)
"""
UNTIL_BLOCKED_C = """
#include <fcntl.h>
#include <glob.h>
static void until_others_are_blocked(void) {
    for (int running = 2; running > 1; usleep(1000)) {
        glob_t threads; glob("/proc/self/task/*/stat", 0, 0, &threads);
        running = threads.gl_pathc;
        for (int i = 0; i < threads.gl_pathc; i++) {
            char status[100] = ""; int file = open(threads.gl_pathv[i], O_RDONLY);
            read(file, status, sizeof status - 1), close(file);
            running -= strstr(status, ") S ") != 0;
        }
        globfree(&threads);
    }
}
"""


def on_this_processor(*, x86_64, aarch64):
    return {"x86_64": x86_64, "aarch64": aarch64}[processor.MACHINE]


# Assembly, and machine code, that counts the first argument down to zero.
COUNT_DOWN = on_this_processor(x86_64="1: dec %edi; jnz 1b", aarch64="1: subs w0, w0, 1; b.ne 1b")
COUNT_DOWN_CODE = on_this_processor(
    x86_64="0xff, 0xcf, 0x75, 0xfc", aarch64="0, 4, 0, 0x71, 0xe1, 0xff, 0xff, 0x54"
)
RETURN_CODE = on_this_processor(x86_64="0xc3", aarch64="0xc0, 3, 0x5f, 0xd6")
PUT_CODE_C = """
#include <sys/mman.h>
#define PUT(at, ...) memcpy(at, (char[]){__VA_ARGS__}, sizeof (char[]){__VA_ARGS__}), \\
    __builtin___clear_cache(at, at + sizeof (char[]){__VA_ARGS__})
"""


class NoCostError(AssertionError):
    """A function has no row, as when a stalled sampler has missed all of it."""


class by_the_clock:  # noqa: N801
    """Around assertions on measured time, which a stall of a shared machine can upset.

    A miss is noted and the test goes on. It is run again if nothing else fails. Only the block's
    own `assert` statements count as misses, not those of the functions that it calls. So does a
    function that has no cost at all.
    """

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        is_miss = kind is NoCostError or (kind is AssertionError and traceback.tb_next is None)
        if is_miss:
            clock_misses.append(error)
        return is_miss


def unavailable(what):
    """Skip the test. CI provides everything, so there it fails."""
    (pytest.fail if IS_CI else pytest.skip)(f"needs {what}")


def needs(program):
    return pytest.mark.needs(program)


def as_user(user=NOBODY, home="/nonexistent"):
    """A command prefix with which root becomes another user."""
    become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    return [*become, "env", "-u", "XDG_CACHE_HOME", "-u", "XDG_STATE_HOME", f"HOME={home}"]


def ask(python, expression):
    program = f"import json, sys, sysconfig; print(json.dumps({expression}))"
    return json.loads(subprocess.check_output([python, "-c", program]))


def minor_of(python):
    return ask(python, "sys.version_info.minor")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def of_each_thread(pid, name):
    texts = []
    for tid in os.listdir(f"/proc/{pid}/task"):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            texts.append(Path(f"/proc/{pid}/task/{tid}/{name}").read_text())
    return texts


def states_of(pid):
    return [text.rpartition(")")[2].split()[0] for text in of_each_thread(pid, "stat")]


def table_of(profile, view, **options):
    filters = {f.name: options.pop(f.name) for f in fields(Filters) if f.name in options}
    return build_view(profile, Query(view=view, filters=Filters(**filters), **options))


def short(name):
    return name.rpartition(".")[2]


class Recording:
    def __init__(self, path, result=None):
        self.path, self.result = path, result

    @cached_property
    def profile(self):
        return audit.open_for_test(self.path)

    @property
    def printed(self):
        """The JSON on the program's last line of output."""
        return json.loads(self.result.stdout.splitlines()[-1])

    def events(self, table):
        return EVENT_TABLES[table].of(**self.profile.store.rows(Scan(table)))

    def table(self, view, **options):
        return table_of(self.profile, view, **options)

    def rows(self, view, **options):
        return self.table(view, **options).rows

    def function(self, name, **options):
        """Its row in the functions view."""
        rows = self.rows("functions", **options)
        found = [row for row in rows if f".{row['function_name']}".endswith(f".{name}")]
        # A stray sample in a library may have the same last name.
        found = [row for row in found if row["function_name"] == f"app.{name}"] or found
        if not found:
            raise NoCostError(name, [row["function_name"] for row in rows][:15])
        assert len(found) == 1, [row["function_name"] for row in found]
        return found[0]

    def seconds_in(self, name, **options):
        return self.function(name, **options)["inclusive_time"] / 1e9

    def stacks(self, measure="samples", **options):
        """Short function names, outermost first."""
        path, stacks = [], Counter()
        for row in self.rows("call-tree", **options):
            path[row["level"] :] = [short(row["name"])]
            stacks[tuple(path)] += row[f"exclusive_{measure}"]
        return +stacks

    @property
    def self_check(self):
        return self.table("summary").facts["self_check"]

    @property
    def warnings(self):
        return " ".join(self.table("summary").warnings)


class Workshop:
    fork_server = None
    """Without one, every `cutaway` command starts a new interpreter."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = []
        self._started = []

    def close(self):
        """End what `spawn` started, with the children that outlived it."""
        for process in self._started:
            with suppress(BrokenPipeError), process:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
        audit.collect(self.folder)

    def spawn(self, *command, **settings):
        """A process that leads a group of its own, and ends with the test at the latest."""
        if not settings.keys() & {"start_new_session", "preexec_fn"}:
            settings = {"process_group": 0} | settings
        settings = {"cwd": self.folder, "text": True} | settings
        audit.collect(self.folder)
        self._started.append(subprocess.Popen([*self.prefix, *command], **settings))
        return self._started[-1]

    def write(self, name, *parts):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(textwrap.dedent(part).lstrip("\n") for part in parts))
        return path

    def script(self, source, name="app.py"):
        return self.write(name, BURN_PY, source)

    def compile(self, source, *flags, name="prog.c", output=None):
        path = self.write(name, BURN_C, source)
        binary = self.folder / (output or path.stem)
        compiler = "c++" if name.endswith(".cpp") else "cc"
        plain = ["-O2", "-g", "-w", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"]
        subprocess.run([compiler, *plain, "-o", binary, path, *flags, "-pthread"], check=True)
        return binary

    def run(self, *command, **settings):
        command = [*self.prefix, *command]
        is_plain_cutaway = command[: len(CUTAWAY)] == CUTAWAY and not settings
        audit.collect(self.folder)
        if is_plain_cutaway and self.fork_server and self.fork_server.has_our_environment():
            result = self.fork_server.run(command[len(CUTAWAY) :], self.folder)
        else:
            settings = {"input": "", "cwd": self.folder} | settings
            result = subprocess.run(
                command, capture_output=True, text=True, errors="surrogateescape", **settings
            )
        audit.collect(self.folder)

        # Even as an error, this one is only printed.
        assert "ResourceWarning" not in result.stderr, result.stderr
        return result

    def cutaway(self, *arguments, **settings):
        return self.run(*CUTAWAY, *arguments, **settings)

    def start(self, *command, options="", **settings):
        """Begin a recording into run.cutaway, with pipes to the program."""
        arguments = [*CUTAWAY, "record", "-o", "run.cutaway", *options.split(), *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return self.spawn(*arguments, **pipes | settings)

    def record(self, *command, options="", status=0, under=(), output="run.cutaway", **settings):
        arguments = ["record", "-q", "-o", output, *options.split(), *command]
        result = self.run(*under, *CUTAWAY, *arguments, **settings)
        assert result.returncode == status, (result.returncode, result.stderr)
        return Recording(self.folder / output, result)

    def record_unharmed(self, *command, options="", **settings):
        """Record a program, and check that it behaves as it does alone."""
        alone = self.run(*command, **settings)
        recording = self.record(*command, options=options, status=alone.returncode, **settings)
        assert recording.result.stdout == alone.stdout, (recording.result.stdout, alone.stdout)
        theirs = [x for x in recording.result.stderr.splitlines() if not x.startswith("cutaway: ")]
        assert theirs == alone.stderr.splitlines(), (theirs, alone.stderr)
        return recording

    @contextmanager
    def running(self, *command):
        """A program that has printed its first line."""
        with self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            try:
                program.stdout.readline()
                yield program
            finally:
                program.kill()

    def attach(self, program, options=""):
        """Record a running program from the end of its input to its own end."""
        recorder = self.start(options=f"--pid {program.pid} {options}")
        assert recorder.stderr.readline().startswith("Recording")
        output, _ = program.communicate()
        summary = recorder.communicate()[1]
        assert recorder.returncode == program.returncode == 0, summary
        return Recording(self.folder / "run.cutaway", subprocess.CompletedProcess([], 0, output))

    def folded(self, text, name="stacks.txt"):
        return Recording(self.write(name, text))

    def refusal(self, *arguments, status=2, **settings):
        """The one line with which a command fails."""
        result = self.cutaway(*arguments, **settings)
        assert (result.returncode, result.stdout) == (status, ""), result
        assert result.stderr.startswith("cutaway: "), result.stderr
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def sandbox(self, allows_ptrace=False):
        """A command prefix that denies perf events and ptrace, as containers do."""
        source = (ROOT / "tests/native/sandbox.c").read_text()
        return [self.compile(source, *["-DALLOWS_PTRACE"] * allows_ptrace, name="sandbox.c")]
