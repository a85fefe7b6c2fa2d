"""What the cpu method adds to the shared views."""

from cutaway.methods.analysis import SampledAnalysis
from cutaway.methods.coverage import Coverage, sampled_coverage
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.cpu.findings import mostly_waiting
from cutaway.methods.perf_event_findings import perf_event_findings
from cutaway.methods.pool_findings import pool_findings
from cutaway.methods.span_findings import span_findings
from cutaway.model.methods import TIME
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding


class CpuAnalysis(SampledAnalysis):
    is_total_in_headline = True

    def findings(self, selection: Selection) -> list[Finding]:
        found = perf_event_findings(selection) + span_findings(selection)
        if TIME not in selection.measures:
            return found
        return mostly_waiting(selection) + pool_findings(selection, selection.scan) + found

    def coverage(self, profile: ProfileData) -> Coverage:
        if TIME not in profile.measures(CPU):  # It sampled other events.
            return super().coverage(profile)
        return sampled_coverage(profile, Scan(CPU.table), running=Scan(CPU.table))
