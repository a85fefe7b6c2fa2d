"""Slices with a known total, and what a store has of them."""

from dataclasses import replace
from functools import cache

import numpy as np
from support import table_of

from cutaway.fleet.layout import HOUR
from cutaway.fleet.listing import list_files
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.model.builder import CodeBuilder
from cutaway.model.labels import LabelBuilder
from cutaway.model.profile import Contexts, Processes, ProfileData, Samples, Stacks, Threads
from cutaway.model.run import Run
from cutaway.model.time_slice import TimeSlice
from cutaway.store.memory import MemoryStore

SECOND, MINUTE = 10**9, 60 * 10**9
START = 499_680 * HOUR
"""The start of a day."""


@cache
def _code():
    code = CodeBuilder()
    module = code.modules.add(name="app", package="app")
    for name in ("main", "parse", "render"):
        function = code.functions.add(name=f"app.{name}", module=module, kind="python", role="user")
        code.frames.add(function=function)
    return code.finish()


def piece(minute, samples=1, minutes=1, command="serve", host="web"):
    """`parse` has so many samples, and `render` one."""
    begin, end = round(minute * MINUTE), round((minute + minutes) * MINUTE)
    counts, life = np.array([samples, 1]), {"begin_time": [0], "end_time": [end]}
    events = Samples.of(
        timestamp=[begin] * 2,
        thread=[0, 0],
        context=[0, 0],
        stack=[1, 2],
        samples=counts,
        time=counts * 1000,
    )
    profile = ProfileData(
        Run([command], host=host, started_at=START / 1e9, period=1000, wall_time=end - begin),
        Processes.of(pid=[7], name=["app"], command=[command], **life),
        Threads.of(process=[0], tid=[7], name=["main"], **life),
        stacks=Stacks.of(parent=[-1, 0, 0], frame=[0, 1, 2]),
        contexts=Contexts.plain(1),
        store=MemoryStore({"samples": events}),
        **_code(),
    )
    return TimeSlice(profile, begin, end, START + begin)


def labelled(one, **labels):
    builder = LabelBuilder()
    contexts = Contexts.of(thread=[0], labels=[builder.add(labels)])
    return replace(one, profile=replace(one.profile, contexts=contexts, **builder.finish()))


def samples_in(profile):
    """Of `parse` and of `render`, which is the number of slices."""
    rows = table_of(profile, "functions").rows
    samples = {row["function_name"]: row["exclusive_samples"] for row in rows}
    return samples["app.parse"], samples["app.render"]


def totals(place, engine=None):
    return samples_in(OpenStore(place, engine).profile(Stretch()))


def stretches(place, recorder=None):
    """Of the files, in minutes."""
    names = list_files(place, Stretch()).names
    chosen = (name for name in names if recorder in (None, name.recorder))
    return sorted(((name.begin - START) / MINUTE, (name.end - START) / MINUTE) for name in chosen)
