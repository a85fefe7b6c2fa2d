"""What a method adds to the views that all methods share."""

import pkgutil
from functools import cache

from cutaway.model.methods import Method
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Step
from cutaway.tables.result import Row
from cutaway.tables.section import SectionKind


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
        """Warnings that go with every view."""
        return []

    def next_step(self, top: Row | None) -> Step | None:
        """Where to look next if no finding says so, given the summary's first row."""
        if not top:
            return Step("processes")
        if top.get("source_text"):
            return Step("source", {"function": top["location"]})
        return Step("call-tree")


@cache
def analysis_of(method: Method) -> Analysis:
    analysis: Analysis = pkgutil.resolve_name(method.analysis)()
    return analysis
