"""What the summary says of memory: the peak, the lines that grow, and what was never touched."""

from collections.abc import Iterator

import numpy as np

from cutaway.model.table import Array
from cutaway.model.text import counted
from cutaway.model.units import format_bytes, format_time
from cutaway.views.cells import Cells
from cutaway.views.finding import Finding, Severity
from cutaway.views.memory import footprint_cells, lifetime
from cutaway.views.selection import Selection

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 30
_MOST_LINES = 3
_NOTICEABLE_SHARE, _NOTICEABLE_BYTES = 0.05, 500_000


def findings(selection: Selection) -> list[Finding]:
    if selection.query.filters.has_window or not selection.totals[0]:
        return []
    lines = lifetime(selection).cells
    return [_peak_and_end(selection, lines), *_charts(selection), *_notable_lines(lines)]


def _peak_and_end(selection: Selection, lines: Cells) -> Finding:
    def live(moment: str) -> str:
        total, untouched = (
            lines[f"{kind}_bytes_at_{moment}"].sum() for kind in ("live", "untouched")
        )
        if untouched <= total * _NOTICEABLE_SHARE:
            return format_bytes(total)
        return f"{format_bytes(total - untouched)} (and {format_bytes(untouched)} never touched)"

    is_several = len(np.unique(selection.profile.footprints.process)) > 1
    peak = "each process's own peak" if is_several else "the peak"
    text = f"Live at {peak}: {live('peak')}. Live at the end: {live('end')}."
    figures = {name: lines[name].sum() for name in ("live_bytes_at_peak", "live_bytes_at_end")}
    return Finding("live", Severity.NOTE, text, figures, "lifetime")


def _charts(selection: Selection) -> Iterator[Finding]:
    cells = footprint_cells(selection, _CHART_WIDTH)
    highest = {name: cells[f"{name}_bytes"].max() for name in ("live", "resident")}
    for name, title in (("live", "Live    "), ("resident", "Resident")):
        if highest[name] > 0:
            levels = np.maximum(cells[f"{name}_bytes"], 0) * len(_BARS) // (highest[name] + 1)
            when = format_time(cells["end_time"][cells[f"{name}_bytes"].argmax()])
            yield Finding(
                f"{name}_chart",
                Severity.NOTE,
                f"{title} {''.join(_BARS[level] for level in levels)} up to "
                f"{format_bytes(highest[name])}, by {when}.",
                {f"{name}_bytes": highest[name]},
                is_chart=True,
            )
    if 0 < 2 * highest["resident"] + 50e6 < highest["live"]:
        text = "Most of what was live was never resident: it was reserved, and not used."
        yield Finding("never_resident", Severity.NOTE, text)


def _notable_lines(lines: Cells) -> Iterator[Finding]:
    untouched = np.maximum(lines["untouched_bytes_at_peak"], lines["untouched_bytes_at_end"])
    at_peak = lines["live_bytes_at_peak"] - lines["untouched_bytes_at_peak"]
    at_end = lines["live_bytes_at_end"] - lines["untouched_bytes_at_end"]
    least = max(at_peak.sum() * _NOTICEABLE_SHARE, _NOTICEABLE_BYTES)

    def top(amounts: Array, floor: float = least) -> list[int]:
        return [row for row in np.argsort(-amounts)[:_MOST_LINES].tolist() if amounts[row] > floor]

    def place(row: int) -> str:
        text = lines["source_text"][row]
        return f"{lines['location'][row] or lines['function_name'][row]}" + (
            f" `{text[:60]}`" if text else ""
        )

    growth = np.minimum(lines["late_growth"], at_end)
    growing = top(np.where(lines["live_allocations_at_end"] > 1, growth, 0), _NOTICEABLE_BYTES)
    for row in growing:
        yield Finding(
            "growth",
            Severity.PROBLEM,
            f"Grows: {place(row)} added {format_bytes(growth[row])} in the second half, and kept "
            f"{format_bytes(at_end[row])} in "
            f"{counted(lines['live_allocations_at_end'][row], 'block')}.",
            {"late_growth": growth[row], "live_bytes_at_end": at_end[row]},
            "lifetime",
        )
    for row in top(at_peak):
        if row not in growing:
            kept = f", and {format_bytes(at_end[row])} at the end" if at_end[row] > least else ""
            text = f"Holds: {place(row)} had {format_bytes(at_peak[row])} at the peak{kept}."
            figures = {"live_bytes_at_peak": at_peak[row], "live_bytes_at_end": at_end[row]}
            yield Finding("holds", Severity.COST, text, figures, "lifetime")
    for row in top(untouched):
        text = f"Reserves: {place(row)} took {format_bytes(untouched[row])} that was never touched."
        yield Finding(
            "reserves", Severity.NOTE, text, {"untouched_bytes": untouched[row]}, "lifetime"
        )
