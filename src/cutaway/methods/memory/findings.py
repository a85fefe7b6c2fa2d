"""What the summary says of memory: the peak, the lines that grow, and what was never touched."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cutaway.methods.memory.curves import bars
from cutaway.methods.memory.kept import kept_findings, place_of, top_rows
from cutaway.methods.memory.resident_findings import confirmed_peak, residence_findings
from cutaway.methods.memory.retainers.findings import keepers
from cutaway.methods.memory.sums import GROWTH, line_sums, type_sums, unexplained_growth
from cutaway.methods.memory.views import footprint_cells
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ARENA_PREFIX, Marker, Role
from cutaway.model.run import Run
from cutaway.model.text import counted
from cutaway.model.units import format_bytes, format_time
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.finding import Finding, Severity

CHART_WIDTH = 30
_NOTICEABLE_SHARE, _NOTICEABLE_BYTES = 0.05, 500_000
_NOTICEABLE_GROWTH = 4_000_000
_START_UP_BYTES = 4_000_000
"""An interpreter may hold this much before the program's first line."""


def findings(selection: Selection) -> list[Finding]:
    filters = selection.query.filters
    is_of_whole_processes = replace(filters, process=(), start=None, end=None) == Filters()
    if not selection.totals[0]:
        return []
    footprint = footprint_cells(selection, CHART_WIDTH) if is_of_whole_processes else {}
    if filters.has_window:
        return [*kept_findings(selection), *_charts(selection, footprint, ["resident"], 0)]
    everything = line_sums(selection)
    lines = take(everything, everything["function_name"] != Marker.ARENAS)
    held = _touched(lines, "peak").sum()
    # A chart that is mostly reserves would contradict the sentence above it.
    is_mostly_touched = held > everything["live_bytes_at_peak"].sum() * 0.75
    charts = ["live", "resident"] if is_mostly_touched else ["resident"]
    least = least_to_notice(_touched(everything, "peak").sum())
    left_out = everything["live_bytes_at_peak"].sum() - _stated(lines, "peak")
    return [
        _peak_and_end(selection, lines, is_of_whole_processes),
        *(residence_findings(selection, footprint["resident_bytes"].max()) if footprint else []),
        *_charts(selection, footprint, charts, left_out),
        *unseen_growth(selection.recorded.run, lines),
        *_arenas(selection, least),
        *_notable_lines(lines, least),
        *keepers(selection),
    ]


def least_to_notice(live_bytes: int) -> float:
    return max(live_bytes * _NOTICEABLE_SHARE, _NOTICEABLE_BYTES)


def _touched(cells: Cells, moment: str) -> Array:
    result: Array = cells[f"live_bytes_at_{moment}"] - cells[f"untouched_bytes_at_{moment}"]
    return result


def _stated(lines: Cells, moment: str) -> int:
    """The live bytes that the summary gives: without the untouched ones, if those are many."""
    total, untouched = (lines[f"{kind}_bytes_at_{moment}"].sum() for kind in ("live", "untouched"))
    return int(total if untouched <= total * _NOTICEABLE_SHARE else total - untouched)


def _has_several_processes(selection: Selection) -> bool:
    evidence = selection.own[:, len(selection.measures) :].sum(axis=0, keepdims=True)
    return bool(selection.owners.columns(evidence)["unique_process_id"][0] == NONE)


def _peak_and_end(selection: Selection, lines: Cells, is_of_whole_processes: bool) -> Finding:
    def live(moment: str) -> str:
        stated = _stated(lines, moment)
        untouched = lines[f"live_bytes_at_{moment}"].sum() - stated
        aside = f" (and {format_bytes(untouched)} never touched)" if untouched else ""
        return format_bytes(stated) + aside

    whole_peak = "the peak" if is_of_whole_processes else "the whole process's peak"
    peak = "each process's own peak" if _has_several_processes(selection) else whole_peak
    text = f"Live at {peak}: {live('peak')}. Live at the end: {live('end')}."
    figures = {
        name: lines[name].sum()
        for kind in ("live", "untouched")
        for name in (f"{kind}_bytes_at_peak", f"{kind}_bytes_at_end")
    }
    return Finding("live", Severity.NOTE, text, figures, "lifetime")


def _live_extent(selection: Selection, highest: int, left_out: int) -> str:
    """The chart has all that is mapped, and the sentence above it leaves some of that out."""
    if _has_several_processes(selection):
        aside = ", with arenas and untouched bytes" if left_out else ""
        return f"up to {format_bytes(highest)} at once{aside}"
    aside = f" (and {format_bytes(left_out)} in arenas or never touched)" if left_out else ""
    return f"up to {format_bytes(highest - left_out)}{aside}"


def _resident_extent(selection: Selection, highest: int, when: str) -> str:
    if not selection.query.filters.has_window and (peak := confirmed_peak(selection, highest)):
        return f"up to {format_bytes(peak)}"
    # Resident memory is read now and then, which can miss a brief peak.
    together = " in all" if _has_several_processes(selection) else ""
    return f"seen up to {format_bytes(highest)}{together}, {when}"


