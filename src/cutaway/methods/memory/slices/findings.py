"""What the summary says of memory in a store: the lines that grow, and what is live at the end."""

from collections.abc import Iterator

import numpy as np

from cutaway.methods.memory.curves import bars
from cutaway.methods.memory.findings import CHART_WIDTH, least_to_notice, unseen_growth
from cutaway.methods.memory.kept import place_of, top_rows
from cutaway.methods.memory.slices.levels import is_of_whole_processes, sliced_footprint_cells
from cutaway.methods.memory.slices.rises import steady_rises
from cutaway.methods.memory.sums import line_amounts, type_sums
from cutaway.model.columnar import Array
from cutaway.model.profile import ARENA_PREFIX, Marker
from cutaway.model.units import format_bytes, format_time
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.finding import Finding, Severity

_LIVE = "live_bytes_at_end"
_MINUTE = 60e9


def sliced_findings(selection: Selection) -> list[Finding]:
    everything = line_amounts(selection)
    everything |= steady_rises(selection, everything)
    if not everything["bytes"].any() and not everything[_LIVE].any():
        return list(_charts(selection))
    lines = take(everything, everything["function_name"] != Marker.ARENAS)
    growth = lines["steady_growth"]
    live, growing = lines[_LIVE], top_rows(growth, least_to_notice(growth.sum()))
    least = least_to_notice(live.sum())
    text = f"Live at the end, in the processes that still ran: {format_bytes(live.sum())}."
    return [
        *(_grows(lines, row) for row in growing),
        Finding("live", Severity.NOTE, text, {_LIVE: live.sum()}, "lifetime"),
        *_charts(selection),
        *unseen_growth(selection.recorded.run, lines),
        *_arenas(selection, least),
        *(_holds(lines, row) for row in top_rows(live, least) if row not in growing),
    ]


def _grows(lines: Cells, row: int) -> Finding:
    growth, live, count = (lines[name][row] for name in ("steady_growth", _LIVE, "processes"))
    rate = growth / max(lines["time"][row], 1) * _MINUTE
    pace = f"{format_bytes(round(rate))} a minute"
    pace = f" in {count:,} processes, about {pace} in each" if count > 1 else f", about {pace}"
    outcome = f"It had {format_bytes(live)}" if live else "None of it was live"
    return Finding(
        "growth",
        Severity.PROBLEM,
        f"Grows: {place_of(lines, row)} added {format_bytes(growth)} little by little{pace}. "
        f"{outcome} at the end.",
        {"steady_growth": growth, _LIVE: live, "processes": count, "bytes_per_minute": round(rate)},
        "lifetime",
    )


def _holds(lines: Cells, row: int) -> Finding:
    live = lines[_LIVE][row]
    text = f"Holds: {place_of(lines, row)} had {format_bytes(live)} at the end."
    return Finding("holds", Severity.COST, text, {_LIVE: live}, "lifetime")


def _charts(selection: Selection) -> Iterator[Finding]:
    if not is_of_whole_processes(selection.query.filters):
        return
    cells = sliced_footprint_cells(selection, CHART_WIDTH)
    for name in ("live", "resident"):
        amounts = cells[f"{name}_bytes"]
        if (highest := amounts.max()) > 0:
            yield Finding(
                f"{name}_chart",
                Severity.NOTE,
                f"{name.title():8} {_with_gaps(amounts)} seen up to {format_bytes(highest)}, "
                f"by {format_time(cells['end_time'][amounts.argmax()])}.",
                {f"{name}_bytes": highest},
                "footprint",
                is_chart=True,
            )


def _with_gaps(amounts: Array) -> str:
    return "".join(np.where(amounts < 0, "·", list(bars(amounts))))


def _arenas(selection: Selection, least: float) -> Iterator[Finding]:
    cells = type_sums(selection)
    is_arena = np.array([name.startswith(ARENA_PREFIX) for name in cells["type_name"]], bool)
    for row in top_rows(cells[_LIVE] * is_arena, least):
        yield Finding(
            "arena",
            Severity.NOTE,
            f"Own allocator: {cells['type_name'][row].removeprefix(ARENA_PREFIX)} had mapped "
            f"{format_bytes(cells[_LIVE][row])}, of which much may never have been touched. Live "
            "bytes leave that out, as its blocks are unseen.",
            {"mapped_bytes": cells[_LIVE][row]},
            "types",
        )
