"""What the memory method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.memory.findings import findings
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class MemoryAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        return findings(selection)

    def caveats(self, selection: Selection) -> list[str]:
        if size := selection.recorded.run.sample_bytes:
            return [f"These are estimates, from one sample in every {size:,} bytes allocated."]
        return []
