"""What the calls method adds to the shared views."""

from cutaway.methods.analysis import Analysis
from cutaway.methods.calls.caveats import lineless_calls
from cutaway.methods.calls.coverage import probed_coverage
from cutaway.methods.calls.suspensions import suspensions
from cutaway.methods.coverage import Coverage
from cutaway.methods.perf_event_findings import perf_event_findings
from cutaway.methods.span_findings import span_findings
from cutaway.model.profile import ProfileData
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.selection import Selection
from cutaway.tables.finding import Finding, Severity, Step
from cutaway.tables.result import Row


class CallsAnalysis(Analysis):
    def findings(self, selection: Selection) -> list[Finding]:
        total = selection.totals_by_name
        if not total.get("calls") or "transitions" not in total:
            return perf_event_findings(selection)
        each = total["probe_overhead"] / (total["calls"] + total["resumes"])
        return [
            *suspensions(selection),
            *span_findings(selection),
            Finding(
                "on_processor",
                Severity.NOTE,
                f"{format_time(total['cpu_time'])} of the elapsed time was on the processor, with "
                f"{counted(total['transitions'], 'transition')}.",
                {name: total[name] for name in ("cpu_time", "transitions")},
            ),
            Finding(
                "probe_overhead",
                Severity.NOTE,
                f"The probes took another {format_time(total['probe_overhead'])}, "
                f"{format_time(each)} a call, which is left out of every time.",
                {"probe_overhead": total["probe_overhead"], "overhead_per_call": each},
            ),
        ]

    def caveats(self, selection: Selection) -> list[str]:
        return lineless_calls(selection)

    def next_step(self, top: Row | None) -> Step | None:
        if not top:
            return super().next_step(top)
        return Step("caller-callee", {"function": top["name"]})

    def coverage(self, profile: ProfileData) -> Coverage:
        return probed_coverage(profile)
