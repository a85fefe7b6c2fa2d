"""Sampling processes from outside: running ones, static ones, and whole groups."""

import os
import re
import sys
from pathlib import Path

import pytest
from pytest import approx
from support import CUTAWAY, Recording, by_the_clock, needs, needs_root

SHARES = """
    KEEP void light(void) { burn(0.1); }
    KEEP void heavy(void) { burn(0.3); }
    void *other(void *_) { light(); return 0; }
    int main(void) {
        puts(""), fflush(stdout), getchar();
        pthread_t thread; pthread_create(&thread, 0, other, 0); pthread_join(thread, 0);
        if (!fork()) { heavy(); _exit(0); }
        wait(0);
    }
"""
SPIN = "print(flush=True)\nwhile True: burn(1)"
# The kernel's own statistics, such as `cgroup_rstat_updated`, may be sampled under any function.
OF_STAT = re.compile(r"(os|do)_stat(_impl)?\b|stat(at|x)?(64)?$")


def check_shares(recording):
    with by_the_clock():
        assert recording.seconds_in("light") == approx(0.1, abs=0.012)
        assert recording.seconds_in("heavy") == approx(
            0.3, abs=0.012 if os.geteuid() == 0 else 0.04
        )


def test_merged_stacks_are_never_impossible(shop, python):
    script = shop.script("""
        import json, os, sys, zlib
        def x(): return zlib.crc32(data)
        def y(): return os.stat("/")
        def a(): return x()
        def b(): return y()
        def alternate():
            end = time.thread_time() + 0.4
            while time.thread_time() < end:
                for _ in range(100): a(); b()
        def in_kernel():
            end = time.thread_time() + 0.2
            while time.thread_time() < end: os.urandom(1 << 17)
        data = bytes(1000)
        print(flush=True), sys.stdin.read()
        sorted([1], key=lambda _: alternate()), in_kernel()
    """)
    with shop.running(python, script) as program:
        recording = shop.attach(program)
    chains = {path[3:] for path in recording.stacks(frames="python") if path[2:3] == ("alternate",)}
    assert chains <= {(), ("a",), ("b",), ("a", "x"), ("b", "y")}
    for path in recording.stacks(frames="all"):
        assert not ("x" in path and any(map(OF_STAT.search, path[path.index("x") :]))), path
        assert not ("y" in path and any("crc32" in name for name in path))
    with by_the_clock():
        assert {("a", "x"), ("b", "y")} <= chains
        assert recording.profile.run.kernel_cpu_time / 1e9 == approx(0.6, rel=0.15)
        # Without privileges, the first system time is missed.
        assert recording.seconds_in("alternate") == approx(0.38, rel=0.15)
        assert recording.seconds_in("in_kernel") == approx(0.2, rel=0.1)


def test_new_threads_and_children_are_followed(shop):
    with shop.running(shop.compile(SHARES)) as program:
        recording = shop.attach(program)
    check_shares(recording)
    assert (len(recording.rows("processes")), len(recording.rows("threads"))) == (2, 3)
    assert [row["busy_pct"] + row["idle_pct"] for row in recording.rows("cpus")] == approx(
        [100] * os.cpu_count()
    )


def test_a_static_program_is_sampled_from_outside(shop):
    recording = shop.record_unharmed(shop.compile(SHARES, "-static"))
    check_shares(recording)
    assert recording.self_check["unfollowed_processes"] == 0
    denied = shop.record(shop.folder / "prog", under=shop.sandbox())
    assert "statically linked" in denied.warnings


@needs("go")
def test_a_go_program_is_too(shop):
    shop.write(
        "prog.go",
        """
        package main
        import "time"
        //go:noinline
        func spin(n int) (sum int) { for i := 0; i < n; i++ { sum += i * i }; return }
        //go:noinline
        func busy() { for start := time.Now(); time.Since(start) < 300*time.Millisecond; { spin(100000) } }
        func main() { busy() }
        """,
    )
    assert shop.run("go", "build", "prog.go").returncode == 0
    recording = shop.record_unharmed("./prog")
    with by_the_clock():
        assert recording.function("main.spin")["exclusive_time_pct"] > 80
        assert recording.function("main.main")["inclusive_time_pct"] > 80


