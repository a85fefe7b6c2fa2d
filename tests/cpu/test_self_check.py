"""What was observed, against the kernel's clocks, in runs that are hard to observe."""

import os
import signal
import sys

import pytest
from pytest import approx
from support import (
    COUNT_DOWN_CODE,
    PUT_CODE_C,
    RETURN_CODE,
    SLOWNESS,
    Recording,
    by_the_clock,
    wait_until,
)

from cutaway.model.living import clocks_of

METHODS = ["cpu", "wall", "calls", "contention", "memory"]
with_and_without_perf = pytest.mark.parametrize("is_sandboxed", [False, True], ids=["perf", "tick"])

# It reads no clock while it works: that ends a turn on a busy processor, before the kernel's tick.
SPIN_C = f"""
    KEEP void spin(double seconds) {{
        for (double end = cpu() + seconds; cpu() < end;)
            for (volatile int i = 0; i < seconds * 2e7 / {SLOWNESS}; i++) {{}}
    }}
"""
# `calls` cannot see the interpreter's start, so the work must outweigh that on a slow machine too.
WORKS_THEN_IDLES = """
    import os, sys
    def step(): return [0] * 3000
    def work():
        end = max(0.4, 10 * time.process_time())
        while time.process_time() < end:
            for _ in range(1000): step()
    def idle():
        print(os.getpid(), time.process_time(), flush=True)
        sys.stdin.read()
"""


def observed_share(recording):
    check = recording.self_check
    return check["recorded_cpu_time"] / check["kernel_cpu_time"]


@with_and_without_perf
@pytest.mark.parametrize(
    "hide",
    [
        "signal(SIGURG, hidden); sigprocmask(SIG_BLOCK, &urgent, 0); hidden(0);"
        "sigprocmask(SIG_UNBLOCK, &urgent, 0);",
        "syscall(SYS_rt_sigprocmask, SIG_BLOCK, &urgent, 0, 8); hidden(0);"
        "syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &urgent, 0, 8);",
        "sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, 0);"
        "sigaction(SIGUSR1, &(struct sigaction){.sa_handler = hidden, .sa_flags = SA_ONSTACK}, 0);"
        "raise(SIGUSR1);",
    ],
    ids=["blocked", "blocked behind the hooks", "own signal stack"],
)
def test_unseen_time_goes_to_no_function(shop, hide, is_sandboxed):
    program = shop.compile(f"""{SPIN_C}
        KEEP void hidden(int unused) {{ spin(0.06); }}
        KEEP void seen(void) {{ spin(0.4); }}
        int main() {{
            sigset_t urgent; sigemptyset(&urgent); sigaddset(&urgent, SIGURG);
            {hide}
            seen();
        }}
    """)
    recording = shop.record(program, under=shop.sandbox() if is_sandboxed else ())
    with by_the_clock():
        # On a busy processor, no tick may fall in the hidden stretch.
        assert "meanwhile is [not sampled]" in recording.warnings
        assert recording.seconds_in("main") == approx(0.405, abs=0.03)
        assert recording.seconds_in("[not sampled]") == approx(0.065, abs=0.025)
        assert 0.75 < observed_share(recording) < 0.9


