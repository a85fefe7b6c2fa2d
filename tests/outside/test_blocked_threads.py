"""Where a blocked thread stands, and in which state."""

import platform
import re
import signal
import sys

import pytest
from support import SLOWNESS, UNTIL_BLOCKED_C, by_the_clock, needs, states_of, wait_until

from cutaway.methods.wall.declaration import STATE_MEASURES

WALL = "--method wall"
HAS_LINK_REGISTER = platform.machine() == "aarch64"

# `decoy` calls through pointers, and so fills the stack with links that could lead anywhere.
STALE_LINKS = """
    #include <alloca.h>
    #include <sys/syscall.h>
    #ifdef __x86_64__
    #define NAP() { struct timespec t = {0, 200000000}; long call = SYS_nanosleep; \\
        __asm__ volatile("syscall" : "+a"(call) : "D"(&t), "S"(0) : "rcx", "r11", "memory"); }
    #else
    #define NAP() { struct timespec t = {0, 200000000}; __asm__ volatile("mov x0, %0; mov x1, 0; mov x8, %1; svc 0" \\
        : : "r"(&t), "i"(SYS_nanosleep) : "x0", "x1", "x8", "memory"); }
    #endif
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
        ("growing", "growing", "[stack cut]" if HAS_LINK_REGISTER else "caller"),
        ("growing", "pointer", "[stack cut]"),
    ],
)
def test_no_caller_is_taken_from_a_stale_link(shop, sleeper, call, above):
    flags = ["-fno-omit-frame-pointer", f"-DSLEEPER={sleeper}", f"-DCALL={call}"]
    stacks = shop.record(shop.compile(STALE_LINKS, *flags), options=WALL).stacks("sleep_time")
    with by_the_clock():
        assert stacks
    for stack, _ in stacks.most_common(1):
        assert stack[-2:] == (above, sleeper)


# On Arm, `syscall` and the wait of a mutex keep their return address in a register.
IN_LEAVES = """
    #include <sys/syscall.h>
    #define WAIT(seconds) syscall(SYS_nanosleep, &(struct timespec){seconds}, 0)
    #define THREAD(name, body) KEEP void *name(void *_) { decoy(100); body; }
    static pthread_mutex_t mutex;
    KEEP void touch(char *room) {}
    KEEP void decoy(int depth);
    void (*volatile pointer)(int) = decoy;
    KEEP void decoy(int depth) { if (depth) pointer(depth - 1); }
    KEEP void earlier(int seconds) { decoy(1), WAIT(seconds); }
    KEEP void later(int seconds) { WAIT(seconds); }
    KEEP void roomy(int seconds) { char room[900]; touch(room), WAIT(seconds); }
    void (*volatile pointers[])(int) = {earlier, later, roomy};
    THREAD(names, earlier(0); later(999))
    THREAD(has_room, roomy(999))
    THREAD(locks, pthread_mutex_lock(&mutex))
    THREAD(points, pointers[0](999))
    THREAD(points_twice, pointers[0](0); pointers[1](999))
    THREAD(points_at_room, pointers[2](999))
    int main(void) {
        void *(*each[])(void *) = {names, has_room, locks, points, points_twice, points_at_room};
        pthread_mutex_lock(&mutex), WAIT(0);
        for (int i = 0; i < 6; i++) pthread_create(&(pthread_t){0}, 0, each[i], 0);
        until_others_are_blocked(), puts(""), fflush(stdout), pause();
    }
"""
HARDENED = [
    "-fstack-protector-strong",
    "-fno-plt",
    *["-mbranch-protection=standard"] * HAS_LINK_REGISTER,
]


@pytest.mark.parametrize("flags", [[], HARDENED, ["-static"]], ids=["plain", "hardened", "static"])
def test_a_leaf_has_its_true_callers_or_none(shop, flags):
    binary = shop.compile(UNTIL_BLOCKED_C + IN_LEAVES, "-fno-omit-frame-pointer", *flags)
    with shop.running(binary) as program:
        recording = shop.record(options=f"--pid {program.pid} --duration {0.2 * SLOWNESS} {WALL}")
    ours = set(re.findall(r"(?:THREAD\(|KEEP void )(\w+)", IN_LEAVES))
    stacks = recording.stacks("time", waits="all")
    found = {tuple(name for name in stack if name in ours) for stack in stacks} - {()}
    by_name = {("names", "later"), ("has_room", "roomy"), ("locks",)}
    by_pointer = {("points", "earlier"), ("points_twice", "later"), ("points_at_room", "roomy")}
    expected = possible = by_name | by_pointer
    if HAS_LINK_REGISTER:
        expected, possible = by_name | {("points",)}, by_name | {each[:1] for each in by_pointer}
    assert found <= possible
    with by_the_clock():
        assert found >= expected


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
    asleep = [stack for stack, _ in recording.stacks("sleep_time").most_common()]
    asleep = [stack for stack in asleep if "Nanosleep" in stack]
    with by_the_clock():
        assert asleep
    for stack in asleep[:1]:
        assert stack[-4:] == ("Nanosleep", "Syscall", "RawSyscall6", "Syscall6")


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
        wait_until(lambda: set(states_of(program.pid)) == {"S"})
        program.send_signal(signal.SIGSTOP)
        wait_until(lambda: set(states_of(program.pid)) == {"T"})
        program.send_signal(signal.SIGCONT)
        wait_until(lambda: set(states_of(program.pid)) == {"S"})
        recording = shop.record(options=f"--pid {program.pid} --duration 0.3 {WALL}")
    names = [each.name for each in STATE_MEASURES]
    rows = recording.rows("threads", waits="all")
    found = {row["thread_name"]: max(names, key=row.get) for row in rows}
    with by_the_clock():  # A thread that no poll has reached has no name, and counts as runnable.
        assert [found.get(name) for name in ("lock", "queue", "socket", "sleep")] == [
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
    assert outer["exclusive_sleep_time"] == 0
    with by_the_clock():
        assert outer["sleep_time"] > 0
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
        if outer["sleep_time"]:
            column = "exclusive_sleep_time" if is_exclusive else "sleep_time"
            assert column in table.draft.screen_columns
