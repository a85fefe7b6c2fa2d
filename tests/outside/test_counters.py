"""Hardware events, wherever there are counters. `tools/test-arm` has some."""

import platform
import sys
from pathlib import Path

import pytest
from pytest import approx
from support import ROOT, by_the_clock

from cutaway.recorder.capabilities import available_events, may_see_kernel

pytestmark = pytest.mark.skipif(
    not {"cycles", "instructions"} <= set(available_events()), reason="needs hardware counters"
)
LOOPS = Path(__file__).with_name("counted_loops.c").read_text()
PART = 150_000_000


def test_known_instructions_and_the_cpi_that_the_program_counts(shop):
    """An emulator's instructions all take the same time. So the kernel's are left out of the
    instructions but not of the cycles, and system calls raise a function's CPI."""
    mock = shop.compile((ROOT / "tests/native/counters_mock.c").read_text(), "-shared", "-fPIC")
    recording = shop.record(
        shop.compile(LOOPS, name="loops.c"),
        str(PART),
        "600000",
        options="--event cpi",
        under=["env", "COUNTERS=real", f"LD_PRELOAD={mock}"],
    )
    truth = recording.printed
    if may_see_kernel():
        assert truth["with_kernel"] > truth["three_parts"] * 1.2
    with by_the_clock():
        for name, parts in (("one_part", 1), ("three_parts", 3)):
            count = recording.function(name)["exclusive_instructions_events"]
            assert count == approx(parts * PART, rel=0.04)
        assert recording.function("three_parts")["cpi"] == approx(truth["three_parts"], rel=0.1)
        with_kernel = recording.function("with_kernel")["inclusive_cpi"]
        assert with_kernel == approx(truth["with_kernel"], rel=0.1)
        worker = recording.rows("threads")[-1]
        assert worker["inclusive_instructions_events"] == approx(PART, rel=0.04)
    assert recording.function("main")["cpi"] is None


def test_more_events_than_counters_are_scaled(shop):
    """A raw code for instructions, under seven names."""
    code = "8" if platform.machine() == "aarch64" else "c0"
    names = ["instructions", *(f"r{'0' * zeros}{code}" for zeros in range(7))]
    options = f"--event {','.join(f'{name}:1999993' for name in names)}"
    recording = shop.record(shop.compile(LOOPS), str(2 * PART), options=options)
    row = recording.function("three_parts")
    samples = sum(row[f"exclusive_{name}_samples"] for name in names)
    if samples * 1999993 < 0.9 * len(names) * 6 * PART:
        assert "are estimates" in recording.warnings
    with by_the_clock():
        counts = [row[f"exclusive_{name}_events"] for name in names]
        assert counts == approx([6 * PART] * len(names), rel=0.08)


def test_instructions_for_each_call(shop):
    library = shop.compile(LOOPS, "-shared", "-fPIC", "-finstrument-functions", output="loops.so")
    script = shop.script(f"""
        import ctypes
        loops = ctypes.CDLL({str(library)!r})
        def empty(): pass
        def without_calls():
            for _ in range(2000): pass
        def with_calls():
            for _ in range(2000): empty()
        without_calls(), with_calls(), loops.one_part(1_000_000)
        for _ in range(300): loops.three_parts(10_000)
    """)
    options = "--method calls --event instructions --include app,loops"
    recording = shop.record(sys.executable, "-S", script, options=options)

    def count(name):
        return recording.function(name)["inclusive_instructions_events"]

    assert count("one_part") == approx(4_000_000, abs=2000)
    assert count("three_parts") / 300 == approx(40_000, abs=60)
    assert recording.function("three_parts")["calls"] == 300
    # With its probes, a call of Python takes some 800 instructions.
    assert 20 < (count("with_calls") - count("without_calls")) / 2000 < 450
    assert "counter" not in recording.warnings
