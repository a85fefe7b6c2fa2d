"""The summary as data. The terminal and the page draw this, and decide nothing of what it says."""

import signal
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from cutaway.methods.analysis import analysis_of
from cutaway.model.methods import Column
from cutaway.model.moments import format_moment
from cutaway.model.registry import METHODS
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.tables.finding import Finding, Severity, Step
from cutaway.tables.result import Row, ViewTable
from cutaway.tables.screen_columns import state_titles
from cutaway.tables.section import SectionKind
from cutaway.views.hot_path import shortened
from cutaway.views.sections import section_kinds

_FAINTEST_PERCENT = 0.5
_FAINTEST_STATE = 0.1
"""Of a row's amount. A state that is no more than this in any row gets no column."""


class Figure(NamedTuple):
    """One item of the headline."""

    value: str
    label: str = ""
    is_label_first: bool = False
    """In a line of text: "exit status 1", but "2 threads"."""


class Section(NamedTuple):
    name: str
    title: str
    columns: list[Column]
    rows: list[Row]
    needs_titles: bool
    """It has more numbers than a share and an amount."""


class Part(NamedTuple):
    """What one method has to show."""

    method: str
    title: str | None
    findings: list[Finding]
    sections: list[Section]
    """The most telling comes first."""


class Summary(NamedTuple):
    command: list[str]
    headline: list[Figure]
    findings: list[Finding]
    """With several methods: what matters most, whichever found it. Their parts keep the notes."""
    parts: list[Part]
    notice: str | None
    """Set if there is nothing to show."""
    self_check: str | None
    warnings: list[str]
    next_step: Step | None


def summary_of(table: ViewTable) -> Summary:
    """From the table of the summary view."""
    tables, run = [table, *table.other_methods], table.facts["run"]
    is_imported, has_several = run["wall_time"] is None, len(tables) > 1
    findings = table.findings
    leading = [each for each in findings if has_several and each.severity > Severity.NOTE]
    others = [each for each in findings if each not in leading]
    is_in_headline = is_imported or analysis_of(METHODS[table.method]).is_total_in_headline
    parts = [_part(each, others, has_title=has_several or not is_in_headline) for each in tables]
    is_empty = not findings and not any(part.sections for part in parts)
    return Summary(
        command=run["command"],
        headline=[Figure(table.describe_totals())] if is_imported else _headline(table),
        findings=_with_short_names(table, leading),
        parts=parts,
        notice="Nothing was recorded that matches." if is_empty else None,
        self_check=None if is_imported else _self_check(tables),
        warnings=table.warnings,
        next_step=_next_step(table),
    )


def _with_short_names(table: ViewTable, findings: list[Finding]) -> list[Finding]:
    return [replace(each, text=table.short_names.within(each.text)) for each in findings]


def _part(table: ViewTable, findings: list[Finding], has_title: bool) -> Part:
    method = METHODS[table.method]
    kinds = section_kinds(method)
    rows_by_section = groupby(table.screen_rows(), lambda row: row["section"])
    return Part(
        method.name,
        f"{method.title}: {table.describe_totals()}" if has_title else None,
        _with_short_names(table, [each for each in findings if each in table.draft.findings]),
        [_section(table, kinds[name], list(rows)) for name, rows in rows_by_section],
    )


def _section(table: ViewTable, kind: SectionKind, rows: list[Row]) -> Section:
    amount = f"{kind.scope}_{table.measures[0].name}"
    share = f"{amount}_pct"
    first, *later = rows
    rows = [first, *(row for row in later if row[share] >= _FAINTEST_PERCENT)]
    if kind.is_path:
        rows = shortened(rows, share)

    def filled(*names: str) -> list[str]:
        return [name for name in names if any(row.get(name) is not None for row in rows)]

    states = state_titles()
    details = [
        name
        for name in filled(*table.draft.details.get(kind.name, []))
        if name not in states
        or any((row[name] or 0) > row[amount] * _FAINTEST_STATE for row in rows)
    ]
    columns = [
        each._replace(title=states.get(each.name, each.title))
        for each in map(table.described, filled(share, amount, *details, *kind.text_columns))
    ]
    title = kind.title
    if kind.name == "functions" and table.facts.get("folds_inlined_helpers"):
        title += ", with their inlined helpers"
    return Section(kind.name, title, columns, rows, needs_titles=bool(details))


