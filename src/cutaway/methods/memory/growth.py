"""Steady growth: a line's live bytes that kept rising until the program's work ended."""

from typing import NamedTuple

import numpy as np

from cutaway.methods.memory.curves import CURVE_KEYS, CURVE_SUMS, in_points, levels
from cutaway.model.columnar import NONE, Array, max_by, rows_by
from cutaway.model.profile import Marker, ProfileData, Role
from cutaway.model.scan import Scan, least, most, total
from cutaway.model.sites import site_lines
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take

LEAST_GROWTH = 500_000
_MOST_CANDIDATES = 200
PARTS, _POINTS_IN_PART = 4, 16
_LAST_POINT = PARTS * _POINTS_IN_PART
_SHORTEST_SHARE_OF_LIFE, _LARGE_SHARE_OF_LIVE = 0.05, 0.25
_LONGEST_BURST, _LEAST_SHARE_AFTER_BURST = 100_000_000, 0.25

GAINED = total("greatest(live_bytes_at_end, 0)")
"""A line has grown by no more than this."""


class _Rise(NamedTuple):
    """Of one line in one process."""

    candidate: int
    process: int
    start: int
    last: int
    steady: float
    is_kept: bool
    growth: int


class _Work(NamedTuple):
    """What the rest of the process did around a rise, whatever the filters."""

    end: int
    """Its last allocation, which leaves out the time that it takes to exit."""
    bytes_during: int
    bytes_after: int
    gained_after_release: int
    live_at_end: int
    """Without what was never touched."""


def steady_growth(selection: Selection, lines: Cells) -> Array:
    """For rows that have a `group`, a `site` and what they `gained`."""
    profile, growth = selection.recorded, np.zeros(len(lines["site"]), np.int64)
    sites = lines["site"][lines["gained"] > LEAST_GROWTH]
    if not len(sites) or not len((candidates := _candidates(selection, sites))["site"]):
        return growth
    scan = _of_candidates(selection, candidates)
    curves = _curves(profile, scan)
    rises = [
        rise
        for index, rows in rows_by(curves["candidate"]).items()
        if (rise := _steady_rise(candidates, index, take(curves, rows)))
        and not _is_burst(profile, rise)
    ]
    for rise, work in zip(rises, _work_around(profile, scan, rises, curves), strict=True):
        if _lasts_to_the_end(profile, rise, work) and not _is_outlived(rise, work):
            group, site = candidates["group"][rise.candidate], candidates["site"][rise.candidate]
            growth[(lines["group"] == group) & (lines["site"] == site)] += rise.growth
    return growth


def of_sites(selection: Selection, sites: Array) -> Scan:
    profile = selection.recorded
    site = profile.remembered(site_lines)
    is_chosen = np.isin(np.arange(len(profile.frames)), sites)
    scan = selection.events().keeping("stack", is_chosen[site] & profile.remembered(may_grow))
    return scan.looking_up("stack", site=site)


def _candidates(selection: Selection, sites: Array) -> Cells:
    """The lines that gained most, each in one process, and when they did."""
    scan = of_sites(selection, sites).where("live_bytes_at_end > 0")
    found = selection.recorded.store.group(
        scan.looking_up("thread", process=selection.profile.threads.process),
        ["group", "site", "process"],
        f"gained > {LEAST_GROWTH}",
        gained=GAINED,
        start=least("timestamp"),
        last=most("end_time"),
    )
    order = np.lexsort((found["process"], found["site"], found["group"], -found["gained"]))
    order = order[:_MOST_CANDIDATES]
    return take(found, order[(found["last"] > found["start"])[order]])


def _of_candidates(selection: Selection, candidates: Cells) -> Scan:
    """Their rows, each with its `candidate` and that one's `start` and `last`."""
    profile = selection.recorded
    if selection.query.split == "thread":
        owner, owner_of_thread = candidates["group"], np.arange(len(profile.threads))
    else:
        owner, owner_of_thread = candidates["process"], profile.threads.process
    # A square with a cell for each site and each owner that any candidate has.
    sites, owners = np.unique(candidates["site"]), np.unique(owner)
    candidate = np.full((len(sites), len(owners)), NONE)
    cells = np.searchsorted(sites, candidates["site"]), np.searchsorted(owners, owner)
    candidate[cells] = np.arange(len(owner))
    return (
        of_sites(selection, sites)
        .keeping("thread", np.isin(owner_of_thread, owners))
        .looking_up("site", square_row=np.searchsorted(sites, np.arange(sites.max() + 1)))
        .looking_up("thread", square_column=np.searchsorted(owners, owner_of_thread))
        .adding(cell=f"square_row * {len(owners)} + square_column")
        .looking_up("cell", candidate=candidate.ravel())
        .where(f"candidate != {NONE}")
        .looking_up("candidate", start=candidates["start"], last=candidates["last"])
    )


def _curves(profile: ProfileData, scan: Scan) -> Cells:
    scan = scan.where(
        "live_bytes_at_end != 0 OR live_bytes_at_peak != 0"
    )  # Most rows have neither.
    # When the last blocks go is not known within a slice, so the curve ends before they do.
    scan = scan.adding(change="if(live_bytes_at_end > 0 OR end_time < last, live_bytes_at_end, 0)")
    return profile.store.group(
        in_points(scan, _LAST_POINT),
        ["candidate", *CURVE_KEYS],
        **CURVE_SUMS,
        gained=GAINED,
        squares=total(
            "pow(greatest(live_bytes_at_end, 0), 2) / greatest(allocations, 1)", is_real=True
        ),
        largest_release=most("-live_bytes_at_end"),
        **{name: total(name) for name in ("live_bytes_at_end", "live_bytes_at_peak")},
    )


