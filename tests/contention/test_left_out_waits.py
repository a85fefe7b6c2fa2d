"""No holder is blamed for a wait that the recording leaves out."""

import sys

import numpy as np
import pytest
from pytest import approx
from support import UNTIL_BLOCKED_PY

from cutaway.model.scan import Scan, total
from cutaway.store.blame import Blocking, kept_shares
from cutaway.store.hiding import without_stacks
from cutaway.store.stretch import stretch_of

TWO_TURNS = """
    import contextlib, cutaway, sys
    lock = threading.Lock()
    def wanted():
        with lock: pass
    def unwanted():
        with cutaway.paused(thread=True) if sys.argv[1:] else contextlib.nullcontext():
            with lock: pass
    def hold(name):
        waiter = threading.Thread(target=globals()[name], name=name)
        with lock: waiter.start(), time.sleep(0.05), until_blocked(waiter)
        waiter.join()
    def first(): hold("wanted")
    def second(): hold("unwanted")
    first(), second()
"""


@pytest.mark.parametrize("way", ["paused", "hidden", "in another block"])
def test_blame_goes_with_its_wait(shop, way):
    script = shop.write("app.py", UNTIL_BLOCKED_PY, TWO_TURNS)
    arguments = ["pause"] * (way == "paused")
    recording = shop.record(sys.executable, script, *arguments, options="--method contention")
    profile, waits = recording.profile, recording.events("waits")
    names, is_lock = profile.threads.name, profile.resources.name == "lock"
    if way == "hidden":
        theirs = waits.stack[names[waits.thread] == "unwanted"]
        profile = without_stacks(profile, np.isin(np.arange(len(profile.stacks)), theirs))
    elif way == "in another block":
        tids = profile.threads.tid[names == "unwanted"].tolist()
        profile = stretch_of(profile, 0, profile.run.wall_time, tids)
    (wait,) = np.flatnonzero(is_lock[waits.resource] & (names[waits.thread] == "wanted"))
    holds = Scan("holds").keeping("resource", is_lock)
    blame = profile.store.group(holds, ["stack"], time=total("blocked_time"))
    assert blame["stack"].tolist() == [waits.holder_stack[wait]]
    assert blame["time"].tolist() == [waits.blocked_time[wait]]


def _columns(stack, resource, time, name):
    return {"resource": resource, name: stack, "blocked_time": time}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("has_other_holders", [False, True])
def test_what_is_left_of_blame_is_what_is_left_of_waiting(seed, has_other_holders):
    chance = np.random.default_rng(seed)
    resource, stack, time = (chance.integers(1, top, 200) for top in (4, 6, 10**9))
    holders = chance.permutation(stack) if has_other_holders else stack
    holds, is_kept = _columns(holders, resource, time, "stack"), chance.random(200) < 0.5
    whole = Blocking(waits=_columns(stack, resource, time, "holder_stack"), holds=holds)
    rest = whole._replace(waits={name: each[is_kept] for name, each in whole.waits.items()})
    assert (kept_shares(whole, whole) == 1).all()
    blame = time * kept_shares(whole, rest)
    place = resource if has_other_holders else resource * 10 + stack
    assert np.bincount(place, blame) == approx(np.bincount(place, time * is_kept))
