"""The soak's judge of first screens can fail."""

import os
import sys
from collections import Counter
from copy import deepcopy

import pytest
from support import ROOT, Workshop

import cutaway
from soak.first_screen import Check, Truth, judge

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
        profile = cutaway.load(shop.folder / method)
        runs[method] = result.stderr, profile, Truth.read(result.stdout, "app.py")
    return runs


def failed_checks(screen, profile, truth):
    return {check for check, _ in judge(screen, profile, truth)}


@pytest.mark.parametrize("method", ["calls", "memory"])
def test_the_line_and_its_figure_must_be_the_planted_ones(runs, method):
    screen, profile, truth = runs[method]
    assert Check.LINE not in failed_checks(screen, profile, truth)
    ((line, cost),) = truth.costs[method].items()
    for check, costs in ((Check.LINE, {"app.py:7": cost}), (Check.FIGURE, {line: cost * 2})):
        other = deepcopy(truth)
        other.costs[method] = Counter(costs)
        assert check in failed_checks(screen, profile, other)


def test_calls_must_be_counted_exactly(runs):
    screen, profile, truth = runs["calls"]
    assert Check.COUNT in failed_checks(screen, profile, Truth(calls=truth.calls + truth.calls))


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        (Check.CLAIM, "• Live at the end: -57.0 MB."),
        (Check.CLAIM, "• Deadlock for 1 s: `a` waits."),
        (Check.CLAIM, "• Grows: app.py:6 `nap()` added\n  19.0 MB."),
        (Check.CLAIM, "Self-check: recorded 2 s of the kernel's 1 s of CPU (200%)."),
        (Check.UNTOUCHED, "• Reserves: app.py:9 took 20.0 MB that was never touched."),
    ],
)
def test_a_false_sentence_is_noticed(runs, check, sentence):
    screen, profile, truth = runs["memory"]
    assert check in failed_checks(f"{screen}\n{sentence}\n", profile, truth)
