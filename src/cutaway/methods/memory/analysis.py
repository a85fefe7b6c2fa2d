"""What the memory method adds to the shared views."""

from dataclasses import replace

from cutaway.methods.analysis import Analysis
from cutaway.methods.memory.findings import findings
from cutaway.methods.memory.slices.findings import sliced_findings
from cutaway.methods.memory.sums import type_sums
from cutaway.methods.memory.tracks import memory_track
from cutaway.model.units import format_bytes
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take
from cutaway.tables.finding import Finding, Step
from cutaway.tables.result import Row
from cutaway.tables.section import SectionKind
from cutaway.tables.tracks import Timeline


def _type_rows(selection: Selection) -> Cells:
    """A type calls nothing, so its inclusive and exclusive amounts are the same."""
    cells = type_sums(selection)
    cells = take(cells, cells["allocations"] > 0)
    return {"name": cells["type_name"]} | {
        f"{scope}_{column}": cells[column]
        for scope in ("inclusive", "exclusive")
        for column in ("bytes", "bytes_pct", "allocations", "allocations_pct")
    }


class MemoryAnalysis(Analysis):
    own_sections = (SectionKind("types", "Types and allocators", _type_rows),)

    def findings(self, selection: Selection) -> list[Finding]:
        return (sliced_findings if selection.recorded.run.slice_time else findings)(selection)

    def caveats(self, selection: Selection) -> list[str]:
        run, caveats = selection.recorded.run, []
        if size := run.sample_bytes:
            caveats.append(
                f"These are estimates, from one sample in every {size:,} bytes allocated."
            )
        if run.thinned_bytes:
            caveats[-1] += (
                f" Busy slices keep one light stack in up to {format_bytes(run.thinned_bytes)}."
            )
        if run.slice_time:
            caveats.append(
                "A store knows the live bytes at the end of each slice, touched or not, and no "
                "peaks, lifetimes or retainers."
            )
        return caveats

    def next_step(self, top: Row | None) -> Step | None:
        return Step("lifetime")

    def grain(self, selection: Selection) -> float:
        run = selection.recorded.run
        return max(run.sample_bytes or 0, run.thinned_bytes or 0)

    def timeline_filters(self, filters: Filters) -> Filters:
        return replace(filters, resource=(), cpu=(), event=(), waits="locks")

    def add_tracks(self, timeline: Timeline) -> None:
        timeline.tracks.insert(0, memory_track(timeline))
