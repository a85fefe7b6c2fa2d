"""What the cpu method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.event_findings import event_findings
from cutaway.methods.waiting_findings import mostly_waiting
from cutaway.model.methods import TIME
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class CpuAnalysis(Analysis):
    is_total_in_headline = True

    def findings(self, selection: Selection) -> list[Finding]:
        waiting = mostly_waiting(selection) if TIME in selection.measures else []
        return waiting + event_findings(selection)