def steady_gain(level: Array) -> float:
    """From a level that begins at 0, with as many points in each of the PARTS."""
    # Bytes that come and go do not count: only the level that it never again fell below.
    floor = np.maximum(np.minimum.accumulate(level[::-1])[::-1], 0)
    gains = np.diff(floor[:: len(level) // PARTS])
    # One part may be flat, as when a dict doubles. A jump is not steady, so each gain is capped.
    return float(np.minimum(gains, PARTS * np.sort(gains)[1]).sum())


def _steady_rise(candidates: Cells, index: int, curve: Cells) -> _Rise | None:
    level = levels(curve, _LAST_POINT)
    level[0] = 0
    steady = steady_gain(level)
    # In effect: a few large blocks are no more for the many small ones beside them.
    steps = round(float(curve["gained"].sum()) ** 2 / curve["squares"].sum())
    if steady < LEAST_GROWTH or steps < PARTS:
        return None
    is_kept = bool(curve["live_bytes_at_end"].sum() > steady / 2)
    # The slice in which the blocks went also held the last of the rise, which the peak has.
    unseen = curve["live_bytes_at_peak"].sum() - level[-1]
    growth = int(steady + (unseen if not is_kept and 0 < unseen < steady / 2 else 0) + 0.5)
    process, start, last = (int(candidates[name][index]) for name in ("process", "start", "last"))
    return _Rise(index, process, start, last, steady, is_kept, growth)


def _releases(profile: ProfileData, scan: Scan, curves: Cells) -> dict[int, int]:
    """When each candidate gave most back."""
    largest = max_by(curves["candidate"], curves["largest_release"], _MOST_CANDIDATES)
    scan = scan.looking_up("candidate", largest=largest).where("live_bytes_at_end = -largest")
    found = profile.store.group(scan, ["candidate"], moment=least("end_time"))
    return dict(zip(found["candidate"].tolist(), found["moment"].tolist(), strict=True))


def _work_around(
    profile: ProfileData, scan: Scan, rises: list[_Rise], curves: Cells
) -> list[_Work]:
    if not rises:
        return []
    released = {} if all(rise.is_kept for rise in rises) else _releases(profile, scan, curves)
    sums = {
        "work_end": most("if(allocations > 0, end_time, 0)"),
        "live_at_end": total("live_bytes_at_end - untouched_bytes_at_end"),
    }
    for index, rise in enumerate(rises):
        is_during = f"end_time >= {rise.start} AND timestamp <= {rise.last}"
        sums[f"during_{index}"] = total(f"if({is_during}, bytes, 0)")
        sums[f"after_{index}"] = total(f"if(timestamp > {rise.last}, bytes, 0)")
        if not rise.is_kept:
            is_later = f"timestamp > {released.get(rise.candidate, rise.last)}"
            sums[f"gained_{index}"] = total(f"if({is_later}, {GAINED.expression}, 0)")
    process = profile.threads.process
    rows = Scan("allocations").keeping("thread", np.isin(process, [rise.process for rise in rises]))
    found = profile.store.group(rows.looking_up("thread", process=process), ["process"], **sums)
    row_of_process = {number: row for row, number in enumerate(found["process"].tolist())}

    def work_of(index: int, rise: _Rise) -> _Work:
        row = row_of_process[rise.process]
        return _Work(
            end=found["work_end"][row],
            bytes_during=found[f"during_{index}"][row],
            bytes_after=found[f"after_{index}"][row],
            gained_after_release=0 if rise.is_kept else found[f"gained_{index}"][row],
            live_at_end=found["live_at_end"][row],
        )

    return [work_of(index, rise) for index, rise in enumerate(rises)]


def may_grow(profile: ProfileData) -> Array:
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


def _is_burst(profile: ProfileData, rise: _Rise) -> bool:
    """A moment's rise and then a long level is one step, even if nothing is allocated after it."""
    begin, end = (
        each[rise.process] for each in (profile.processes.begin_time, profile.processes.end_time)
    )
    length, after = rise.last - rise.start, end - rise.last
    is_brief = length < min(_LONGEST_BURST, after / PARTS)
    return bool(is_brief and after > (end - begin) * _LEAST_SHARE_AFTER_BURST)


def _lasts_to_the_end(profile: ProfileData, rise: _Rise, work: _Work) -> bool:
    """Building something that the program then works on is no leak. Idling after it is no work."""
    life, length = work.end - profile.processes.begin_time[rise.process], rise.last - rise.start
    if length < life * _SHORTEST_SHARE_OF_LIFE and not rise.is_kept:
        return False
    if work.end - rise.last <= length / 2:
        # However brief: a slow start, or a long wait for the first request, makes no leak smaller.
        is_large = rise.is_kept and rise.steady >= work.live_at_end * _LARGE_SHARE_OF_LIVE
        return bool(is_large or length >= life * _SHORTEST_SHARE_OF_LIFE)
    return rise.is_kept and work.bytes_after < work.bytes_during / 4


def _is_outlived(rise: _Rise, work: _Work) -> bool:
    """Whether the program freed the blocks and went on to hold as much of something else, however
    quickly. They were then one step's working memory."""
    return not rise.is_kept and work.gained_after_release > rise.steady