def test_signals_job_control_and_system_calls_are_undisturbed(shop):
    script = shop.script("""
        import ctypes, os, signal, subprocess, sys
        got, libc = [], ctypes.CDLL(None)
        for number in (signal.SIGUSR1, signal.SIGWINCH): signal.signal(number, lambda n, _: got.append(n))
        zero, buffer = os.open("/dev/zero", os.O_RDONLY), ctypes.create_string_buffer(1 << 22)
        for _ in range(100):
            burn(0.002)
            assert libc.usleep(100) == 0 and libc.read(zero, buffer, 1 << 22) == 1 << 22
            signal.raise_signal(signal.SIGUSR1), signal.raise_signal(signal.SIGWINCH)
        start = time.time()
        subprocess.run(f"kill -STOP {os.getpid()}; sleep 0.3; kill -CONT {os.getpid()}", shell=True, start_new_session=True)
        print(len(got), time.time() - start > 0.3, flush=True)
        os.execv(sys.executable, [sys.executable, "-c", "sum(range(3000000)); exit(7)"])
    """)
    recording = shop.record_unharmed(sys.executable, script, options="--event task-clock:200000")
    with by_the_clock():
        assert recording.function("burn")["inclusive_time"] == approx(0.2e9, rel=0.25)


@needs_root
@needs("unshare")
def test_a_program_in_other_namespaces(shop):
    hidden = shop.folder / "hidden"
    hidden.mkdir()
    shop.compile("", "-shared", "-fPIC", name="lib.c")
    shop.script(
        f"import ctypes\nlib = ctypes.CDLL('{hidden}/lib')\nprint(flush=True)\nwhile True: lib.burn(ctypes.c_double(0.01))"
    )
    inside = (
        f"mount -t tmpfs none hidden && mv app.py lib hidden && exec {sys.executable} hidden/app.py"
    )
    with shop.running(
        "unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", inside
    ) as program:
        recording = shop.record(options=f"--pid {program.pid} --duration 0.3 --method wall")
    assert recording.function("burn")["module_name"] == "lib"
    assert (
        "lib.burn("
        in recording.rows("summary", focus=("^burn$",), frames="python")[0]["source_text"]
    )


@needs_root
@needs("unshare")
def test_the_whole_of_a_pid_namespace(shop):
    shop.compile("", "-shared", "-fPIC", name="lib.c", output="libburn.so")
    main = '#include <fcntl.h>\nvoid burn(double);\nint main() { burn(0.15); static char b[1 << 20]; int f = open("/dev/urandom", 0); for (int i = 0; i < 40; i++) read(f, b, sizeof b); }'
    for name in ("one", "two"):
        shop.write(f"{name}.c", main)
        shop.run("cc", "-w", "-o", name, f"{name}.c", "./libburn.so", check=True)
    under = ["unshare", "--pid", "--fork", "--mount-proc"]
    recording = shop.record("sh", "-c", "./one & ./two; wait", options="--all", under=under)
    assert {"one", "two"} <= {row["process_name"] for row in recording.rows("processes")}
    (library,) = [row for row in recording.rows("modules", depth=1) if row["name"] == "libburn.so"]
    assert library["process_id"] is None
    with by_the_clock():
        assert library["inclusive_time"] / 1e9 == approx(0.3, rel=0.1)
    assert any(
        "main" in path and "read" in " ".join(path[path.index("main") + 3 :])
        for path in recording.stacks(module=("[kernel]",))
    )


@needs_root
def test_a_cgroup(shop):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next(
        (each[1] for each in mounts if each[2] == "cgroup2" and os.access(each[1], os.W_OK)), None
    )
    if not root:
        pytest.skip("needs a cgroup2 tree")
    group = Path(root, f"cutaway-test-{os.getpid()}")
    group.mkdir()
    try:
        with shop.running(sys.executable, shop.script(SPIN)) as program:
            (group / "cgroup.procs").write_text(str(program.pid))
            recording = shop.record(options=f"--cgroup {group} --duration 0.3")
    finally:
        group.rmdir()
    assert [row["process_id"] for row in recording.rows("processes") if row["inclusive_time"]] == [
        program.pid
    ]
    assert "not a cgroup" in shop.refusal("record", "--cgroup", shop.folder, status=125)


