"""What no machine of the tests has: several kinds of core, precise samples, other kernels."""

import errno
import os
import subprocess
from random import Random

import numpy as np
import pytest
from pytest import approx
from support import ROOT, by_the_clock

from cutaway.ingest.multiplexing import scaled, scales_of
from cutaway.recorder import capabilities, cores, counters
from cutaway.recorder.perf import Flag, Precision
from cutaway.recorder.perf_events import HARDWARE, KNOWN, RAW, parse_events
from cutaway.spool.records import CounterTimes

pytestmark = pytest.mark.skipif(bool(capabilities.perf_refusal()), reason="needs perf events")


def mocked(shop, **variables):
    """A command prefix."""
    if len(list(cores.UNITS.glob("*/cpus"))) > 1:
        pytest.skip("this processor's own kinds of core would contradict the mock's")
    source = (ROOT / "tests/native/counters_mock.c").read_text()
    mock = shop.compile(source, "-shared", "-fPIC", name="mock.c")
    variables |= {"LD_PRELOAD": mock, "COUNTERS_LOG": shop.folder / "log"}
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


@pytest.mark.skipif(not os.sched_getaffinity(0) >= {0, 1}, reason="needs the first two processors")
def test_each_kind_of_core_is_sampled_and_scaled_by_itself(shop):
    program = shop.compile("""
        #include <sched.h>
        static void on(int cpu) {
            cpu_set_t set; CPU_ZERO(&set); CPU_SET(cpu, &set); sched_setaffinity(0, sizeof set, &set);
        }
        KEEP void on_big(void) { on(0); burn(0.3); }
        KEEP void on_small(void) { on(1); burn(0.3); }
        int main(void) { on_big(), on_small(); }
    """)
    recording = shop.record(
        program,
        options="--event cpi:500000 --event r01c2:1000000",
        under=mocked(shop, COUNTERS="hybrid precise shared"),
    )
    opened = [line.split() for line in (shop.folder / "log").read_text().splitlines()]
    for cpu in "01":  # Its code, its precision, and whether it joined a group.
        of_cpu = [tuple(map(int, rest)) for first, *rest in opened if first == cpu]
        assert of_cpu == [(0, 2, False), (1, 2, True), (0x1C2, 2, False)]
    assert "are estimates" in recording.warnings
    assert "have skid" in recording.warnings
    with by_the_clock():
        for name, turns in (("on_big", 1), ("on_small", 3)):
            row = recording.function(name)
            assert row["inclusive_cycles_events"] == approx(3e8, rel=0.15)
            assert row["inclusive_cycles_samples"] == approx(600 / turns, rel=0.15)
            assert row["inclusive_r01c2_events"] == approx(3e8, rel=0.15)
            assert row["inclusive_cpi"] == approx(2, rel=0.1)
        assert [row["cpi"] for row in recording.rows("cpus")[:2]] == approx([2, 2], rel=0.1)


def test_a_precise_address_is_the_leaf_though_its_function_has_returned(shop):
    source = """
        KEEP int returned(int at) { volatile char room[70000]; room[at] = 1; return room[0]; }
        KEEP void outer(void) { burn(0.1); }
        int main(void) { outer(); }
    """
    program = shop.compile(source, "-no-pie", "-fno-stack-clash-protection")
    symbols = subprocess.check_output(["nm", "-S", program], text=True).splitlines()
    start, size = next(line.split()[:2] for line in symbols if line.endswith(" returned"))
    middle = f"{int(start, 16) + int(size, 16) // 8 * 4:x}"
    under = mocked(shop, COUNTERS="precise", COUNTERS_CAUSE=middle)
    recording = shop.record(program, options="--event cycles:1000000", under=under)
    assert "multiplexed" not in recording.warnings
    assert "skid" not in recording.warnings
    with by_the_clock():
        path, count = recording.stacks("cycles_samples").most_common(1)[0]
        assert path[-5:] == ("main", "outer", "burn", "[stack cut]", "returned")
        assert count > 50


