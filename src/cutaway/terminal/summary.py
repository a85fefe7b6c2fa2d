"""Draws the summary on the terminal."""

import shlex

from cutaway.model.methods import Column
from cutaway.model.text import counted
from cutaway.model.units import Unit
from cutaway.tables.finding import Finding, Severity, Step
from cutaway.tables.result import Row, ViewTable, on_screen
from cutaway.terminal.fitting import Grid, fitted
from cutaway.terminal.screen import BOLD, DIM, RED, YELLOW, Cell, Screen
from cutaway.terminal.view_table import cell_for, print_warnings
from cutaway.views.registry import VIEWS
from cutaway.views.summary import Figure, Part, Section, summary_of

_MOST_FINDINGS = 7
_INDENT = "  "
_SEVERITY_STYLES = {Severity.FAILURE: RED, Severity.PROBLEM: YELLOW}


def print_summary(screen: Screen, table: ViewTable, saved_as: str | None = None) -> None:
    summary = summary_of(table)
    has_several = len(summary.parts) > 1
    if summary.command:
        screen.line(shlex.join(summary.command), BOLD)
    screen.paragraph(" · ".join(map(_in_words, summary.headline)))
    if summary.findings:
        screen.line()
        _print_findings(screen, summary.findings[:_MOST_FINDINGS])
        if more := len(summary.findings[_MOST_FINDINGS:]):
            screen.line(f"  {counted(more, 'lesser finding')} left out.", DIM)
    for part in summary.parts:
        _print_part(screen, part, shares_screen=has_several)
    if summary.notice:
        screen.line(summary.notice)
    screen.line()
    if summary.self_check:
        screen.paragraph(f"Self-check: {summary.self_check}")
    print_warnings(screen, summary.warnings)
    if has_several:
        methods = "|".join(part.method for part in summary.parts)
        screen.paragraph(f"More of one method: --method {methods}", DIM)
    if saved_as:
        screen.paragraph(f"Recorded in {saved_as}", DIM)
        if summary.next_step:
            words = [saved_as, *_arguments(summary.next_step, usual_method=table.method)]
            screen.unbroken(f"Next: cutaway report {shlex.join(words)}", DIM)


def _in_words(figure: Figure) -> str:
    if figure.is_label_first:
        return f"{figure.label} {figure.value}"
    return f"{figure.value} {figure.label}".rstrip()


def _print_findings(screen: Screen, findings: list[Finding]) -> None:
    for finding in findings:
        screen.paragraph(finding.text, _SEVERITY_STYLES.get(finding.severity, ""), bullet="• ")


def _print_part(screen: Screen, part: Part, shares_screen: bool) -> None:
    """Several methods fit on a screen with one table each."""
    if part.title:
        screen.line()
        screen.line(part.title, BOLD)
    _print_findings(screen, part.findings)
    for section in part.sections[:1] if shares_screen else part.sections:
        if not shares_screen:
            screen.line()
        screen.line(section.title, DIM if shares_screen else BOLD)
        _print_rows(screen, section)


def _print_rows(screen: Screen, section: Section) -> None:
    columns, rows = section.columns, section.rows
    lines: list[list[Cell] | str] = [[_cell(row, column) for column in columns] for row in rows]
    if section.needs_titles:
        columns, _, lines = fitted(Grid(columns, rows, lines), screen.width - len(_INDENT))
    screen.grid(
        lines,
        is_number=[column.unit != Unit.TEXT for column in columns],
        titles=[column.title for column in columns] if section.needs_titles else [],
        indent=_INDENT,
    )


def _cell(row: Row, column: Column) -> Cell:
    if column.name == "heaviest_callee" and row[column.name]:
        return Cell(f"→ {on_screen(row, column.name)}", DIM, keeps_end=True)
    return cell_for(row, column)


def _arguments(step: Step, usual_method: str) -> list[str]:
    words = ["--view", step.view]
    if step.method and step.method != usual_method and not VIEWS[step.view].method:
        words += ["--method", step.method]
    for name, value in step.options.items():
        words += [f"--{name}", value] if value else [f"--{name}"]
    return words