@pytest.mark.parametrize("options", ["", "--event task-clock"])
def test_generated_code_is_named_by_its_perf_map(shop, options):
    program = shop.compile(r"""
        #include <sys/mman.h>
        int main(void) {
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
        #ifdef __x86_64__ /* push rbp; mov rsp,rbp; again: dec rdi; jnz again; pop rbp; ret */
            memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
        #else /* again: subs x0,x0,1; b.ne again; ret */
            memcpy(code, (unsigned[]){0xf1000400, 0x54ffffe1, 0xd65f03c0}, 12);
        #endif
            __builtin___clear_cache(code, code + 12);
            sprintf(name, "/tmp/perf-%d.map", getpid());
            FILE *map = fopen(name, "w"); fprintf(map, "%lx c JS:*hot loop\n", code); fclose(map);
            ((void (*)(long))code)(300000000);
            puts(name);
        }
    """)
    recording = shop.record(program, options=options)
    os.unlink(recording.result.stdout.strip())
    assert recording.stacks().most_common(1)[0][0][-2:] == ("main", "JS:*hot loop")


@needs("perf")
def test_shares_agree_with_perf(shop):
    program = shop.compile("""
        #define LOOP(name, n) KEEP void name(void) { for (volatile int i = 0; i < n; i++) {} }
        LOOP(one, 10000) LOOP(three, 30000) LOOP(six, 60000)
        int main(void) { while (cpu() < 1.5) one(), three(), six(); }
    """)
    ours = shop.record(
        "perf",
        "record",
        "-q",
        "-o",
        "perf.data",
        "-e",
        "task-clock",
        "-c",
        "500000",
        program,
        options="--event task-clock:500000",
    )
    theirs = Recording(shop.write("perf.txt", shop.run("perf", "script", "-i", "perf.data").stdout))
    for name in ("one", "three", "six"):
        share = ours.function(name, process=("prog",))["exclusive_time_pct"]
        with by_the_clock():  # Two counts of 3,000 samples have a standard error of 1.3 points.
            assert share == approx(theirs.function(name)["exclusive_time_pct"], abs=4)


def test_refusals_name_the_remedy(shop):
    assert "not running" in shop.refusal("record", "--pid", str(2**22), status=125)
    with shop.running(sys.executable, shop.script(SPIN)) as program:
        result = shop.run(*shop.sandbox(), *CUTAWAY, "record", "--pid", str(program.pid))
    assert (result.returncode, "seccomp" in result.stderr) == (125, True)


def test_signals_stay_as_they_were(shop):
    """An ignored one interrupts no call, and the recorder's own is never left pending."""
    script = shop.script("""
        import ctypes, json, select, signal, subprocess, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGWINCH})
        print(flush=True), sys.stdin.read()
        poller, results = select.epoll(), []
        for _ in range(8):
            burn(0.02)
            with subprocess.Popen(["sleep", "0.01"]):
                results.append(ctypes.CDLL(None).epoll_wait(poller.fileno(), bytes(64), 1, 40))
        print(json.dumps([results, list(signal.sigpending())]))
    """)
    with shop.running(sys.executable, script) as program:
        recording = shop.attach(program)
    assert recording.printed == [[0] * 8, []]
    with by_the_clock():
        assert recording.seconds_in("burn") > 0.1


def test_a_thread_may_exec_while_another_is_traced(shop):
    script = shop.script("""
        import os, sys, threading
        left = int(sys.argv[1])
        def replace():
            burn(0.0005 + left % 8 * 0.0001)
            os.execv(sys.executable, [sys.executable, "-S", sys.argv[0], str(left - 1)])
        if left:
            threading.Thread(target=lambda: (burn(0.02), time.sleep(100))).start(), time.sleep(0.04)
            threading.Thread(target=replace).start(), time.sleep(100)
        print("done")
    """)
    recording = shop.record(sys.executable, "-S", script, "24", options="--event task-clock")
    assert recording.result.stdout == "done\n"