class Kernel:
    """Two units, as /sys lists them and as perf_event_open answers."""

    def __init__(self, folder, monkeypatch, types, takes_named_units):
        self.cpus, self.takes_named_units = (
            dict(zip(types, ([0, 1], [2, 3]), strict=True)),
            takes_named_units,
        )
        for unit, cpus in zip(types, ("0-1", "2,3-4"), strict=True):
            (events := folder / f"unit{unit}/events").mkdir(parents=True)
            (events.parent / "type").write_text(f"{unit}\n")
            (events.parent / "cpus").write_text(f"{cpus}\n")
            if RAW not in types:
                (events / "inst_retired").write_text("event=0x0008\n")
        monkeypatch.setattr(cores, "UNITS", folder)
        monkeypatch.setattr(cores, "processor_times", lambda: dict.fromkeys("0123"))
        monkeypatch.setattr(counters, "refusal_of", self.refusal_of)

    def refusal_of(self, group, _flags, cpu, precision=Precision.SKID):
        for event in group:
            named = event.config >> 32 if event.type == HARDWARE else 0
            unit = named or event.type or RAW
            is_chosen_by_cpu = unit == RAW and RAW not in self.cpus
            if (named and not self.takes_named_units) or (event.name == "r99" and cpu > 1):
                return errno.ENOENT
            if not is_chosen_by_cpu and cpu not in self.cpus[unit]:
                return errno.ENOENT
        return errno.EOPNOTSUPP if precision and cpu > 1 else 0


@pytest.mark.parametrize(
    ("types", "takes_named_units", "forms"),
    [
        pytest.param((RAW, 10), True, [(0, RAW << 32 | 1), (0, 10 << 32 | 1)], id="intel"),
        pytest.param((8, 9), True, [(0, 8 << 32 | 1), (0, 9 << 32 | 1)], id="arm"),
        pytest.param((8, 9), False, [(8, 8), (9, 8)], id="arm before 6.6"),
    ],
)
def test_the_units_that_the_kernel_lists(tmp_path, monkeypatch, types, takes_named_units, forms):
    Kernel(tmp_path, monkeypatch, types, takes_named_units)
    counted = counters.counted_forms(KNOWN["instructions"])
    assert [(form.type, form.config) for form in counted] == forms
    plan = counters.SamplingPlan(parse_events(["cpi"], 1), Flag(0))
    for cpu, precision in ((1, Precision.UNBIASED), (3, Precision.SKID)):
        (group,) = plan.groups_on(cpu)
        assert ([event.name for event in group.events], group.precision) == (
            ["cycles", "instructions"],
            precision,
        )
    plan = counters.SamplingPlan(parse_events(["r11,r99"], 1), Flag(0))
    assert [[group.events[0].type for group in plan.groups_on(cpu)] for cpu in (0, 2)] == [
        [types[0]] * 2,
        [types[1]],
    ]
    (lacking,) = plan.warnings()
    assert lacking.startswith("2 of the 4 processors cannot count r99")


def test_scaled_counts_add_up_to_the_truth():
    """Events come at one a nanosecond, and each processor's share of a counter keeps changing."""
    random, readings, samples = Random(21), [], []
    for moment in range(1, 40):
        for cpu in range(4):
            wanted = random.randrange(50, 250) * 10**6
            counted = random.choice([wanted, wanted // random.randrange(2, 6)])
            times = {"timestamp": moment * 10**9, "wanted": wanted, "missed": wanted - counted}
            readings.append(bytes(CounterTimes(cpu=cpu, core_kind=cpu // 2, **times)))
            samples.append((counted, cpu, moment * 10**9 - random.randrange(10**8), wanted))
    counts, cpus, moments, truth = np.array(samples).T
    scales = scales_of(np.frombuffer(b"".join(readings), np.dtype(CounterTimes)))
    assert scaled(counts, cpus, moments, scales) == approx(truth, rel=1e-5)


@pytest.mark.parametrize(
    ("paranoid", "refusal", "is_confined", "level", "named"),
    [
        (3, errno.EACCES, False, 2, {"CAP_SYS_ADMIN", "paranoid=2"}),
        (4, errno.EACCES, True, 0, {"CAP_SYS_ADMIN", "paranoid=0"}),
        (4, errno.EPERM, True, 2, {"seccomp", "PERFMON", "paranoid=2"}),
        (2, errno.EPERM, True, 2, {"seccomp", "PERFMON"}),
        (3, 0, False, 1, {"PERFMON", "paranoid=1"}),
        (2, errno.EACCES, False, 1, {"SELinux"}),
    ],
)
def test_the_remedy_for_a_refusal(monkeypatch, paranoid, refusal, is_confined, level, named):
    monkeypatch.setattr(capabilities, "_setting", lambda _: paranoid)
    monkeypatch.setattr(capabilities, "perf_refusal", lambda: refusal)
    monkeypatch.setattr(capabilities, "is_confined", lambda: is_confined)
    monkeypatch.setattr(capabilities, "has", lambda _: False)
    remedy = capabilities.perf_remedy(level)
    steps = {"CAP_SYS_ADMIN", "PERFMON", f"paranoid={level}", "seccomp", "SELinux"}
    assert {step for step in steps if step in remedy} == named
