"""What the contention method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.contention.findings import findings
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class ContentionAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)
