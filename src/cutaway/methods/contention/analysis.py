"""What the contention method adds to the shared views."""

from dataclasses import replace

from cutaway.methods.analysis import Analysis
from cutaway.methods.contention.findings import findings
from cutaway.methods.contention.tracks import add_waits
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Step
from cutaway.tables.result import Row
from cutaway.tables.tracks import Timeline

_STEP_OF_WAITING = 5e6
"""The scheduler moves waits by about this much."""


class ContentionAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def next_step(self, top: Row | None) -> Step | None:
        return Step("holders") if top else None

    def grain(self, selection: Selection) -> float:
        return _STEP_OF_WAITING

    def timeline_filters(self, filters: Filters) -> Filters:
        return replace(filters, type=(), cpu=(), event=())

    def thread_layers(self, selection: Selection) -> list[str]:
        return []  # add_tracks draws the waits.

    def add_tracks(self, timeline: Timeline) -> None:
        add_waits(timeline)
