"""What a stretch of time kept: the blocks that were allocated in it, and were live at its end."""

from collections.abc import Iterator

import numpy as np

from cutaway.methods.memory.curves import share_before
from cutaway.methods.memory.sums import line_amounts, rows_of, whole_run_by_site
from cutaway.model.columnar import Array, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Marker, ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.text import counted
from cutaway.model.units import format_bytes
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.finding import Finding, Severity

_LIVE_OF = {"bytes": "live_bytes_at_end", "allocations": "live_allocations_at_end"}
_MOST_LINES = 3
_NOTICEABLE_SHARE, _NOTICEABLE_BYTES = 0.05, 100_000


def has_cohorts(profile: ProfileData) -> bool:
    unknown = Scan("allocations").where("allocations > 0 AND cohort IS NULL")
    return not len(profile.store.rows(unknown, ["allocations"], limit=1)["allocations"])


def kept_by_line(selection: Selection) -> Cells:
    """The blocks of one line and cohort count as alike, where an edge of the stretch cuts it."""
    profile, (start, end) = selection.recorded, selection.query.filters.window
    if not profile.remembered(has_cohorts):
        raise CutawayError(
            "this recording does not say when freed blocks were allocated; record again, or drop "
            "--from and --to"
        )
    scan = (
        whole_run_by_site(selection)
        .where(f"timestamp < {end}")
        .looking_up("thread", process=profile.threads.process)
        .adding(by_start=share_before(start), by_end=share_before(end))
    )
    sums = {}
    for amount, live in _LIVE_OF.items():
        sums[live] = total(f"{live} * by_end", is_real=True)
        sums[f"{amount}_by_end"] = total(f"{amount} * by_end", is_real=True)
        sums[f"{amount}_within"] = total(f"{amount} * (by_end - by_start)", is_real=True)
    cohorts = profile.store.group(
        scan,
        ["group", "site", "process", "cohort"],
        "allocations_within > 0 AND live_allocations_at_end > 0",
        **sums,
    )
    cells = line_amounts(selection)
    row = rows_of(cells, cohorts, "site")
    for amount, live in _LIVE_OF.items():
        surviving = (cohorts[live] / np.maximum(cohorts[f"{amount}_by_end"], 1e-9)).clip(0, 1)
        kept = sum_by(row, cohorts[f"{amount}_within"] * surviving, len(cells["site"]))
        # The amounts were rounded row by row.
        cells[live] = np.minimum(np.rint(kept).astype(np.int64), cells[amount]).clip(0)
    cells["freed_allocations"] = cells["allocations"] - cells["live_allocations_at_end"]
    return cells


def kept_findings(selection: Selection) -> Iterator[Finding]:
    if not selection.recorded.remembered(has_cohorts):
        return
    lines = kept_by_line(selection)
    lines = take(lines, lines["function_name"] != Marker.ARENAS)
    kept, blocks = lines["live_bytes_at_end"], lines["live_allocations_at_end"]

    def in_words(rows: slice | int) -> tuple[str, dict[str, int]]:
        figures = {name: lines[name][rows].sum() for name in _LIVE_OF.values()}
        amount = format_bytes(kept[rows].sum())
        return f"{amount} in {counted(blocks[rows].sum(), 'block')}", figures

    amount, figures = in_words(slice(None))
    text = f"Allocated in this stretch and still live at its end: {amount}."
    yield Finding("kept", Severity.NOTE, text, figures, "lifetime")
    for row in top_rows(kept, max(kept.sum() * _NOTICEABLE_SHARE, _NOTICEABLE_BYTES)):
        amount, figures = in_words(row)
        text = f"Keeps: {place_of(lines, row)} kept {amount} from this stretch."
        yield Finding("keeps", Severity.COST, text, figures, "lifetime")


def top_rows(amounts: Array, least: float) -> list[int]:
    return [row for row in np.argsort(-amounts)[:_MOST_LINES].tolist() if amounts[row] > least]


def place_of(lines: Cells, row: int) -> str:
    text = lines["source_text"][row]
    name = lines["location"][row] or lines["function_name"][row]
    return f"{name} `{text[:60]}`" if text else name
