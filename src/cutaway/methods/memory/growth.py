"""Steady growth: a line's live bytes that kept rising until the program's work ended."""

import numpy as np

from cutaway.model.columnar import Array, distinct, max_by, rows_by, sum_by
from cutaway.model.profile import Marker, Profile, Role
from cutaway.tables.cells import Cells

LEAST_GROWTH = 500_000
_MOST_CANDIDATES = 200
_PARTS, _POINTS_IN_PART = 4, 16
_SHORTEST_SHARE_OF_LIFE = 0.05


def steady_growth(profile: Profile, events: Cells, row: Array, count: int) -> Array:
    """For each of `count` rows, which are made of these allocation events."""
    process = profile.threads.process[events["thread"]]
    may_grow = profile.remembered(_may_grow)[events["stack"]]
    first, curve = distinct(row, process)
    gained = sum_by(curve, np.maximum(events["live_bytes_at_end"], 0) * may_grow, len(first))
    candidates = np.argsort(-gained)[:_MOST_CANDIDATES]
    chosen = np.flatnonzero(
        np.isin(curve, candidates[gained[candidates] > LEAST_GROWTH]) & may_grow
    )
    growth = np.zeros(count, np.int64)
    for index, rows in rows_by(curve[chosen]).items():
        own = {name: values[chosen[rows]] for name, values in events.items()}
        growth[row[first[index]]] += _growth_of(profile, process[first[index]], own)
    return growth


def _may_grow(profile: Profile) -> Array:
    """For each stack. What an import adds comes once, and an arena is nobody's line."""
    functions = profile.functions
    function = profile.frames.function[profile.stacks.frame]
    is_importer = np.array([name.startswith("importlib.") for name in profile.modules.name], bool)
    is_importer = is_importer[functions.module][function]
    nearest = profile.tree.nearest(is_importer | (functions.role == Role.USER)[function])
    is_import = np.append(is_importer, False)[nearest]
    result: Array = ~is_import & (functions.name != Marker.ARENAS)[function]
    return result


def _growth_of(profile: Profile, process: int, own: Cells) -> int:
    change = own["live_bytes_at_end"]
    start, last = own["timestamp"][change > 0].min(), own["end_time"][change > 0].max()
    # When the last blocks go is not known within a slice, so the curve ends before they do.
    is_before_release = (change > 0) | (own["end_time"] < last)
    begin, end = own["timestamp"][is_before_release], own["end_time"][is_before_release]
    moments = np.linspace(start, last, _PARTS * _POINTS_IN_PART + 1)
    level = _level_at(moments, begin, end, change[is_before_release])
    level[0] = 0
    # Bytes that come and go do not count: only the level that it never again fell below.
    floor = np.maximum(np.minimum.accumulate(level[::-1])[::-1], 0)
    gains = np.diff(floor[::_POINTS_IN_PART])
    # One part may be flat, as when a dict doubles. A jump is not steady, so each gain is capped.
    steady = np.minimum(gains, _PARTS * np.sort(gains)[1]).sum()
    is_kept = change.sum() > steady / 2
    if (
        steady < LEAST_GROWTH
        or own["allocations"].sum() < _PARTS
        or not _lasts_to_the_end(profile, process, start, last, is_kept)
        or (not is_kept and _is_outlived(profile, process, own, steady))
    ):
        return 0
    # The slice in which the blocks went also held the last of the rise, which the peak has.
    unseen = own["live_bytes_at_peak"].sum() - level[-1]
    return int(steady + (unseen if not is_kept and 0 < unseen < steady / 2 else 0) + 0.5)


def _level_at(moments: Array, begin: Array, end: Array, change: Array) -> Array:
    """Each change is spread evenly over its time."""
    length = np.maximum(end - begin, 1)
    return np.array([np.clip((at - end) / length + 1, 0, 1) @ change for at in moments])


def _lasts_to_the_end(profile: Profile, process: int, start: int, last: int, is_kept: bool) -> bool:
    """Building something that the program then works on is no leak. Idling after it is no work."""
    work_end = profile.remembered(_ends_of_work)[process]
    life, length = work_end - profile.processes.begin_time[process], last - start
    if length < life * _SHORTEST_SHARE_OF_LIFE and not is_kept:
        return False
    if work_end - last <= length / 2:
        return bool(length >= life * _SHORTEST_SHARE_OF_LIFE)
    table = profile.whole("allocations")
    is_its = profile.threads.process[table.thread] == process
    during = table.bytes[is_its & (table.end_time >= start) & (table.timestamp <= last)].sum()
    return bool(is_kept and table.bytes[is_its & (table.timestamp > last)].sum() < during / 4)


def _is_outlived(profile: Profile, process: int, own: Cells, growth: float) -> bool:
    """Whether the program freed the blocks and went on to hold as much of something else, however
    quickly. They were then one step's working memory."""
    table, released = (
        profile.whole("allocations"),
        own["end_time"][own["live_bytes_at_end"].argmin()],
    )
    is_later = (profile.threads.process[table.thread] == process) & (table.timestamp > released)
    gains = table.live_bytes_at_end[is_later]
    return bool(gains[gains > 0].sum() > growth)


def _ends_of_work(profile: Profile) -> Array:
    """When each process last allocated, which leaves out the time that it takes to exit."""
    table = profile.whole("allocations")
    times = table.end_time * (table.allocations > 0)
    return max_by(profile.threads.process[table.thread], times, len(profile.processes))
