"""What the wall method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.wall.caveats import wall_caveats
from cutaway.methods.wall.findings import findings
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class WallAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def caveats(self, selection: Selection) -> list[str]:
        return wall_caveats(selection)
