"""Python stacks that are read while their thread waits for its processor."""

import sys

import pytest
from pytest import approx
from support import by_the_clock, needs, needs_root

CALLERS = """
    import json, random, sys
    spent = {"shallow": 0, "deep": 0}
    def down(levels, seconds): return down(levels - 1, seconds) if levels else burn(seconds)
    def shallow(seconds): burn(seconds)
    def deep(seconds): down(200, seconds)
    random.seed(1)
    for caller in random.choices([shallow, deep], [1, 2], k=200):
        start = time.thread_time()
        caller(random.uniform(0.002, 0.006))
        spent[caller.__name__] += time.thread_time() - start
    print(json.dumps(spent))
"""


def test_callers_of_one_function_get_their_shares(shop):
    recording = shop.record(sys.executable, shop.script(CALLERS), options="--event task-clock")
    for name, seconds in recording.printed.items():
        with by_the_clock():
            assert recording.seconds_in(name) == approx(seconds, abs=0.06)


@needs_root
@needs("chrt")
def test_a_thread_that_never_gives_way_is_reported(shop):
    if shop.run("chrt", "-f", "1", "true").returncode:
        pytest.skip("needs real-time scheduling")
    command = ["chrt", "-f", "1", sys.executable, shop.script("burn(0.3)")]
    recording = shop.record(*command, options="--event task-clock")
    with by_the_clock():  # The kernel lends starved threads a turn now and then.
        assert "got no turn" in recording.warnings
