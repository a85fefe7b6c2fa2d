"""What a method adds to the views that all methods share."""

import pkgutil
from functools import cache

from cutaway.model.methods import Method
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class Analysis:
    """Each method has a subclass, which overrides what it has something to say about."""

    def findings(self, selection: Selection) -> list[Finding]:
        """What the summary says in words."""
        return []

    def caveats(self, selection: Selection) -> list[str]:
        """Warnings that go with every view."""
        return []


@cache
def analysis_of(method: Method) -> Analysis:
    analysis: Analysis = pkgutil.resolve_name(method.analysis)()
    return analysis
