"""A recording, cut into the slices that a recorder would have made of it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cutaway.fleet.slice_file import write_slice
from cutaway.model.columnar import NONE
from cutaway.model.time_slice import TimeSlice
from cutaway.store.derived import DerivedStore, Member
from cutaway.store.merge import renumbered_table


def cut(profile, count, began_at):
    last = max(profile.run.wall_time, profile.spans.end_time.max(initial=0)) + 1
    edges = np.linspace(0, last, count + 1).astype(int).tolist()
    for begin, end in pairwise(edges):
        yield TimeSlice(_between(profile, begin, end, end == last), begin, end, began_at + begin)


def _between(profile, begin, end, is_last):
    def within(scan):
        return scan.where(f"timestamp >= {begin} AND (timestamp < {end} OR {is_last})")

    spans = profile.spans
    is_kept = (spans.begin_time < end) & ((spans.end_time >= begin) | spans.is_open)
    spans = replace(
        spans, is_open=spans.is_open | (spans.end_time >= end), end_time=spans.end_time.clip(0, end)
    )
    new = {"spans": np.where(is_kept, np.cumsum(is_kept) - 1, NONE)}
    share = int(begin == 0)  # The first has all of the amounts that have no time.
    clocks = ("kernel_cpu_time", "off_cpu_time", "runnable_time")
    return replace(
        profile,
        run=replace(profile.run, kernel_cpu_time=(profile.run.kernel_cpu_time or 0) * share),
        store=DerivedStore(Member(profile.store, within)),
        spans=renumbered_table(spans, new).take(is_kept),
        contexts=renumbered_table(profile.contexts, new),
        threads=replace(
            profile.threads, **{k: getattr(profile.threads, k) * share for k in clocks}
        ),
        tasks=replace(profile.tasks, count=profile.tasks.count * share),
    )


def put(place, pieces, recorder="0" * 12):
    """Gives the files' paths."""
    paths = []
    for piece in pieces:
        content = place.root.with_name("slice.parquet")
        name = write_slice(piece, recorder, content)
        place.put(content, name.path)
        paths.append(place.root / name.path)
    return paths