@with_and_without_perf
def test_brief_handlers_are_not_charged_to_what_they_interrupt(shop, is_sandboxed):
    program = shop.compile("""
        KEEP void count(int unused) { for (volatile int i = 0; i < 100000; i++) {} }
        int main() {
            struct sigaction action = {.sa_handler = count}, seen;
            sigfillset(&action.sa_mask);
            sigaction(SIGUSR1, &action, 0);
            while (cpu() < 0.3)
                for (int i = 0; i < 100; i++) raise(SIGUSR1);
            sigaction(SIGUSR1, 0, &seen);
            return seen.sa_handler != count || signal(SIGUSR1, SIG_DFL) != count;
        }
    """)
    recording = shop.record(program, under=shop.sandbox() if is_sandboxed else ())
    with by_the_clock():
        assert observed_share(recording) < 0.25


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("killed", ["nobody", "program", "recorder", "both"])
def test_after_a_kill_and_while_it_runs(shop, method, killed, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(shop.folder))
    script = shop.script(WORKS_THEN_IDLES + "    work(); idle()")
    recorder = shop.start(sys.executable, script, options=f"-q --method {method}")
    pid, used = recorder.stdout.readline().split()
    wait_until((shop.folder / "run.cutaway").exists)
    if killed in ("recorder", "both"):
        recorder.kill(), recorder.wait()
    if killed in ("program", "both"):
        os.kill(int(pid), signal.SIGKILL)
        recorder.communicate()
        wait_until(lambda: not clocks_of(int(pid)))
    recording = Recording(shop.folder / "run.cutaway")
    kernel = recording.self_check["kernel_cpu_time"]
    if killed == "both" and method in ("contention", "memory"):
        assert kernel is recording.self_check["recorded_cpu_time"] is None
        assert "CPU" not in shop.cutaway("report", recording.path).stdout
        return
    with by_the_clock():
        assert kernel / 1e9 == approx(float(used), abs=0.04)
        assert 0.85 < observed_share(recording) <= 1.02


@pytest.mark.parametrize("options", ["--method cpu", "--method contention --duration 2"])
def test_an_idle_worker_has_not_ended(shop, options):
    script = shop.script(
        WORKS_THEN_IDLES
        + """
    if os.fork() == 0: os._exit(0)
    os.wait()
    if os.fork() == 0: work(); idle()
    else: os.wait()
    """
    )
    recorder = shop.start(sys.executable, script, options=f"-q {options}")
    _, used = recorder.stdout.readline().split()
    output = shop.folder / "run.cutaway"
    wait_until(lambda: "--duration" not in options or output.read_bytes().startswith(b"PK"))
    profile = Recording(output).profile
    for table in (profile.processes, profile.threads):
        assert (table.end_time == profile.run.wall_time).tolist() == [True, False, True]
    with by_the_clock():
        assert profile.threads.kernel_cpu_time[2] / 1e9 == approx(float(used), abs=0.02)


@pytest.mark.parametrize("method", ["cpu", "calls", "contention"])
def test_paused_time_is_on_neither_side(shop, method):
    script = shop.script("""
        import cutaway
        burn(0.3); cutaway.resume(); burn(0.2); cutaway.pause(); burn(0.2)
    """)
    recording = shop.record(sys.executable, script, options=f"--paused --method {method}")
    with by_the_clock():
        assert recording.self_check["kernel_cpu_time"] / 1e9 == approx(0.2, abs=0.03)
        assert 0.8 < observed_share(recording) < 1.05


def test_waiting_for_a_processor_is_no_probe_overhead(shop):
    script = shop.script("""
        import os
        def leaf(): pass
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        end = max(0.15, 7 * time.process_time())
        os.fork(); os.fork()
        while time.process_time() < end:
            for _ in range(100): leaf(), sum(range(300))
    """)
    recording = shop.record(
        "sh", "-c", f"{sys.executable} {script} | cat", options="--method calls"
    )
    calls, threads = recording.events("calls"), recording.profile.threads
    for thread in set(calls.thread):
        its = calls.take(calls.thread == thread)
        clock = threads.kernel_cpu_time[thread]
        assert its.probe_overhead.sum() < clock
        with by_the_clock():
            assert (its.probe_overhead + its.cpu_time).sum() / clock == approx(0.92, abs=0.12)


def test_generated_code_gets_no_advice_about_builds(shop):
    program = shop.compile(f"""{PUT_CODE_C}
        int main() {{
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            PUT(code, {COUNT_DOWN_CODE}, {RETURN_CODE});
            for (double end = cpu() + 0.1; cpu() < end;) ((void (*)(int))code)(1000000);
        }}
    """)
    warnings = shop.record(program).warnings
    assert "perf-PID.map" in warnings
    assert "debug file" not in warnings


def test_many_cut_stacks_are_told_of(shop):
    source = """
        int main(void) {
            ((void *volatile *)__builtin_frame_address(0))[1] = 0;  // its return address
            burn(0.1);
            __builtin_exit(0);
        }
    """
    recording = shop.record(shop.compile(source))
    assert "could not be followed to their start" in recording.warnings
