"""A recording along its time: a track for each thread and lock, memory, and marks."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.model.methods import Method
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.scan import Scan, most
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.tables.stretches import lasts
from cutaway.tables.tracks import Timeline, Track, heaviest
from cutaway.views.engine import Views

STRETCHES = 500
_FEWEST_SAMPLES_IN_STRETCH = 5


def whole_run(views: Views, query: Query, method: Method | None) -> Selection:
    filters = replace(query.filters, start=None, end=None)
    if method:
        filters = analysis_of(method).timeline_filters(filters)
    return views.selection(
        Query(method=method.name if method else query.method, filters=filters, frames=query.frames)
    )


def _last_moment(profile: ProfileData, table: str) -> int:
    edge = "end_time" if lasts(Scan(table)) else "timestamp"
    last_event = profile.store.totals(Scan(table), last=most(edge))["last"]
    return max(last_event, int(profile.threads.end_time.max(initial=0)))


def _as_long_as_they_count(selection: Selection) -> Selection:
    """A state's sample stands for the time before it. In one short stretch it would be a spike."""
    if not any(measure.is_state for measure in selection.measures):
        return selection
    begin = 'greatest(least(timestamp, end_time - "time"), 0)'
    return replace(selection, scan=selection.scan.adding(timestamp=begin))


def timeline(views: Views, query: Query, window: tuple[int, int] | None) -> dict[str, Any]:
    profile, selection = views.profile, whole_run(views, query, METHODS.get(query.method or ""))
    measure = selection.measures[0]
    start, end = window or (0, profile.remembered(_last_moment, selection.scan.table))
    if end <= start:
        return {
            "start": 0,
            "end": 0,
            "tracks": [],
            "marks": [],
            "threads_left_out": 0,
            "locks_left_out": 0,
        }
    count = round((end - start) / profile.run.slice_time) if profile.run.slice_time else STRETCHES
    bounds = np.linspace(start, end, min(max(count, 1), STRETCHES) + 1)
    drawn = Timeline(selection, partial(whole_run, views, query), bounds)
    busy_threads = heaviest(selection, "thread")
    if names := analysis_of(selection.method).thread_layers(selection):
        is_fine = (end - start) / STRETCHES < profile.run.resolution * _FEWEST_SAMPLES_IN_STRETCH
        is_fine &= not profile.run.slice_time
        events = _as_long_as_they_count(selection) if is_fine else selection
        drawn.add_to_threads(events, busy_threads, {name: name for name in names})
    for method in profile.methods:
        analysis_of(method).add_tracks(drawn)
    threads, of_threads = profile.threads, []
    for row, layers in sorted(drawn.thread_layers.items()):
        # Many tasks wait at once, so their time does not fit the thread's scale.
        awaits = layers.pop("await_time", [])
        name, tid = threads.name[row], f"{threads.tid[row]}"
        of_threads.append(Track("thread", row + 1, name, tid, measure.unit, layers))
        if any(awaits):
            of_tasks = {"await_time": awaits}
            of_threads.append(Track("tasks", row + 1, name, tid, measure.unit, of_tasks))
    return {
        "start": start,
        "end": end,
        "tracks": [track._asdict() for track in drawn.tracks + of_threads],
        "marks": list(zip(profile.marks.timestamp.tolist(), profile.marks.name, strict=True)),
        "locks_left_out": drawn.locks_left_out,
        "threads_left_out": len(set(busy_threads) - set(drawn.thread_layers)),
    }
