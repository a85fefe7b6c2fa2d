"""What the summary says of the events of --event."""

from cutaway.model.columnar import NONE
from cutaway.model.event_names import CLOCK_EVENTS
from cutaway.query.selection import Selection
from cutaway.tables.cpi import cpi_of, has_cpi
from cutaway.tables.finding import Finding, Severity


def perf_event_findings(selection: Selection) -> list[Finding]:
    totals = {
        each.event: int(total)
        for each, total in zip(selection.measures, selection.totals, strict=True)
        if each.event and each.name.endswith("_events") and each.event not in CLOCK_EVENTS
    }
    found = []
    if totals and (len(totals) > 1 or not selection.recorded.run.is_imported):
        counts = ", ".join(f"{total:,} {name}" for name, total in totals.items())
        found.append(Finding("events", Severity.NOTE, f"Events: {counts}.", totals))
    amounts = selection.totals_by_name
    if has_cpi(amounts) and (cpi := float(cpi_of(amounts))) != NONE:
        text = f"{cpi:.2f} cycles for each instruction."
        found.append(Finding("cpi", Severity.NOTE, text, {"cpi": cpi}))
    return found
