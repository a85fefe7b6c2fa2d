"""Children that the agent cannot enter are sampled from outside, with no option."""

import sys

import pytest
from pytest import approx
from support import by_the_clock

STATIC = """
    static void *beside(void *unused) { burn(0.05); return unused; }
    int main(int count, char **words) {
        pthread_t thread;
        pthread_create(&thread, NULL, beside, NULL);
        burn(0.05);
        pthread_join(thread, NULL);
        usleep(30000);
        puts(words[1]);
        fflush(stdout);
        if (count > 2) execv(words[2], words + 2);
    }
"""
WAYS = ["subprocess", "spawn", "shell", "exec"]
PARENT = """
    import os, subprocess, sys
    subprocess.run(["./prog", "subprocess", "/bin/true"])
    os.waitpid(os.posix_spawn("./prog", ["prog", "spawn"], os.environ), 0)
    subprocess.run([sys.executable, "-S", "-c", "sum(range(1_000_000))"])
    try: os.execv("./not_executable", ["not_executable"])
    except PermissionError: print("refused", flush=True)
    os.system("./prog shell; true")
    os.execv("./prog", ["prog", "exec"])
"""


def record_every_way(shop, **settings):
    program = shop.compile(STATIC, "-static")
    (shop.folder / "not_executable").write_bytes(program.read_bytes())
    recording = shop.record(sys.executable, shop.script(PARENT), **settings)
    assert recording.result.stdout.split() == [*WAYS[:2], "refused", *WAYS[2:]]
    return recording


def check_every_way(recording):
    processes = recording.profile.processes
    with by_the_clock():  # A child waits only so long for the recorder.
        assert recording.self_check["unfollowed_processes"] == 0
        assert list(processes.name).count("prog") == len(WAYS)
        assert all(processes.parent[1:] >= 0)
        assert all(processes.begin_time[1:] > 0)


@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_a_static_child_is_sampled_however_it_starts(user_shop, method):
    recording = record_every_way(user_shop, options=f"--method {method}")
    check_every_way(recording)
    with by_the_clock():
        assert "true" in recording.profile.processes.name
        stacks = recording.stacks("time" if method == "cpu" else "running_time")
        burnt = sum(time for stack, time in stacks.items() if "beside" in stack)
        assert burnt / 1e9 == approx(0.05 * len(WAYS), rel=0.3)
        check = recording.self_check
        assert check["recorded_cpu_time"] > 0.7 * check["kernel_cpu_time"]
        if method == "wall":
            asleep = recording.function("usleep")["inclusive_time"] / 1e9
            assert asleep >= 0.02 * len(WAYS)


@pytest.mark.parametrize("has_perf_events", [True, False])
def test_the_last_sleep_before_an_exec_stays_with_its_program(shop, has_perf_events):
    source = 'int main() { burn(0.01), usleep(100000), execl("/bin/true", "true", NULL); }'
    program = shop.compile(source, "-static")
    under = () if has_perf_events else shop.sandbox(allows_ptrace=True)
    recording = shop.record(program, options="--method wall", under=under)
    with by_the_clock():
        assert recording.function("usleep")["sleep_time"] / 1e9 == approx(0.1, rel=0.2)


def test_without_perf_events_it_is_stopped(shop):
    recording = record_every_way(shop, under=shop.sandbox(allows_ptrace=True))
    check_every_way(recording)
    with by_the_clock():
        assert recording.seconds_in("beside") == approx(0.05 * len(WAYS), rel=0.4)


def test_without_ptrace_too_it_is_reported(shop):
    recording = record_every_way(shop, under=shop.sandbox())
    assert recording.self_check["unfollowed_processes"] == len(WAYS)
    assert "prog ran 4 times but was not recorded: it is statically linked" in recording.warnings


def test_events_are_opened_for_such_children_alone_and_closed_again(shop):
    shop.compile("int main() { return 0; }", "-static")
    count = "ls -l /proc/$PPID/fd | grep -c perf_event"
    script = f"{count}; ./prog; {count}; for i in $(seq 50); do ./prog; done; {count}"
    recording = shop.record("sh", "-c", script)
    before, after_one, after_all = map(int, recording.result.stdout.split())
    assert before == 0
    with by_the_clock():
        assert 0 < after_all <= 2 * after_one
        assert list(recording.profile.processes.name).count("prog") == 51


def test_a_sampler_that_cannot_open_the_spool_says_so(shop):
    script = shop.script("""
        from pathlib import Path
        from cutaway.recorder.outside import OutsideSampler
        from cutaway.recorder.settings import Settings, parse_methods
        OutsideSampler(Settings(parse_methods("wall")), has_agent=True).open_spool(Path("gone"), 0)
    """)
    assert "CutawayError: the sampler cannot map" in shop.run(sys.executable, script).stderr
