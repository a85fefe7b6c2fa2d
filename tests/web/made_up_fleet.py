"""Slices of a fleet with the same numbers every time."""

import hashlib
from datetime import datetime

import numpy as np

from cutaway.fleet.places import Folder
from cutaway.fleet.slice_file import write_slice
from cutaway.model.builder import CodeBuilder
from cutaway.model.labels import LabelBuilder
from cutaway.model.profile import Contexts, Processes, ProfileData, Samples, Stacks, Threads
from cutaway.model.run import Run
from cutaway.model.time_slice import TimeSlice
from cutaway.store.memory import MemoryStore

SECOND, MINUTE, PERIOD = 10**9, 60 * 10**9, 10**7
NOON = round(datetime.fromisoformat("2026-03-10T12:00Z").timestamp()) * SECOND


def cpu_slice(minute, minutes, seconds, **labels):
    """It begins so many minutes after NOON. `seconds` has the CPU time of each function."""
    code, sets = CodeBuilder(), LabelBuilder()
    module = code.modules.add(name="shop", package="shop")
    for name in ("serve", *seconds):
        names = {"name": f"shop.{name}", "module": module}
        code.frames.add(function=code.functions.add(**names, kind="python", role="user"))
    count, begin = len(seconds), round(minute * MINUTE)
    end, time = begin + round(minutes * MINUTE), np.array(list(seconds.values())) * SECOND
    life = {"begin_time": [0], "end_time": [end]}
    samples = Samples.of(
        timestamp=[begin] * count,
        thread=[0] * count,
        context=[0] * count,
        stack=range(1, count + 1),
        samples=time // PERIOD,
        time=time,
    )
    profile = ProfileData(
        Run(["shop"], started_at=NOON / 1e9, period=PERIOD, wall_time=end - begin),
        Processes.of(pid=[1], name=["shop"], command=["shop"], **life),
        Threads.of(process=[0], tid=[1], name=["main"], **life),
        stacks=Stacks.of(parent=[-1] + [0] * count, frame=range(count + 1)),
        contexts=Contexts.of(thread=[0], labels=[sets.add(labels)]),
        store=MemoryStore({"samples": samples}),
        **code.finish(),
        **sets.finish(),
    )
    return TimeSlice(profile, begin, end, NOON + begin)


def put(store, piece, recorder):
    """Any text names the recorder."""
    file = store.with_suffix(".slice")
    name = write_slice(piece, hashlib.sha256(recorder.encode()).hexdigest()[:12], file)
    Folder(store).put(file, name.path)
    return name
