"""Where a blocked thread stands, and in which state."""

import signal
import sys
from pathlib import Path

import pytest
from support import needs, wait_until

from cutaway.methods.wall.declaration import STATE_MEASURES

WALL = "--method wall"

# `decoy` calls through pointers, and so fills the stack with links that could lead anywhere.
STALE_LINKS = """
    #include <alloca.h>
    #include <sys/syscall.h>
    #define NAP() { struct timespec t = {0, 200000000}; long call = SYS_nanosleep; \\
        __asm__ volatile("syscall" : "+a"(call) : "D"(&t), "S"(0) : "rcx", "r11", "memory"); }
    KEEP void touch(char *room) {}
    KEEP void decoy(int depth);
    void (*volatile again)(int) = decoy;
    KEEP void decoy(int depth) { if (depth) again(depth - 1); }
    KEEP void fixed(int size) { char room[400]; touch(room); NAP(); }
    KEEP void growing(int size) { touch(alloca(size)); NAP(); }
    void (*volatile pointer)(int) = SLEEPER;
    KEEP void caller(void) { decoy(100); CALL(400); }
    int main() { caller(); }
"""


@pytest.mark.parametrize(
    ("sleeper", "call", "above"),
    [
        ("fixed", "fixed", "caller"),
        ("fixed", "pointer", "caller"),
        ("growing", "growing", "caller"),
        ("growing", "pointer", "[stack cut]"),
    ],
)
def test_no_caller_is_taken_from_a_stale_link(shop, sleeper, call, above):
    flags = ["-fno-omit-frame-pointer", f"-DSLEEPER={sleeper}", f"-DCALL={call}"]
    stacks = shop.record(shop.compile(STALE_LINKS, *flags), options=WALL).stacks("sleep_time")
    ((stack, _),) = stacks.most_common(1)
    assert stack[-2:] == (above, sleeper)


@needs("go")
def test_go_functions_without_a_frame_keep_their_caller(shop):
    source = """
        package main
        import "syscall"
        //go:noinline
        func leaf(n int) int { x := 1; for i := 0; i < n; i++ { x = x*31 + i }; return x }
        //go:noinline
        func middle() int { return leaf(100000000) + 1 }
        func main() {
            middle()
            rest := syscall.Timespec{Nsec: 100000000}
            for syscall.Nanosleep(&rest, &rest) != nil {}
        }
    """
    shop.write("app.go", source)
    assert shop.run("go", "build", "app.go").returncode == 0
    recording = shop.record("./app", options=WALL)
    ((running, _),) = recording.stacks("running_time").most_common(1)
    assert running[-3:] == ("main", "middle", "leaf")
    ((asleep, _),) = recording.stacks("sleep_time", focus=("Nanosleep",)).most_common(1)
    assert asleep[-4:] == ("Nanosleep", "Syscall", "RawSyscall6", "Syscall6")


def test_timed_waits_keep_their_state_after_a_stop(shop):
    script = shop.script("""
        import ctypes, queue, socket, threading
        lock, (near, far) = threading.Lock(), socket.socketpair()
        lock.acquire()
        near.settimeout(60)
        for name, wait in {
            "lock": lambda: lock.acquire(timeout=60),
            "queue": lambda: queue.Queue().get(timeout=60),
            "socket": lambda: near.recv(1),
            "sleep": lambda: ctypes.CDLL(None).sleep(60),
        }.items():
            threading.Thread(target=wait, name=name).start()
        print(flush=True)
    """)
    with shop.running(sys.executable, script) as program:

        def states():
            paths = Path(f"/proc/{program.pid}/task").glob("*/stat")
            return {path.read_text().rpartition(")")[2].split()[0] for path in paths}

        wait_until(lambda: states() == {"S"})
        program.send_signal(signal.SIGSTOP)
        wait_until(lambda: states() == {"T"})
        program.send_signal(signal.SIGCONT)
        wait_until(lambda: states() == {"S"})
        recording = shop.record(options=f"--pid {program.pid} --duration 0.3 {WALL}")
    names = [each.name for each in STATE_MEASURES]
    rows = recording.rows("threads", waits="all")
    found = {row["thread_name"]: max(names, key=row.get) for row in rows}
    assert [found[name] for name in ("lock", "queue", "socket", "sleep")] == [
        "lock_time",
        "lock_time",
        "io_time",
        "sleep_time",
    ]


def test_states_add_up_to_the_time_that_they_stand_beside(shop):
    script = shop.script("""
        def inner(): time.sleep(0.2)
        def outer():
            for _ in range(2_000_000): pass
            inner()
        outer()
    """)
    recording = shop.record(sys.executable, script, options=WALL)
    outer = recording.function("outer")
    assert outer["exclusive_sleep_time"] == 0 < outer["sleep_time"]
    for view in (
        "summary",
        "functions",
        "modules",
        "lines",
        "call-tree",
        "caller-callee",
        "source",
    ):
        options = {"function": "outer"} if view in ("caller-callee", "source") else {}
        table = recording.table(view, **options)
        for row in table.rows:
            for scope, prefix in (("inclusive", ""), ("exclusive", "exclusive_")):
                parts = [row[prefix + each.name] for each in STATE_MEASURES]
                assert sum(parts) == row[f"{scope}_time"], (view, row)
        is_exclusive = table.draft.screen_columns[table.view == "summary"].startswith("exclusive")
        assert (
            "exclusive_sleep_time" if is_exclusive else "sleep_time"
        ) in table.draft.screen_columns
