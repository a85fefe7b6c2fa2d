"""Bytes and balances by line and by type. One pass over the allocations gives both."""

import numpy as np

from cutaway.methods.memory.growth import GAINED, steady_growth
from cutaway.model.columnar import Array, distinct, sum_by
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.sites import site_lines
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, percent, take
from cutaway.tables.source_text import SourceText

KEYS = ("group", "site", "name", "gained")
"""The cells that are no column of a view."""
_AMOUNTS = ("bytes", "allocations")
_BALANCES = (
    "live_bytes_at_peak",
    "live_bytes_at_end",
    "live_allocations_at_end",
    "untouched_bytes_at_peak",
    "untouched_bytes_at_end",
)


def with_sites(selection: Selection) -> Scan:
    """A block belongs to the innermost line of the user's code that it was allocated under."""
    return selection.events().looking_up("stack", site=selection.recorded.remembered(site_lines))


def first_of_name(profile: ProfileData) -> Array:
    """For each type, the first that has its name."""
    _, first, name = np.unique(profile.types.name, return_index=True, return_inverse=True)
    result: Array = first[name]
    return result


def _by_site_and_type(selection: Selection) -> Cells:
    sums = {name: total(name) for name in _AMOUNTS}
    if not selection.query.filters.has_window:
        sums |= {name: total(name) for name in _BALANCES} | {"gained": GAINED}
    return selection.remembered(
        "by_site_and_type",
        lambda: selection.recorded.store.group(
            with_sites(selection), ["group", "site", "type"], **sums
        ),
    )


def _summed(found: Cells, *keys: Array) -> tuple[Array, Cells]:
    """A row for each key in each group: a row of `found` for it, and its cells."""
    first, row = distinct(found["group"], *keys)
    cells = {"group": found["group"][first]}
    for name in (name for name in (*_AMOUNTS, *_BALANCES, "gained") if name in found):
        cells[name] = sum_by(row, found[name], len(first))
        if name in _AMOUNTS:
            cells[f"{name}_pct"] = percent(cells[name], cells[name].sum())
    return first, cells


def type_sums(selection: Selection) -> Cells:
    found, names = _by_site_and_type(selection), selection.profile.types.name
    first, cells = _summed(found, np.unique(names, return_inverse=True)[1][found["type"]])
    name = first_of_name(selection.profile)[found["type"][first]]
    return cells | {"name": name, "type_name": names[name]}


def line_sums(selection: Selection) -> Cells:
    """By what they hold at the peak, largest first. Only for the whole run."""
    found, profile = _by_site_and_type(selection), selection.profile
    site = found["site"]
    first, cells = _summed(found, profile.frames.function[site], profile.frames.line[site])
    cells |= {"site": site[first]} | line_cells(profile, site[first])
    cells["steady_growth"] = steady_growth(selection, cells)
    cells["source_text"] = SourceText(profile).of_frames(site[first])
    held = cells["live_bytes_at_peak"] - cells["untouched_bytes_at_peak"]
    return take(cells, np.argsort(-held, kind="stable"))
