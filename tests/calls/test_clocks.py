"""Which clock the probes take, and that their times are right with either."""

import errno

import pytest
from pytest import approx
from support import Recording, by_the_clock, wait_until

from cutaway.recorder.clock import kernels_doubt
from cutaway.spool.extents import SpoolReader
from cutaway.spool.records import Ticks
from cutaway.spool.session import Session

INVARIANT = "fpu tsc constant_tsc nonstop_tsc"
PROGRAM = r"""
    #include <errno.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    __attribute__((no_instrument_function)) double clock_in_kernel(clockid_t clock) {
        struct timespec time; syscall(SYS_clock_gettime, clock, &time);
        return time.tv_sec + time.tv_nsec / 1e9;
    }
    #define TIMED_NAP \
        double start = clock_in_kernel(CLOCK_MONOTONIC); usleep(100000); \
        return clock_in_kernel(CLOCK_MONOTONIC) - start;
    KEEP double before(void) { TIMED_NAP }
    KEEP double after(void) { TIMED_NAP }
    void *volatile kept;
    KEEP void work(void) {
        for (double end = clock_in_kernel(CLOCK_THREAD_CPUTIME_ID) + 0.05;
             clock_in_kernel(CLOCK_THREAD_CPUTIME_ID) < end;)
            for (volatile int i = 0; i < 100000; i++) {}
        kept = malloc(12345);
    }
    int main(int count, char **words) {
        free(kept = malloc(1)); /* The first call asks the clock for a seed. */
        double first = before();
        if (count > 1 && prctl(PR_SET_TSC, PR_TSC_SIGSEGV)) return errno;
        work();
        printf("%f %f\n", first, after()); fflush(stdout);
        getchar();
    }
"""


@pytest.mark.parametrize(
    ("machine", "current", "available", "flags", "doubt"),
    [
        ("x86_64", "tsc", "tsc hpet", INVARIANT, None),
        ("x86_64", "kvm-clock", "kvm-clock tsc", INVARIANT, None),
        ("x86_64", "hpet", "hpet acpi_pm", INVARIANT, "unstable"),
        ("x86_64", "hpet", "tsc-early hpet", INVARIANT, "unstable"),
        ("x86_64", "kvm-clock", "kvm-clock tsc", "tsc constant_tsc", "stop in idle"),
        ("x86_64", None, None, INVARIANT, "does not show"),
        ("aarch64", "arch_sys_counter", "arch_sys_counter", "", None),
        ("aarch64", "timer", "timer arch_sys_counter", "", "does not use"),
    ],
)
def test_the_counter_needs_the_kernels_trust(shop, machine, current, available, flags, doubt):
    shop.write("proc/cpuinfo", f"processor\t: 0\nflags\t\t: {flags}\n")
    for name, text in {"current": current, "available": available}.items():
        if text:
            shop.write(f"sys/devices/system/clocksource/clocksource0/{name}_clocksource", text)
    found = kernels_doubt(shop.folder, machine)
    assert doubt in found if doubt else found is None


def check_times(recording, printed):
    for name, seconds in zip(("before", "after"), map(float, printed.split()), strict=True):
        row = recording.function(name, method="calls")
        assert row["calls"] == 1
        with by_the_clock():
            assert row["inclusive_elapsed_time"] / 1e9 == approx(seconds, rel=0.05)


def test_the_monotonic_clock_stands_in(shop, monkeypatch):
    monkeypatch.setenv("CUTAWAY_CLOCK", "monotonic")
    recorder = shop.start(shop.compile(PROGRAM, "-finstrument-functions"), options="--method calls")
    printed = recorder.stdout.readline()
    output = shop.folder / "run.cutaway"
    wait_until(lambda: output.exists() and output.stat().st_size)
    with open(Session.from_bytes(output.read_bytes()).spool_path, "rb") as spool:
        reader = SpoolReader(spool.fileno(), None)
        reader.look()
        reader.line_up({}, is_over=True)
        readings = reader.next_slice().arrays[Ticks]
    recorder.communicate()
    # A counter has another rate, and another start.
    assert abs(readings["ticks"] - readings["timestamp"]).min() < 10**6
    check_times(Recording(output), printed)
    assert "the monotonic clock" in " ".join(shop.cutaway("doctor").stdout.split())
    monkeypatch.setenv("CUTAWAY_CLOCK", "sundial")
    assert "CUTAWAY_CLOCK" in shop.refusal("record", "true", status=125)


@pytest.mark.parametrize("methods", ["calls", "cpu,memory"])
def test_a_program_may_forbid_the_counter(shop, methods):
    program = shop.compile(PROGRAM, "-finstrument-functions")
    if shop.run(program, "forbid").returncode == errno.EINVAL:
        pytest.skip("on Arm, PR_SET_TSC needs Linux 6.12")
    recording = shop.record(program, "forbid", options=f"--method {methods}")
    if methods == "calls":
        check_times(recording, recording.result.stdout)
    else:
        assert recording.function("work", method="memory")["inclusive_bytes"] == 12345
