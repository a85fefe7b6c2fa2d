"""Steady growth: a line's live bytes that kept rising until the program's work ended."""

import numpy as np

from cutaway.model.columnar import Array, rows_by
from cutaway.model.profile import Marker, Profile, Role
from cutaway.model.scan import Scan, most, total
from cutaway.model.sites import site_lines
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take

LEAST_GROWTH = 500_000
_MOST_CANDIDATES = 200
_PARTS, _POINTS_IN_PART = 4, 16
_SHORTEST_SHARE_OF_LIFE = 0.05

GAINED = total("greatest(live_bytes_at_end, 0)")
"""A line has grown by no more than this."""


def steady_growth(selection: Selection, lines: Cells) -> Array:
    """For rows that have a `group`, a `site` and what they `gained`."""
    profile, growth = selection.recorded, np.zeros(len(lines["site"]), np.int64)
    sites = lines["site"][lines["gained"] > LEAST_GROWTH]
    if not len(sites):
        return growth
    candidates = _candidates(selection, sites)
    if not len(candidates["site"]):
        return growth
    changes, work = _changes(selection, candidates), _work(profile, candidates["process"])
    for index, rows in rows_by(changes["candidate"]).items():
        group, site, process = (candidates[name][index] for name in ("group", "site", "process"))
        is_its_row = (lines["group"] == group) & (lines["site"] == site)
        growth[is_its_row] += _growth_of(profile, process, take(changes, rows), work[process])
    return growth


def _of_sites(selection: Selection, sites: Array) -> Scan:
    profile = selection.recorded
    site = profile.remembered(site_lines)
    is_kept = np.isin(site, sites) & profile.remembered(_may_grow)
    scan = selection.events().keeping("stack", is_kept).looking_up("stack", site=site)
    return scan.looking_up("thread", process=profile.threads.process)


def _candidates(selection: Selection, sites: Array) -> Cells:
    """The lines that gained most, each in one process."""
    found = selection.recorded.store.group(
        _of_sites(selection, sites).where("live_bytes_at_end > 0"),
        ["group", "site", "process"],
        f"gained > {LEAST_GROWTH}",
        gained=GAINED,
    )
    order = np.lexsort((found["process"], found["site"], found["group"], -found["gained"]))
    return take(found, order[:_MOST_CANDIDATES])


def _changes(selection: Selection, candidates: Cells) -> Cells:
    """What each candidate took, and what it gave back, in each slice."""
    cases = " ".join(
        f'WHEN site = {site} AND process = {process} AND "group" = {group} THEN {index}'
        for index, (site, process, group) in enumerate(
            zip(candidates["site"], candidates["process"], candidates["group"], strict=True)
        )
    )
    scan = _of_sites(selection, candidates["site"])
    scan = scan.keeping("thread", np.isin(selection.profile.threads.process, candidates["process"]))
    scan = scan.adding(candidate=f"CASE {cases} END", rises="(live_bytes_at_end > 0)::INTEGER")
    return selection.recorded.store.group(
        scan.where("candidate IS NOT NULL"),
        ["candidate", "timestamp", "end_time", "rises"],
        **{
            name: total(name) for name in ("live_bytes_at_end", "live_bytes_at_peak", "allocations")
        },
    )


def _work(profile: Profile, processes: Array) -> dict[int, Cells]:
    """What each of these processes allocated in each slice, whatever the filters."""
    process = profile.threads.process
    found = profile.store.group(
        Scan("allocations").keeping("thread", np.isin(process, processes)),
        ["thread", "timestamp", "end_time"],
        bytes=total("bytes"),
        gained=GAINED,
        most_allocations=most("allocations"),
    )
    return {each: take(found, rows) for each, rows in rows_by(process[found["thread"]]).items()}


def _may_grow(profile: Profile) -> Array:
    """For each stack. What an import adds comes once, and an arena is nobody's line."""
    functions = profile.functions

    def of_stacks(of_functions: Array) -> Array:
        result: Array = of_functions[profile.frames.function][profile.stacks.frame]
        return result

    in_importer = np.array([name.startswith("importlib.") for name in profile.modules.name], bool)
    is_importer = of_stacks(in_importer[functions.module])
    nearest = profile.tree.nearest(is_importer | of_stacks(functions.role == Role.USER))
    is_import = np.append(is_importer, False)[nearest]
    result: Array = ~is_import & of_stacks(functions.name != Marker.ARENAS)
    return result


def _growth_of(profile: Profile, process: int, own: Cells, work: Cells) -> int:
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
        or not _lasts_to_the_end(work, profile.processes.begin_time[process], start, last, is_kept)
        or (not is_kept and _is_outlived(work, own, steady))
    ):
        return 0
    # The slice in which the blocks went also held the last of the rise, which the peak has.
    unseen = own["live_bytes_at_peak"].sum() - level[-1]
    return int(steady + (unseen if not is_kept and 0 < unseen < steady / 2 else 0) + 0.5)


def _level_at(moments: Array, begin: Array, end: Array, change: Array) -> Array:
    """Each change is spread evenly over its time."""
    length = np.maximum(end - begin, 1)
    return np.array([np.clip((at - end) / length + 1, 0, 1) @ change for at in moments])


def _lasts_to_the_end(work: Cells, begin_time: int, start: int, last: int, is_kept: bool) -> bool:
    """Building something that the program then works on is no leak. Idling after it is no work."""
    # The last allocation leaves out the time that the process takes to exit.
    work_end = work["end_time"][work["most_allocations"] > 0].max(initial=0)
    life, length = work_end - begin_time, last - start
    if length < life * _SHORTEST_SHARE_OF_LIFE and not is_kept:
        return False
    if work_end - last <= length / 2:
        return bool(length >= life * _SHORTEST_SHARE_OF_LIFE)
    during = work["bytes"][(work["end_time"] >= start) & (work["timestamp"] <= last)].sum()
    return bool(is_kept and work["bytes"][work["timestamp"] > last].sum() < during / 4)


def _is_outlived(work: Cells, own: Cells, growth: float) -> bool:
    """Whether the program freed the blocks and went on to hold as much of something else, however
    quickly. They were then one step's working memory."""
    released = own["end_time"][own["live_bytes_at_end"].argmin()]
    return bool(work["gained"][work["timestamp"] > released].sum() > growth)
