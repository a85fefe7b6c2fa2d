"""Without `--rate`, a thread's rate falls as its samples pile up."""

import sys

import numpy as np
import pytest
from pytest import approx
from support import Recording, by_the_clock

from cutaway.model.methods import State

# The steps go by the count of samples, so from this rate they are over after 0.9 s, and not 14.
# The last period must fit evenly into half a tick, or one half gets more samples for long stretches.
FROM_A_HIGHER_RATE = """
    from cutaway.recorder import settings
    settings.USUAL_RATE = 16_000
    from cutaway.cli.main import main
    main()
"""
PHASES = r"""
    #include <glob.h>
    #include <poll.h>
    #include <sched.h>
    double spent[2];
    KEEP void early() { burn(0.05); }
    KEEP void middle() { burn(0.9); }
    KEEP void late() { burn(0.2); }
    KEEP void *newcomer(void *unused) { burn(0.05); }
    int half_of_tick() {
        struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_nsec / 2000000 % 2;
    }
    KEEP void on_tick() { while (half_of_tick() == 0); }
    KEEP void off_tick() { while (half_of_tick() == 1); }
    // At this rate, polls on our processor would add much system time, which goes to the tick's half.
    void keep_apart_from_poller() {
        cpu_set_t ours, others; glob_t threads; char text[64];
        CPU_ZERO(&ours); CPU_SET(sched_getcpu(), &ours);
        sched_getaffinity(0, sizeof others, &others); CPU_XOR(&others, &others, &ours);
        sprintf(text, "/proc/%d/task/*/comm", getppid()), glob(text, 0, 0, &threads);
        for (int i = 0, tid; i < threads.gl_pathc; i++) {
            FILE *name = fopen(threads.gl_pathv[i], "r");
            if (!name) continue;
            sscanf(threads.gl_pathv[i], "/proc/%*d/task/%d", &tid);
            if (fgets(text, sizeof text, name) && !strcmp(text, "cutaway-sampler\n"))
                sched_setaffinity(tid, sizeof others, &others), sched_setaffinity(0, sizeof ours, &ours);
            fclose(name);
        }
    }
    int main() {
        int first_descriptor = dup(0); close(first_descriptor);
        early(); middle(); late(); keep_apart_from_poller();
        while (spent[0] + spent[1] < 0.3)
            for (int half = 0; half < 2; half++) {
                double start = cpu();
                half ? off_tick() : on_tick();
                spent[half] += cpu() - start;
            }
        pthread_t thread; pthread_create(&thread, 0, newcomer, 0); pthread_join(thread, 0);
        if (poll(0, 0, 10) != 0 || dup(0) != first_descriptor) return 1;
        printf("{\"on_tick\": %f, \"off_tick\": %f}", spent[0], spent[1]);
    }
"""


def record(shop, *arguments):
    script = shop.write("steps.py", FROM_A_HIGHER_RATE)
    result = shop.run(sys.executable, script, "record", "-o", "run.cutaway", *arguments)
    assert result.returncode == 0, result.stderr
    return Recording(shop.folder / "run.cutaway", result)


@pytest.mark.parametrize(("method", "table"), [("cpu", "samples"), ("wall", "states")])
def test_late_work_counts_as_much_as_early_work(shop, method, table):
    recording = record(shop, "--method", method, shop.compile(PHASES))
    screen = " ".join(recording.result.stderr.split())
    with by_the_clock():
        assert "stepped down from 16,000 to 1,000 Hz, where a sample counts as 16" in screen
    assert "Perf events were denied" not in screen
    measure = "inclusive_time" if method == "cpu" else "running_time"
    truth = {"early": 0.05, "middle": 0.9, "late": 0.2, "newcomer": 0.05} | recording.printed
    rows, check = recording.events(table), recording.self_check
    rows = rows.take(rows.state == State.RUNNING) if method == "wall" else rows
    first, last = (rows.take(rows.context == pick(rows.context)) for pick in (min, max))
    in_order = first.samples[np.argsort(first.timestamp)]
    with by_the_clock():
        for name, seconds in truth.items():
            assert recording.function(name)[measure] / 1e9 == approx(seconds, rel=0.15), name
        assert check["recorded_cpu_time"] == approx(check["kernel_cpu_time"], rel=0.1)
        assert (np.median(in_order[:500]), np.median(in_order[-300:])) == (1, 16)
        assert np.median(last.samples) == 1


def test_an_event_loop_gets_the_full_rate_back(shop):
    script = shop.script("""
        import asyncio
        async def stall(): burn(0.1)
        burn(0.3)
        asyncio.run(stall())
    """)
    recording = record(shop, "--method", "wall", sys.executable, script)
    states, stalls = recording.events("states"), recording.profile.stalls
    stall = (stalls.end_time - stalls.timestamp).argmax()
    begin, end = stalls.timestamp[stall], stalls.end_time[stall]
    is_in_stall = (begin <= states.timestamp) & (states.timestamp <= end)
    running = states.take(is_in_stall & (states.state == State.RUNNING))
    with by_the_clock():
        assert recording.profile.run.longest_period
        assert np.median(running.samples) == 1