def _charts(
    selection: Selection, cells: Cells, names: list[str], left_out: int
) -> Iterator[Finding]:
    for name in names if cells else []:
        amounts = cells[f"{name}_bytes"]
        if (highest := amounts.max()) > 0:
            when = f"by {format_time(cells['end_time'][amounts.argmax()])}"
            if name == "live":
                extent = f"{_live_extent(selection, highest, left_out)}, {when}"
            else:
                extent = _resident_extent(selection, highest, when)
            yield Finding(
                f"{name}_chart",
                Severity.NOTE,
                f"{name.title():8} {bars(amounts)} {extent}.",
                {f"{name}_bytes": highest},
                "footprint",
                is_chart=True,
            )


def _arenas(selection: Selection, least: float) -> Iterator[Finding]:
    cells = type_sums(selection)
    touched = np.maximum(_touched(cells, "peak"), _touched(cells, "end"))
    is_arena = np.array([name.startswith(ARENA_PREFIX) for name in cells["type_name"]], bool)
    for row in top_rows(touched * is_arena, least):
        mapped = max(cells["live_bytes_at_peak"][row], cells["live_bytes_at_end"][row])
        part = (
            f", of which {format_bytes(touched[row])} was touched" if touched[row] < mapped else ""
        )
        yield Finding(
            "arena",
            Severity.COST,
            f"Own allocator: {cells['type_name'][row].removeprefix(ARENA_PREFIX)} mapped "
            f"{format_bytes(mapped)}{part}. Live bytes leave that out, as its blocks are unseen.",
            {"mapped_bytes": mapped, "touched_bytes": touched[row]},
            "types",
        )


def unseen_growth(run: Run, lines: Cells) -> Iterator[Finding]:
    """Lines that touched far more than they allocated: in an arena, or in another line's block."""
    if GROWTH not in lines:
        return
    growth = lines[GROWTH]
    least = max(growth.sum() * _NOTICEABLE_SHARE, _NOTICEABLE_GROWTH)
    for row in top_rows(growth * (unexplained_growth(run, lines) > growth / 2), least):
        yield Finding(
            "resident_growth",
            Severity.COST,
            f"Touches: {place_of(lines, row)}, or code just before it, brought "
            f"{format_bytes(growth[row])} into RAM.",
            {GROWTH: growth[row]},
            "lifetime",
        )


def _notable_lines(lines: Cells, least: float) -> Iterator[Finding]:
    at_peak, at_end = _touched(lines, "peak"), _touched(lines, "end")
    growth = np.minimum(lines["steady_growth"], _room_to_grow(lines))
    growing = top_rows(growth, _NOTICEABLE_BYTES)
    for row in growing:
        blocks = counted(lines["live_allocations_at_end"][row], "block")
        if (size := lines["live_bytes_at_end"][row]) > at_end[row] * (1 + _NOTICEABLE_SHARE):
            blocks += f" ({format_bytes(size)} with the bytes never touched)"
        outcome = (
            f"kept {format_bytes(at_end[row])} in {blocks}"
            if at_end[row] > growth[row] / 2
            else "held it until the work ended"
        )
        yield Finding(
            "growth",
            Severity.PROBLEM,
            f"Grows: {place_of(lines, row)} added {format_bytes(growth[row])} little by little, "
            f"and {outcome}.",
            {"steady_growth": growth[row], "live_bytes_at_end": at_end[row]},
            "lifetime",
        )
    held = np.maximum(at_peak, at_end)
    is_start_up = (lines["function_role"] != Role.USER) & (held < _START_UP_BYTES)
    for row in top_rows(held * ~is_start_up, least):
        if row not in growing:
            amounts = [
                f"{format_bytes(amount)} at the {moment}"
                for moment, amount in (("peak", at_peak[row]), ("end", at_end[row]))
                if amount > least
            ]
            text = f"Holds: {place_of(lines, row)} had {', and '.join(amounts)}."
            figures = {"live_bytes_at_peak": at_peak[row], "live_bytes_at_end": at_end[row]}
            yield Finding("holds", Severity.COST, text, figures, "lifetime")
    untouched = np.maximum(lines["untouched_bytes_at_peak"], lines["untouched_bytes_at_end"])
    for row in top_rows(untouched, least):
        yield Finding(
            "reserves",
            Severity.NOTE,
            f"Reserves: {place_of(lines, row)} took {format_bytes(untouched[row])} that was never "
            "touched.",
            {"untouched_bytes": untouched[row]},
            "lifetime",
        )


def _room_to_grow(lines: Cells) -> Array:
    """Growth that was never touched is a reserve."""
    untouched = np.maximum(lines["untouched_bytes_at_peak"], lines["untouched_bytes_at_end"])
    touched = np.maximum(_touched(lines, "peak"), _touched(lines, "end"))
    return np.where(untouched > 0, touched, lines["steady_growth"])
