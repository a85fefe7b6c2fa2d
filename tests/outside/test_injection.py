"""Loading the agent into a process that is running, and leaving it as it was."""

import os
import signal
import struct
from pathlib import Path

import pytest
from pytest import approx
from support import UNTIL_BLOCKED_PY, Recording, needs_root, wait_until

from cutaway.model.living import age_of, status_of
from cutaway.model.processor import MACHINE, SYSTEM_CALLS
from cutaway.recorder.agent import agent_path
from cutaway.recorder.injection.seccomp import fatal_call

# Each line of input has it do one round of work, and say what hooks it can see.
SERVICE = """
    import ctypes, sys, threading
    class Registry: old, new = [b"o" * (100_000 + n) for n in range(100)], []
    lock = threading.Lock()
    def leaf(n): return n
    def leak(n): Registry.new.append(b"n" * (50_000 + n))
    def wait():
        with lock: pass
    def hooks():
        allocator = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, allocator)
        tools = [sys.monitoring.get_tool(n) for n in range(6)] if hasattr(sys, "monitoring") else []
        slots = [ctypes.pythonapi.PyType_GetSlot(ctypes.py_object(type(each)), 52) for each in (leaf.__code__, int, [])]
        return allocator[1], ctypes.cast(ctypes.CDLL(None).malloc, ctypes.c_void_p).value, tools, slots
    def serve():
        print(hooks(), flush=True)
        for line in sys.stdin:
            if line == "work\\n":
                for n in range(100): leak(leaf(n))
                with lock: (waiter := threading.Thread(target=wait)).start(), until_blocked(waiter)
                waiter.join()
            print(hooks(), flush=True)
    serve()
"""
SERVER = """
    #include <dlfcn.h>
    #include <poll.h>
    void *volatile kept;
    KEEP void leak(void) { kept = malloc(70000); }
    int main(void) {
        for (char line[20] = ""; printf("%p\\n", dlsym(RTLD_DEFAULT, "malloc")), !fflush(stdout);) {
            if (poll(&(struct pollfd){0, POLLIN}, 1, 100000) != 1 || !fgets(line, sizeof line, stdin)) return 1;
            for (int i = 0; *line == 'w' && i < 100; i++) leak();
        }
    }
"""


def say(program, line):
    print(line, file=program.stdin, flush=True)
    return program.stdout.readline()


def traces(pid):
    """The C library takes a real-time signal for itself when a first thread starts."""
    status, folder = status_of(pid), Path(f"/proc/{pid}")
    signals = [int(status[name], 16) % 2**31 for name in ("SigCgt", "SigIgn", "SigBlk")]
    has_spool = "cutaway-spool" in (folder / "maps").read_text()
    return status["Threads"], signals, os.listdir(folder / "fd"), has_spool


def start(shop, pid, methods):
    recorder = shop.start(options=f"--pid {pid} --method {methods}")
    assert (line := recorder.stderr.readline()).startswith("Recording"), line
    return recorder


def record_round(shop, program, methods, pid=None):
    recorder = start(shop, pid or program.pid, methods)
    say(program, "work")
    recorder.send_signal(signal.SIGINT)
    summary = recorder.communicate()[1]
    assert recorder.returncode == 0, summary
    return Recording(shop.folder / "run.cutaway")


def retained(recording, path):
    rows = recording.rows("retainers", method="memory")
    return next(row["retained_bytes"] for row in rows if row["path"].startswith(path))


def test_every_method_and_again_after_a_kill(shop, python):
    script = shop.write("app.py", UNTIL_BLOCKED_PY, SERVICE)
    with shop.running(python, script) as program:
        hooks, before = say(program, ""), traces(program.pid)
        killed = start(shop, program.pid, "calls,memory,contention")
        assert say(program, "work") != hooks
        killed.kill(), killed.communicate()
        (shop.folder / "run.cutaway").unlink(missing_ok=True)
        wait_until(lambda: traces(program.pid) == before)
        assert say(program, "") == hooks

        recording = record_round(shop, program, "calls,memory,contention")
        wait_until(lambda: traces(program.pid) == before)
        assert say(program, "work") == hooks
    assert recording.function("leaf", method="calls")["calls"] == 100
    assert ("<module>", "serve", "leaf") in recording.stacks("elapsed_time", method="calls")
    assert recording.function("leak", method="memory")["live_bytes_at_end"] == approx(5e6, rel=0.01)
    assert retained(recording, "app.Registry.old") == approx(10e6, rel=0.01)
    assert retained(recording, "app.Registry.new") == approx(10e6, rel=0.01)
    assert recording.function("app.wait", method="contention")["inclusive_contentions"] >= 1


def test_a_native_program_and_its_child_without_privileges(user_shop):
    server = user_shop.compile(SERVER, "-ldl")
    with user_shop.running("sh", "-c", f"{server}; exit") as program:
        hooks = say(program, "")
        (child,) = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
        wait_until(lambda: age_of(int(child)) > 0.3)
        recording = record_round(user_shop, program, "memory")
        assert say(program, "") == hooks  # Its poll was not interrupted.
    assert recording.function("leak")["live_bytes_at_end"] == 7_000_000


