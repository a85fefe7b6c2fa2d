"""What the contention method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.contention.findings import findings
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Step
from cutaway.tables.result import Row


class ContentionAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def next_step(self, top: Row | None) -> Step | None:
        return Step("holders") if top else None
