"""CPI in every view, from counted_loops.c as it was recorded on an emulated Arm's counters."""

import json

import pytest
from pytest import approx
from support import ROOT, Recording

from cutaway.tables.cpi import FEWEST_SAMPLES

FROZEN = ROOT / "tests/recordings/v2-cpi-aarch64.cutaway"
OF_FUNCTION = {"function": "three_parts"}


@pytest.fixture(scope="module")
def recording():
    return Recording(FROZEN)


@pytest.mark.parametrize(
    ("view", "options", "scope"),
    [
        *((view, {}, "exclusive") for view in ("summary", "functions", "lines", "modules")),
        *((view, {}, "exclusive") for view in ("instructions", "cpus")),
        *((view, {}, "inclusive") for view in ("threads", "processes", "call-tree", "marks")),
        ("caller-callee", OF_FUNCTION, "inclusive"),
        ("source", OF_FUNCTION, "inclusive"),
        ("source", OF_FUNCTION | {"asm": True}, "inclusive"),
    ],
)
def test_cpi_is_the_ratio_of_the_counts_beside_it(recording, view, options, scope):
    known = 0
    for row in recording.rows(view, **options):
        cpi = row["cpi" if scope == "exclusive" else "inclusive_cpi"]
        samples = [row[f"{scope}_{event}_samples"] or 0 for event in ("cycles", "instructions")]
        if min(samples) < FEWEST_SAMPLES:
            assert cpi is None
        else:
            assert cpi == row[f"{scope}_cycles_events"] / row[f"{scope}_instructions_events"]
            known += 1
    assert known


def test_the_figures_are_the_programs_and_reach_other_commands(recording, shop):
    """There an instruction takes two cycles, and only the cycles took in system calls."""
    assert recording.function("one_part")["exclusive_instructions_events"] == approx(
        150e6, rel=0.03
    )
    row = recording.function("three_parts")
    assert row["exclusive_instructions_events"] == approx(450e6, rel=0.03)
    assert row["cpi"] == approx(2, rel=0.04)
    assert recording.function("with_kernel")["inclusive_cpi"] > 6
    assert "have skid" in recording.warnings
    tree = shop.cutaway("report", FROZEN, "--view", "call-tree").stdout
    assert f" {row['cpi']:.2f} " in next(x for x in tree.splitlines() if "three_parts" in x)
    changes = json.loads(shop.cutaway("diff", FROZEN, FROZEN, "--format", "json").stdout)["rows"]
    change = next(each for each in changes if each["function_name"] == "three_parts")
    assert change["base_cpi"] == change["new_cpi"] == approx(row["cpi"])
    options = ["--to", "pprof", "-o", "early.pb.gz"]
    for end, cpi in (("10", approx(row["cpi"])), ("0.45", None)):
        assert shop.cutaway("export", FROZEN, *options, "--to", end).returncode == 0
        assert Recording(shop.folder / "early.pb.gz").function("three_parts")["cpi"] == cpi
        (shop.folder / "early.pb.gz").unlink()
