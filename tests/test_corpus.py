"""The soak's judge of first screens can fail."""

import os
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import pytest
from support import ROOT, Workshop, by_the_clock

import cutaway
from soak.first_screen import Check, FirstScreen, Truth, judge

PROGRAM = """
    import time
    from soak.programs.plants import called, keeping, waiting
    def nap():
        with waiting():
            time.sleep(0.2)
    nap()
    called(nap, 1)
    with keeping(20_000_000):
        kept = b"k" * (20_000_000 + len(__name__))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    shop, runs = Workshop(tmp_path_factory.mktemp("judged")), {}
    program = shop.write("app.py", PROGRAM)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": "160"}
    for method in ("calls", "memory"):
        command = ["record", "-o", method, "--method", method, sys.executable, program]
        result = shop.cutaway(*command, env=environment)
        screen = FirstScreen.read(result.stderr, cutaway.load(shop.folder / method))
        runs[method] = screen, Truth.read(result.stdout, "app.py")
    return runs


def failed_checks(screen, truth):
    return {check for check, _ in judge(screen, truth)}


@pytest.mark.parametrize("method", ["calls", "memory"])
def test_the_line_and_its_figure_must_be_the_planted_ones(runs, method):
    screen, truth = runs[method]
    assert failed_checks(screen, truth) <= {Check.LINE, Check.FIGURE}
    ((line, cost),) = truth.costs[method].items()
    # A stall can make any line the slowest.
    with by_the_clock() if method == "calls" else nullcontext():
        assert Check.LINE not in failed_checks(screen, truth)
        for check, costs in ((Check.LINE, {"app.py:7": cost}), (Check.FIGURE, {line: cost * 2})):
            other = replace(truth, costs=truth.costs | {method: Counter(costs)})
            assert check in failed_checks(screen, other)


def test_calls_must_be_counted_exactly(runs):
    screen, truth = runs["calls"]
    assert Check.COUNT in failed_checks(screen, replace(truth, calls=truth.calls + truth.calls))


@pytest.mark.parametrize("text", ["Live at the end: -57.0 MB.", "Self-check: 2 s of 1 s (200%)"])
def test_an_impossible_number_is_noticed(runs, text):
    screen, truth = runs["memory"]
    assert failed_checks(replace(screen, text=text), truth) == {Check.CLAIM}


@pytest.mark.parametrize(
    ("check", "kind", "text", "figures"),
    [
        (Check.CLAIM, "deadlock", "Deadlock", {}),
        (Check.CLAIM, "growth", "Grows: app.py:6", {"steady_growth": 19e6}),
        (Check.CLAIM, "lock", "`parked` (pool.py:6)", {"blocked_time": 1e9}),
        (Check.ALL_CLEAR, "no_lock_waits", "No thread waited", {}),
        (Check.UNTOUCHED, "reserves", "Reserves: app.py:9", {}),
    ],
)
def test_a_false_finding_is_noticed(runs, check, kind, text, figures):
    screen, truth = runs["memory"]
    findings = [*screen.findings, {"kind": kind, "text": text, "figures": figures}]
    assert failed_checks(replace(screen, findings=findings), truth) == {check}
