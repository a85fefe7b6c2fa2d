"""The summary on the terminal."""

import shlex
import signal
from itertools import groupby
from typing import Any, NamedTuple

from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.cpu.declaration import CPU
from cutaway.methods.memory.declaration import MEMORY
from cutaway.model.registry import METHODS
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_time
from cutaway.tables.finding import Finding, Severity
from cutaway.tables.result import ViewTable
from cutaway.terminal.screen import BOLD, DIM, RED, YELLOW, Cell, Screen
from cutaway.terminal.view_table import Row, cell_for, describe_totals, print_warnings
from cutaway.views.registry import VIEWS

_HOT_PATH_ROWS = 9
_FAINTEST_PERCENT = 0.5

_MOST_FINDINGS = 7
_SEVERITY_STYLES = {Severity.FAILURE: RED, Severity.PROBLEM: YELLOW}


class _Section(NamedTuple):
    title: str
    scope: str
    texts: tuple[str, ...]


_SECTIONS = {
    "lines": _Section(
        "Your lines, with the library calls they make",
        "inclusive",
        ("location", "source_text", "heaviest_callee"),
    ),
    "hot-path": _Section("Hot path", "inclusive", ("name", "location")),
    "functions": _Section("Functions, by their own cost", "exclusive", ("name", "location")),
    "modules": _Section("Modules, by their own cost", "exclusive", ("name",)),
    "types": _Section("Types and allocators", "exclusive", ("name",)),
}


def print_summary(screen: Screen, summary: ViewTable, saved_as: str | None = None) -> None:
    tables, run = [summary, *summary.other_methods], summary.facts["run"]
    if run["command"]:
        screen.line(shlex.join(run["command"]), BOLD)
    screen.paragraph(" · ".join(_headline(summary, run, summary.facts["self_check"])))
    if summary.other_methods:
        _print_methods(screen, tables)
    else:
        if summary.method != CPU.name and run["wall_time"] is not None:
            screen.line()
            screen.line(_title(summary), BOLD)
        _print_findings(screen, summary.findings)
        _print_sections(screen, summary)
        if not len(summary) and not summary.findings:
            screen.line("Nothing was recorded that matches.")
    screen.line()
    if run["wall_time"] is not None:
        screen.paragraph(f"Self-check: {'; '.join(_self_check(tables))}.")
    print_warnings(screen, summary.warnings)
    if summary.other_methods:
        screen.paragraph(
            f"More of one method: --method {'|'.join(each.method for each in tables)}", DIM
        )
    if saved_as:
        screen.paragraph(f"Recorded in {saved_as}", DIM)
        if view := _next_view(summary):
            screen.unbroken(f"Next: cutaway report {shlex.quote(saved_as)} {view}", DIM)


def _title(table: ViewTable) -> str:
    name = "CPU" if table.method == CPU.name else table.method.capitalize()
    return f"{name}: {describe_totals(table)}"


def _print_methods(screen: Screen, tables: list[ViewTable]) -> None:
    """What matters most comes first, whichever method found it. Each method then has its notes
    and one table, so that all fit on a screen."""
    findings = tables[0].findings
    if weighty := [each for each in findings if each.severity > Severity.NOTE]:
        screen.line()
        _print_findings(screen, weighty[:_MOST_FINDINGS])
        if more := len(weighty[_MOST_FINDINGS:]):
            screen.line(f"  {counted(more, 'lesser finding')} left out.", DIM)
    for table in tables:
        screen.line()
        screen.line(_title(table), BOLD)
        notes = [each for each in findings if each.severity == Severity.NOTE]
        _print_findings(screen, [each for each in notes if each in table.draft.findings])
        for name, rows in _sections_of(table)[:1]:
            screen.line(_SECTIONS[name].title, DIM)
            _print_section(screen, table, name, rows)


def _print_findings(screen: Screen, findings: list[Finding]) -> None:
    for finding in findings:
        screen.paragraph(finding.text, _SEVERITY_STYLES.get(finding.severity, ""), bullet="• ")


def _sections_of(table: ViewTable) -> list[tuple[str, list[Row]]]:
    groups = groupby(table.iter_rows(table.names), lambda row: row["section"])
    return [(name, list(rows)) for name, rows in groups]


def _print_sections(screen: Screen, table: ViewTable) -> None:
    for name, rows in _sections_of(table):
        screen.line()
        screen.line(_SECTIONS[name].title, BOLD)
        _print_section(screen, table, name, rows)


def _print_section(screen: Screen, table: ViewTable, name: str, rows: list[Row]) -> None:
    section = _SECTIONS[name]
    amount = f"{section.scope}_{table.measures[0].name}"
    share = f"{amount}_pct"
    rows = rows[:1] + [row for row in rows[1:] if row[share] >= _FAINTEST_PERCENT]
    for row in rows:
        row["heaviest_callee"] = row.get("heaviest_callee") and f"→ {row['heaviest_callee']}"
    rows = _without_middle(rows, share) if name == "hot-path" else rows
    details = [
        each
        for each in table.draft.details.get(name, [])
        if any(row.get(each) is not None for row in rows)
    ]
    _print_rows(screen, table, rows, [share, amount, *details, *section.texts], bool(details))