def _headline(table: ViewTable) -> list[Figure]:
    run, check = table.facts["run"], table.facts["self_check"]
    figures = [Figure(format_time(run["wall_time"]), "wall")]
    if run["slice_time"] and run["started_at"]:
        begin = round(run["started_at"] * 1e9)
        figures.append(Figure(format_moment(begin), "from", is_label_first=True))
        figures += [Figure(f"{run['hosts']:,}", "hosts")] * (run["hosts"] > 1)
    if check["kernel_cpu_time"] is not None:
        figures.append(Figure(format_time(check["kernel_cpu_time"]), "CPU"))
    if run["paused_time"]:
        figures.append(Figure(format_time(run["paused_time"]), "paused"))
    for count, noun in ((run["processes"], "process"), (run["threads"], "thread")):
        number, label = counted(count, noun).split()
        figures.append(Figure(number, label))
    if run["exit_status"]:
        figures.append(_ending(run["exit_status"]))
    if table.totals.get("samples", check["samples"]) not in (check["samples"], check["events"]):
        figures.append(Figure(table.describe_totals(), "shown:", is_label_first=True))
    return figures


def _ending(status: int) -> Figure:
    if status > 0:
        return Figure(str(status), "exit status", is_label_first=True)
    meaning = signal.strsignal(-status) if -status < signal.NSIG else "unknown"
    return Figure(f"{-status} ({meaning})", "ended by signal", is_label_first=True)


def _self_check(tables: list[ViewTable]) -> str:
    checks = {table.method: table.facts["self_check"] for table in tables}
    clauses = []
    if timed := [each for each in checks.values() if each["recorded_cpu_time"] is not None]:
        clauses.append(_coverage(min(timed, key=lambda each: each["recorded_cpu_time"])))
    for method, check in checks.items():
        events = counted(check["events"], METHODS[method].count.name.removesuffix("s"))
        clauses.append(
            f"{events}: {check['lost_samples']:,} lost, {check['cut_stacks']:,} with cut stacks, "
            f"{check['unnamed_frames']:,} in unnamed frames"
        )
    run = tables[0].facts["run"]
    if run["period"] and run["longest_period"]:
        clauses.append(
            f"the rate stepped down from {1e9 / run['period']:,.0f} to "
            f"{1e9 / run['longest_period']:,.0f} Hz, where a sample counts as "
            f"{run['longest_period'] // run['period']}"
        )
    unfollowed = tables[0].facts["self_check"]["unfollowed_processes"]
    clauses.append(f"{counted(unfollowed, 'process')} not followed")
    return f"{'; '.join(clauses)}."


def _coverage(check: dict[str, Any]) -> str:
    recorded, kernel = check["recorded_cpu_time"], check["kernel_cpu_time"]
    text = (
        f"recorded {format_time(recorded)} of the kernel's {format_time(kernel)} of CPU "
        f"({recorded / kernel:.0%})"
    )
    if check["estimated_cpu_time"] >= kernel / 100:
        text += f", and estimated {format_time(check['estimated_cpu_time'])} more"
    return text


def _next_step(table: ViewTable) -> Step | None:
    for finding in table.findings:
        if finding.view and finding.severity > Severity.NOTE:
            return Step(finding.view, finding.options, finding.method)
    top = next(table.iter_rows(table.names), None)
    step = analysis_of(METHODS[table.method]).next_step(top)
    return step._replace(method=table.method) if step else None
