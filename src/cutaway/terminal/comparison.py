"""A comparison on the terminal."""

import fnmatch

from cutaway.compare.comparison import LESS, MORE, judged
from cutaway.compare.gate import Regression
from cutaway.model.methods import Column
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_value
from cutaway.tables.result import Row, ViewTable
from cutaway.terminal.fitting import Grid, has_usual_columns, note_on_width, without_spares
from cutaway.terminal.screen import BOLD, DIM, GREEN, RED, Cell, Screen
from cutaway.terminal.view_table import cell_for, print_warnings

_STYLES = {MORE: RED, LESS: GREEN}
_NOTABLE_SLOWDOWN = 3


def _signed(value: float, unit: Unit) -> str:
    return ("+" if value > 0 else "") + format_value(value, unit)


def _from_to(base: int, new: int, unit: Unit) -> str:
    relative = f", {_signed(100 * (new - base) / base, Unit.PERCENT)}" if base else ""
    amounts = f"{format_value(base, unit)} → {format_value(new, unit)}"
    return f"{amounts} ({_signed(new - base, unit)}{relative})"


def _cell(row: Row, column: Column) -> Cell:
    value, style = row[column.name], _STYLES.get(row["verdict"], DIM)
    if column.name.endswith("_change") and value is not None:
        return Cell(_signed(value, column.unit), style)
    if column.name.endswith("_noise") and value:
        return Cell(f"±{format_value(value, column.unit)}", DIM)
    if column.name != "verdict":
        return cell_for(row, column)
    own = [name for name in row if name.endswith("_noise") and not name.startswith("inclusive_")]
    is_own = any(abs(row[name.replace("_noise", "_change")]) > row[name] for name in own)
    return Cell(value if is_own or value not in _STYLES else f"{value} inside", style)


def _title(column: Column, table: ViewTable) -> str:
    """The headline names the measure."""
    words = [word for word in column.title.split() if word not in table.measures[0].title.split()]
    return " ".join(words) if table.measures[0].name in column.name else column.title


def _spares(names: list[str]) -> list[str]:
    """What a narrow screen does without, first to last. The changes and the verdict stay."""
    patterns = "*_noise", "*_relative_change", "new_*", "base_*", "source_text"
    return [name for pattern in patterns for name in fnmatch.filter(names, pattern)]


def print_comparison(screen: Screen, table: ViewTable) -> None:
    facts, runs = table.facts, table.facts["runs"]
    for name, title, unit in ((m.name, m.title, m.unit) for m in judged(table.measures)):
        amounts = _from_to(facts["base_totals"][name], table.totals[name], unit)
        verdict = "beyond" if facts["verdict"][name] in _STYLES else "within"
        noise = f", {verdict} noise of ±{format_value(facts['noise'][name], unit)}"
        line = f"{title} ({table.method}): {amounts}"
        screen.paragraph(line + noise if facts["noise"][name] else line, BOLD)
    if facts["scaling"]:
        screen.paragraph(facts["scaling"]["text"], DIM)
    if runs["base"] + runs["new"] > 2:
        screen.paragraph(f"Means of {counted(runs['base'], 'run')} and {runs['new']}.", DIM)
    if abs(slowdown := facts["machine_slowdown_pct"]) >= _NOTABLE_SLOWDOWN:
        screen.paragraph(
            f"The machine itself took {abs(slowdown):.0f}% {'more' if slowdown > 0 else 'less'} "
            "time for fixed work in the new run; what follows from that is noise.",
            DIM,
        )
    screen.line()
    rows = table.screen_rows()
    grid = whole = Grid(
        [column._replace(title=_title(column, table)) for column in table.columns],
        rows,
        [[_cell(row, column) for column in table.columns] for row in rows],
    )
    if has_usual_columns(table):
        grid = without_spares(grid, screen.width, _spares(table.chosen))
    screen.grid(
        grid.lines,
        [column.unit != Unit.TEXT for column in grid.columns],
        [column.title for column in grid.columns],
    )
    changed = sum(verdict in _STYLES for verdict in table.draft.cells["verdict"])
    more = " More rows: --limit 0 shows all." if table.rows_left_out else ""
    screen.paragraph(f"{counted(changed, 'row')} changed beyond noise.{more}", DIM)
    screen.paragraph(note_on_width(whole, grid), DIM)
    print_warnings(screen, table.warnings)


def describe_regressions(found: list[Regression], table: ViewTable) -> str:
    name, base, new = found[0]
    others = f", and {len(found) - 1} more" if len(found) > 1 else ""
    return f"{name} {_from_to(base, new, table.measures[0].unit)}{others}"