def _headline(table: ViewTable, run: dict[str, Any], check: dict[str, Any]) -> list[str]:
    if run["wall_time"] is None:
        return [describe_totals(table)]
    parts = [f"{format_time(run['wall_time'])} wall"]
    if check["kernel_cpu_time"] is not None:
        parts.append(f"{format_time(check['kernel_cpu_time'])} CPU")
    parts += [f"{format_time(run['paused_time'])} paused"] * bool(run["paused_time"])
    parts += [counted(run["processes"], "process"), counted(run["threads"], "thread")]
    if (status := run["exit_status"]) and status > 0:
        parts.append(f"exit status {status}")
    elif status:
        meaning = signal.strsignal(-status) if -status < signal.NSIG else "unknown"
        parts.append(f"ended by signal {-status} ({meaning})")
    if table.totals.get("samples", check["samples"]) != check["samples"]:
        parts.append(f"shown: {describe_totals(table)}")
    return parts


def _print_rows(
    screen: Screen, table: ViewTable, rows: list[Row], names: list[str], has_titles: bool
) -> None:
    columns = [
        table.described(name) for name in names if any(row.get(name) is not None for row in rows)
    ]
    grid = [
        [
            cell_for(row, column)._replace(**_STYLES.get(column.name, {}))
            if column.name in row
            else Cell("")
            for column in columns
        ]
        for row in rows
    ]
    titles = [column.title for column in columns] if has_titles else []
    screen.grid(grid, [column.unit != Unit.TEXT for column in columns], titles, indent="  ")


_STYLES: dict[str, dict[str, Any]] = {"heaviest_callee": {"style": DIM, "keeps_end": True}}


def _without_middle(path: list[Row], share: str) -> list[Row]:
    """Keeps the ends of a long path, and the calls where most cost branches off."""
    if len(path) <= _HOT_PATH_ROWS + 2:
        return path

    def interest(index: int) -> float:
        if index in (0, len(path) - 1):
            return 1000
        crosses = path[index]["package_name"] != path[index - 1]["package_name"]
        return float(
            path[index][share]
            - path[index + 1][share]
            + 5 * crosses
            + 20 * (path[index]["function_role"] == "user")
        )

    kept = sorted(sorted(range(len(path)), key=interest, reverse=True)[:_HOT_PATH_ROWS])
    rows = []
    for before, index in zip([-1, *kept], kept, strict=False):
        skipped = f"(+{index - before - 1}) " if index - before > 1 else ""
        rows.append(path[index] | {"name": skipped + path[index]["name"]})
    return rows


def _self_check(tables: list[ViewTable]) -> list[str]:
    parts, checks = [], [table.facts["self_check"] for table in tables]
    if timed := [each for each in checks if each["recorded_cpu_time"] is not None]:
        check = min(timed, key=lambda each: each["recorded_cpu_time"])
        recorded, kernel = check["recorded_cpu_time"], check["kernel_cpu_time"]
        estimated = check["estimated_cpu_time"]
        parts.append(
            f"recorded {format_time(recorded)} of the kernel's {format_time(kernel)} of CPU "
            f"({recorded / kernel:.0%})"
            + f", and estimated {format_time(estimated)} more"
            * (estimated >= kernel / 100)
        )
    for table in tables:
        check, noun = table.facts["self_check"], METHODS[table.method].count.name.removesuffix("s")
        parts.append(
            f"{counted(check['events'], noun)}: {check['lost_samples']:,} lost, "
            f"{check['cut_stacks']:,} with cut stacks, {check['unnamed_frames']:,} in unnamed "
            "frames"
        )
    return [*parts, f"{counted(check['unfollowed_processes'], 'process')} not followed"]


def _view_of(finding: Finding, summary: ViewTable) -> str:
    words = ["--view", str(finding.view)]
    if finding.method != summary.method and not VIEWS[words[1]].method:
        words += ["--method", str(finding.method)]
    for name, value in finding.options.items():
        words += [f"--{name}", value] if value else [f"--{name}"]
    return shlex.join(words)


def _next_view(table: ViewTable) -> str | None:
    for finding in table.findings:
        if finding.view and finding.severity > Severity.NOTE:
            return _view_of(finding, table)
    if table.method == CONTENTION.name:
        return "--view holders" if len(table) else None
    if table.method == MEMORY.name:
        return "--view lifetime"
    top = next(table.iter_rows(table.names), None)
    if table.method == CALLS.name and top:
        return f"--view caller-callee --function {shlex.quote(top['name'])}"
    if top and top["source_text"]:
        return f"--view source --function {shlex.quote(top['location'])}"
    return "--view call-tree" if top else "--view processes"
