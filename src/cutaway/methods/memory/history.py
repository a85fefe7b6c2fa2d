"""Live bytes over time, for the heaviest allocating lines and for the rest together."""

from typing import NamedTuple

import numpy as np

from cutaway.methods.memory.curves import CURVE_KEYS, CURVE_SUMS, in_points, levels, share_before
from cutaway.methods.memory.growth import GAINED
from cutaway.methods.memory.slices.levels import levels_at
from cutaway.methods.memory.sums import site_cells, whole_run_by_site, without_arenas
from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, most, total
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take

_LEAST_CANDIDATES = 30


class History(NamedTuple):
    lines: Cells
    """Highest first."""
    levels: Array
    """A row for each line, with its live bytes in each stretch."""
    others: Array


def line_history(selection: Selection, start: int, end: int, stretches: int, count: int) -> History:
    """A stretch has what was live at its end, or at a process's peak if that fell inside it.
    In a store, it has what was live at the end of the slice in which it ends."""
    profile = selection.recorded
    scan = without_arenas(profile, whole_run_by_site(selection))
    sites = _candidates(profile, scan, count)
    layer = np.full(len(profile.frames), len(sites))
    layer[sites] = np.arange(len(sites))
    scan = scan.looking_up("site", layer=layer)
    bounds = np.linspace(start, end, stretches + 1).astype(np.int64)
    if profile.run.slice_time:
        found = levels_at(profile, scan, bounds[1:], len(sites) + 1, ["live_bytes"])["live_bytes"]
    else:
        scan = scan.looking_up("thread", process=profile.threads.process)
        found = _levels(profile, scan, bounds, len(sites) + 1)
    highest = found[:-1].max(axis=1)
    chosen = np.argsort(-highest, kind="stable")[:count]
    chosen = chosen[highest[chosen] > 0]
    others = found.sum(axis=0) - found[chosen].sum(axis=0)
    return History(site_cells(selection.profile, sites[chosen]), found[chosen], others)


def _candidates(profile: ProfileData, scan: Scan, count: int) -> Array:
    """A line that was high at neither the peak nor the end must at least have gained much."""
    sums = {name: total(name) for name in ("live_bytes_at_peak", "live_bytes_at_end")}
    sums["gained"] = GAINED
    if profile.run.slice_time:
        sums = {
            "at_end": total("live_bytes_at_end"),
            "all_along": total("live_bytes", is_real=True),
        }
        sums["at_once"] = most("live_bytes")
    found = profile.store.group(scan, ["site"], **sums)
    count = max(count, _LEAST_CANDIDATES)
    rows = [np.lexsort((found["site"], -found[name]))[:count] for name in sums]
    return np.unique(found["site"][np.concatenate(rows)])


def _gone_at(profile: ProfileData) -> Array:
    """For each process: the first moment without what it never freed."""
    result: Array = profile.processes.end_time + 1
    return result


def _levels(profile: ProfileData, scan: Scan, bounds: Array, layers: int) -> Array:
    last_point = len(bounds) - 1
    changes = scan.adding(change="live_bytes_at_end", start=f"{bounds[0]}", last=f"{bounds[-1]}")
    curves = profile.store.group(
        in_points(changes.where("change != 0"), last_point), ["layer", *CURVE_KEYS], **CURVE_SUMS
    )
    result = np.zeros((layers, last_point))
    for layer, rows in rows_by(curves["layer"]).items():
        result[layer] = levels(take(curves, rows), last_point)[1:]

    ends = profile.store.group(scan, ["layer", "process"], live=total("live_bytes_at_end"))
    gone_at = np.searchsorted(bounds[1:], _gone_at(profile)[ends["process"]])
    gone = np.zeros((layers, last_point + 1))
    np.add.at(gone, (ends["layer"], gone_at), ends["live"])
    result -= gone.cumsum(axis=1)[:, :-1]
    _add_peaks(profile, scan, bounds, result)
    return np.rint(result).clip(0).astype(np.int64)


def _add_peaks(profile: ProfileData, scan: Scan, bounds: Array, result: Array) -> None:
    """Rows hide a brief rise, but what each line had at its process's peak is known exactly.

    Processes need not have had their peaks at once, so a stretch gets only the highest."""
    table = profile.footprints
    stretch = np.full(len(profile.processes), NONE)
    peaks = np.array(
        [rows[table.live_bytes[rows].argmax()] for rows in rows_by(table.process).values()], int
    )
    peaks = peaks[(table.timestamp[peaks] >= bounds[0]) & (table.timestamp[peaks] <= bounds[-1])]
    peaks = peaks[np.argsort(-table.live_bytes[peaks], kind="stable")]
    places, first = np.unique(
        np.searchsorted(bounds[1:], table.timestamp[peaks]), return_index=True
    )
    stretch[table.process[peaks[first]]] = places
    moment = bounds[stretch + 1]
    scan = scan.keeping("process", stretch != NONE).looking_up(
        "process", moment=moment, is_gone=(_gone_at(profile) <= moment).astype(int)
    )
    drawn = f"live_bytes_at_end * {share_before('moment')}"
    found = profile.store.group(
        scan, ["layer", "process"], rise=total(f"live_bytes_at_peak - {drawn} * (1 - is_gone)")
    )
    np.add.at(result, (found["layer"], stretch[found["process"]]), found["rise"])