@needs_root
def test_in_other_namespaces_that_have_nothing_installed(shop):
    shop.compile(SERVER, "-ldl")
    home, agents = shop.folder / "home", Path(agent_path()).resolve().parent
    home.mkdir()
    hide = f"mount -t tmpfs none {home} && cp prog {home} && mount -t tmpfs none {agents}"
    apart = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with shop.running(*apart, "sh", "-c", f"{hide} && exec {home}/prog") as program:
        (pid,) = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
        recording = record_round(shop, program, "memory", pid)
    assert recording.function("leak")["live_bytes_at_end"] == 7_000_000
    assert recording.profile.processes.pid.tolist() == [int(pid)]


def borrow_from(shop, program):
    shop.record(options=f"--pid {program.pid} --method contention --duration 0")
    assert "cutaway-agent" in Path(f"/proc/{program.pid}/maps").read_text()


def test_a_thread_that_computes_keeps_its_registers(shop):
    program = shop.compile(
        """
        KEEP double sum(double step) { double s = 0; for (int i = 0; i < 1000; i++) s += step * i; return s; }
        int main(void) {
            puts(""), fflush(stdout);
            for (errno = 77;;) if (sum(0.5) != 249750 || errno != 77) return 1;
        }
        """
    )
    with shop.running(program) as running:
        borrow_from(shop, running)
        assert running.poll() is None


@pytest.mark.skipif(MACHINE != "aarch64", reason="is written in Arm's assembly")
@pytest.mark.parametrize("vector", ["z", "v"])
def test_every_register_of_arm_is_kept(shop, vector):
    if vector == "z" and "sve" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("needs scalable vectors")
    general, vectors = range(1, 31), range(1, 32)
    fill = [f"mov x{n}, {n}" for n in general]
    check = [f"sub x0, x{n}, {n}; cbnz x0, 2f" for n in general]
    if vector == "z":
        fill += ["ptrue p7.b", *(f"dup z{n}.b, {n}" for n in vectors)]
        check += [
            f"uminv b0, p7, z{n}.b; umov w0, v0.b[0]; sub x0, x0, {n}; cbnz x0, 2f" for n in vectors
        ]
    else:
        fill += [f"movi v{n}.16b, {n}" for n in vectors]
        check += [
            f"uminv b0, v{n}.16b; umov w0, v0.b[0]; sub x0, x0, {n}; cbnz x0, 2f" for n in vectors
        ]
    code = "; ".join([*fill, "cmp x1, x2; 1: b.pl 2f", *check, "b 1b; 2: brk 0"])
    source = f'int main(void) {{ puts(""), fflush(stdout); __asm__("{code}"); }}'
    with shop.running(shop.compile(source, "-march=armv8-a+sve")) as running:
        before = traces(running.pid)
        borrow_from(shop, running)
        wait_until(lambda: traces(running.pid) == before)
        assert running.poll() is None


def test_a_sleep_goes_on_where_it_was(shop):
    source = """
        int main(void) {
            puts(""), fflush(stdout);
            nanosleep(&(struct timespec){9999}, 0);
            return 1;
        }
    """
    with shop.running(shop.compile(source)) as program:
        wait_until(lambda: status_of(program.pid)["State"].startswith("S"))
        borrow_from(shop, program)
        call = Path(f"/proc/{program.pid}/syscall")
        wait_until(lambda: call.read_text().split()[0] == str(SYSTEM_CALLS["restart_syscall"]))


@pytest.mark.parametrize(
    ("flags", "source", "reason"),
    [
        (["-static"], 'int main(void) { puts(""), fflush(stdout), pause(); }', "statically linked"),
        (
            [],
            """
            void stay(int _) { puts(""), fflush(stdout), pause(); }
            int main(void) { signal(SIGUSR1, stay), raise(SIGUSR1); }
            """,
            "no thread at a point where a library can safely be loaded",
        ),
    ],
    ids=["static", "in a handler"],
)
def test_refusals(shop, flags, source, reason):
    with shop.running(shop.compile(source, *flags)) as program:
        line = shop.refusal("record", "--pid", str(program.pid), "--method", "memory", status=125)
        assert reason in line
        assert program.poll() is None
        assert "cutaway" not in Path(f"/proc/{program.pid}/maps").read_text().replace(
            str(shop.folder), ""
        )


def test_a_filter_that_would_kill_is_told_from_one_that_refuses():
    def against_socket(action, *tests):
        steps = [(0x20, 0, 0, 0), (0x15, 0, len(tests) + 1, SYSTEM_CALLS["socket"]), *tests]
        steps += [(0x06, 0, 0, action), (0x06, 0, 0, 0x7FFF0000)]
        return b"".join(struct.pack("<HBBI", *step) for step in steps)

    names, by_family = ["read", "socket"], [(0x20, 0, 0, 16), (0x15, 0, 1, 1)]
    assert fatal_call([against_socket(0x00050001)], names) is None
    assert fatal_call([against_socket(0x00050001), against_socket(0x80000000)], names) == "socket"
    assert fatal_call([against_socket(0x00030000, *by_family)], names) == "socket"
