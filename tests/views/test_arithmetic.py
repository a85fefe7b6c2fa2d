"""Every view against sums taken the slow, obvious way."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from cutaway.ingest.samples import reconcile, whole_periods, within_clock

FUNCTIONS = ["m`a", "m`b", "m`c", "n`d", "n`e", "o`f"]


def name(frame):
    return frame.partition("`")[2]


@pytest.fixture(params=range(12))
def case(request, shop):
    chance = random.Random(request.param)
    stacks = Counter()
    for _ in range(chance.randint(1, 40)):
        stacks[tuple(chance.choices(FUNCTIONS, k=chance.randint(1, 7)))] += chance.randint(1, 9)
    text = "".join(f"{';'.join(stack)} {count}\n" for stack, count in stacks.items())
    return stacks, shop.folded(text)


def naive(stacks, keys_of):
    """For each key: the samples of stacks that have it at all, and that end with it."""
    inclusive, exclusive = Counter(), Counter()
    for stack, count in stacks.items():
        keys = keys_of(stack)
        inclusive.update(dict.fromkeys(keys, count))
        exclusive.update(dict.fromkeys(keys[-1:], count))
    return {key: (inclusive[key], exclusive[key]) for key in inclusive}


def sums(row):
    return row["inclusive_samples"], row["exclusive_samples"]


def paths(rows):
    path, found = [], {}
    for row in rows:
        path[row["level"] :] = [row["name"]]
        assert tuple(path) not in found
        found[tuple(path)] = sums(row)
    return found


def prefixes(stack):
    return [tuple(map(name, stack[: end + 1])) for end in range(len(stack))]


def test_functions(case):
    stacks, recording = case
    rows = recording.rows("functions")
    assert {row["function_name"]: sums(row) for row in rows} == naive(
        stacks, lambda stack: list(map(name, stack))
    )
    for row in rows:
        assert row["inclusive_samples_pct"] == approx(100 * sums(row)[0] / stacks.total())


def test_modules(case):
    stacks, recording = case
    rows = recording.rows("modules", depth=1)
    assert {row["name"]: sums(row) for row in rows} == naive(stacks, lambda s: [f[0] for f in s])


def test_call_tree(case):
    stacks, recording = case
    assert paths(recording.rows("call-tree")) == naive(stacks, prefixes)
    inverted = paths(recording.rows("call-tree", invert=True))
    expected = naive(stacks, lambda stack: prefixes(stack[::-1]))
    assert {path: pair[0] for path, pair in inverted.items()} == {
        path: pair[0] for path, pair in expected.items()
    }


def test_rooted_trimmed_and_folded_trees(case):
    stacks, recording = case
    root = next(iter(stacks))[-1]
    rooted = naive(stacks, lambda s: prefixes(s[s.index(root) :]) if root in s else [])
    assert paths(recording.rows("call-tree", root=name(root))) == rooted
    trimmed = recording.table("call-tree", trim=10)
    assert paths(trimmed.rows) == {
        path: pair
        for path, pair in naive(stacks, prefixes).items()
        if pair[0] >= 10 * (stacks.total() / 100)
    }
    assert "Trimmed" in trimmed.warnings[0]
    assert sum(sums(row)[1] for row in recording.rows("call-tree", fold=5)) == stacks.total()


def test_caller_callee(case):
    stacks, recording = case
    current = name(next(iter(stacks))[0])
    pairs = naive(stacks, lambda stack: list(pairwise(map(name, stack))))
    expected = {(0, current): naive(stacks, lambda stack: list(map(name, stack)))[current]}
    expected |= {(1, a): pair for (a, b), pair in pairs.items() if b == current}
    expected |= {(2, b): pair for (a, b), pair in pairs.items() if a == current}
    rows = recording.rows("caller-callee", function=current)
    assert {(row["type"], row["function_name"]): sums(row) for row in rows} == expected


def test_filters(case):
    stacks, recording = case
    module = next(iter(stacks))[-1][0]
    kept = Counter(
        {
            stack: count
            for stack, count in stacks.items()
            if {"m`a", "n`d"} & set(stack) and "o`f" not in stack and stack[-1][0] == module
        }
    )
    table = recording.table("call-tree", focus=("a", "d"), ignore=("f",), module=(module,))
    assert table.totals == {"samples": kept.total()}
    assert paths(table.rows) == naive(kept, prefixes)


def test_the_hot_path_stops_where_own_cost_outweighs_the_calls(shop):
    recording = shop.folded("main;a 5\nmain;a;b 4\nmain;c 3\n")
    assert [row["name"] for row in recording.rows("call-tree", hot_path=True)] == ["main", "a"]


@pytest.mark.parametrize("seed", range(10))
def test_reconciled_samples_add_up_to_the_clocks(seed):
    chance = np.random.default_rng(seed)
    thread, weight = chance.integers(0, 5, 3000), chance.integers(1, 2 * 10**6, 3000)
    clock = chance.integers(2 * 10**8, 2 * 10**9, 5)
    scaled, unsampled = reconcile(
        thread, weight, is_tick=chance.random(3000) < 0.2, is_clocked=thread >= 0, clock=clock
    )
    assert np.bincount(thread, scaled) + unsampled == approx(clock, rel=1e-4)
    periods = whole_periods(scaled, chance.integers(0, 50, 3000), thread, 10**6)
    assert np.bincount(thread, periods) == approx(np.bincount(thread, scaled) / 1e6, abs=1)


def test_ticks_that_were_held_up_take_no_more_than_their_share_of_the_clock():
    thread, weight = np.array([0, 0, 1]), np.array([100, 200, 100])
    fitted = within_clock(thread, weight, others=np.array([100, 100]), clock=np.array([200, 900]))
    assert fitted.tolist() == [50, 100, 100]
