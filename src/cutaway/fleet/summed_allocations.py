"""Memory in a store: a slice's sums, and which slices say what is live at a stretch's end."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.fleet.survey import FoundRows
from cutaway.methods.memory.slices.thinning import thinned
from cutaway.model.columnar import NONE, Array, order_of
from cutaway.model.profile import Allocations
from cutaway.model.scan import Scan, total
from cutaway.model.time_slice import TimeSlice

AT_END = {"live_bytes_at_end": "live_bytes", "live_allocations_at_end": "live_count"}
"""A file has these for each slice, under another name. A profile has them for the last only."""

_KEYS = ("context", "thread", "stack", "type")
_AMOUNTS = ("allocations", "bytes", *AT_END, "early_rise", "late_rise", "resident_growth")
_SLICES_OF_DELAY = 2


def sum_allocations(piece: TimeSlice) -> dict[str, Any]:
    profile, sums = piece.profile, {name: total(name) for name in (*_AMOUNTS, "resident_bytes")}
    found = profile.store.group(Scan("allocations"), _KEYS, **sums)
    rows = Allocations.of(**found).take(order_of(*(found[key] for key in _KEYS)))
    rows, step = thinned(profile, rows, seed=piece.began_at)
    rows.timestamp[:], rows.end_time[:] = piece.begin, piece.end
    return {
        "allocations": replace(rows, live_bytes=rows.live_bytes_at_end),
        "run": replace(
            profile.run, thinned_bytes=max(step, profile.run.thinned_bytes or 0) or None
        ),
    }


def last_slice_ends(slices: FoundRows, recorders: Array) -> Array:
    """For each of `recorders`, the end of its last slice; or NONE if its program no longer ran at
    the end of all the slices.

    Hosts deliver at different times, so one that is a little behind still counts. One does not
    if its command has since been started again on its host."""
    names, first, recorder = np.unique(slices.recorder, return_index=True, return_inverse=True)
    begin, end = np.full(len(names), slices.timestamp.max()), np.zeros(len(names), np.int64)
    length = np.zeros(len(names), np.int64)
    np.minimum.at(begin, recorder, slices.timestamp)
    np.maximum.at(end, recorder, slices.end_time)
    np.maximum.at(length, recorder, slices.end_time - slices.timestamp)
    programs = [
        (slices.host[row], *json.loads(slices.details[row]).get("command", ())) for row in first
    ]
    latest_begin: dict[tuple[str, ...], int] = {}
    for program, moment in zip(programs, begin.tolist(), strict=True):
        latest_begin[program] = max(latest_begin.get(program, 0), moment)
    is_replaced = np.array([latest_begin[program] for program in programs]) >= end
    still_runs = (end + _SLICES_OF_DELAY * length >= end.max()) & ~is_replaced
    result: Array = np.where(still_runs, end, NONE)[np.searchsorted(names, recorders)]
    return result
