"""What the summary says of resident memory: what it consisted of, and which lines brought it in."""

from collections.abc import Iterator

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.profile import Residences
from cutaway.model.units import format_bytes, format_time
from cutaway.query.matching import Matching
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity

_SMALLEST_PART = 0.02
_DOUBTFUL_SHARE, _DOUBTFUL_BYTES = 0.05, 1_000_000
"""Readings from outside take off only an estimate of the agent's own memory."""
_NOTICEABLE_SHARE, _NOTICEABLE_BYTES = 0.25, 10_000_000


def _chosen(selection: Selection) -> Residences:
    rows = selection.profile.residences
    return rows.take(Matching(selection.profile, selection.query).processes()[rows.process])


def confirmed_peak(selection: Selection, seen: int) -> int | None:
    """The peak that a lone process measured itself, unless clearly more was `seen` from outside."""
    rows = _chosen(selection)
    peak = int(rows.resident_bytes.max(initial=0))
    is_confirmed = seen - peak <= peak * _DOUBTFUL_SHARE + _DOUBTFUL_BYTES
    return peak if is_confirmed and len(np.unique(rows.process)) == 1 else None


def residence_findings(selection: Selection, seen: int) -> Iterator[Finding]:
    """Of the chosen process that had most."""
    profile, rows = selection.profile, _chosen(selection)
    if not len(rows) or not rows.resident_bytes.any():
        return
    is_one = len(np.unique(rows.process)) == 1

    def where(row: int) -> str:
        process, processes = rows.process[row], profile.processes
        return "" if is_one else f" of {processes.name[process]} ({processes.pid[process]})"

    peak = int(np.lexsort((rows.is_at_end, rows.resident_bytes))[-1])
    whose = "" if is_one else f"{where(peak)}, the largest process,"
    others = "globals, padding"
    if profile.processes.parent[rows.process[peak]] != NONE:
        others += ", any inherited blocks"
    elif profile.run.exit_status is None:
        others += ", blocks older than the recording"
    verb = "was" if is_one and confirmed_peak(selection, seen) is None else "peaked at"
    yield _account(rows, peak, f"Resident memory{whose} {verb}", others)
    end = int(np.argmax(rows.freed_bytes * rows.is_at_end))
    freed, resident = rows.freed_bytes[end] * rows.is_at_end[end], rows.resident_bytes[end]
    if freed > max(resident * _NOTICEABLE_SHARE, _NOTICEABLE_BYTES):
        yield Finding(
            "freed_resident",
            Severity.COST,
            f"Freed but still resident: {format_bytes(freed)} of the {format_bytes(resident)} in "
            f"RAM at the end{where(end)}. The allocator can reuse it, but has not given it back, "
            "as when a few live blocks lie scattered among freed ones.",
            {"freed_resident_bytes": freed, "resident_bytes": resident},
            "footprint",
        )


def _account(rows: Residences, row: int, opening: str, others: str) -> Finding:
    resident, freed = rows.resident_bytes[row], rows.freed_bytes[row]
    figures = {
        "live_bytes": rows.live_bytes[row],
        "other_allocators_bytes": rows.arena_bytes[row],
        "freed_resident_bytes": max(freed, 0),
    }
    figures["other_bytes"] = resident - sum(figures.values())
    phrases = {
        "live_bytes": "in live blocks",
        "other_allocators_bytes": "with other allocators",
        "freed_resident_bytes": "freed but still resident",
        "other_bytes": f"{'freed or ' if freed == NONE else ''}elsewhere ({others})",
    }
    parts = [
        f"{format_bytes(amount)} {phrases[name]}"
        for name, amount in figures.items()
        if amount >= resident * _SMALLEST_PART
    ]
    when = "at the end" if rows.is_at_end[row] else f"after {format_time(rows.timestamp[row])}"
    text = f"{opening} {format_bytes(resident)}, {when}: {', '.join(parts)}."
    return Finding(
        "resident", Severity.NOTE, text, {"resident_bytes": resident} | figures, "footprint"
    )
