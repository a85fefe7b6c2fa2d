"""What a method adds to the views that all methods share."""

import pkgutil
from functools import cache

from cutaway.methods.coverage import Coverage, followed_coverage
from cutaway.model.methods import SAMPLES, TIME, Method
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Step
from cutaway.tables.result import Row
from cutaway.tables.section import SectionKind
from cutaway.tables.tracks import Timeline

_STEP_OF_TIME = 1e6
"""Measured times have no sampling error, but interrupts and the scheduler move them in steps."""


class Analysis:
    """Each method has a subclass, which overrides what it has something to say about."""

    own_sections: tuple[SectionKind, ...] = ()
    """Tables of the summary that no other method has."""
    is_total_in_headline = False
    """Then its summary needs no title."""

    def findings(self, selection: Selection) -> list[Finding]:
        """What the summary says in words."""
        return []

    def caveats(self, selection: Selection) -> list[str]:
        """Warnings that go with the view."""
        return []

    def next_step(self, top: Row | None) -> Step | None:
        """Where to look next if no finding says so, given the summary's first row."""
        if not top:
            return Step("processes")
        if top.get("source_text"):
            return Step("source", {"function": top["location"]})
        return Step("call-tree")

    def coverage(self, profile: ProfileData) -> Coverage:
        """Its part of the self-check, which is of the whole run."""
        return followed_coverage(profile)

    def grain(self, selection: Selection) -> float:
        """How much of the ranking measure arrives by one chance event, for the noise in `diff`."""
        return 0 if selection.measures[0].unit == Unit.COUNT else _STEP_OF_TIME

    def timeline_filters(self, filters: Filters) -> Filters:
        """Those that apply to its tracks, which stand beside those of any other method."""
        return filters

    def thread_layers(self, selection: Selection) -> list[str]:
        """The measures that each thread's track shows, if this is the chosen method."""
        return [each.name for each in selection.measures if each.is_state] or [
            selection.measures[0].name
        ]

    def add_tracks(self, timeline: Timeline) -> None:
        """What the timeline shows of it, whichever method is chosen."""


class SampledAnalysis(Analysis):
    """For the methods that look at threads now and then."""

    def grain(self, selection: Selection) -> float:
        measure, totals = selection.measures[0], selection.totals_by_name
        if measure is TIME and (run := selection.recorded.run).period:
            return run.resolution  # Any row may have run late, at the lowest rate.
        samples = measure.name.replace("_events", "_samples") if measure.event else SAMPLES.name
        if totals.get(samples):
            return totals[measure.name] / totals[samples]
        return super().grain(selection)


@cache
def analysis_of(method: Method) -> Analysis:
    analysis: Analysis = pkgutil.resolve_name(method.analysis)()
    return analysis
