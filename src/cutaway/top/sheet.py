"""A view, laid out as lines for a screen of some width."""

import io
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Column
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit, format_value
from cutaway.query.query import METHODS_WITH_WAITS, Query
from cutaway.tables.cells import percent
from cutaway.tables.finding import Severity
from cutaway.tables.recognition import row_identities
from cutaway.tables.result import Row, ViewTable
from cutaway.tables.screen_columns import state_titles
from cutaway.tables.shape import arrange_rows
from cutaway.terminal.fitting import MAIN_TEXTS, fitted
from cutaway.terminal.screen import Screen
from cutaway.terminal.view_table import grid_of
from cutaway.top.place import RECENT_SECONDS, RUNNING, YOUR_LINES, Lens, Place
from cutaway.unfinished import STILL_RUNNING
from cutaway.views.engine import Views

_LITTLE_WORK = 0.02
"""Of the time that is shown."""


class Line(NamedTuple):
    text: str
    """With colours as escape sequences. Those in names have been spelled out."""
    row: Row | None = None
    identity: Hashable = None


@dataclass
class Sheet:
    profile: ProfileData
    place: Place
    lens: Lens
    titles: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    sort: str | None = None
    scope: list[str] = field(default_factory=list)
    """What the figures cover."""
    notes: list[str] = field(default_factory=list)
    shows_idle: bool = False
    first_cursor: int = 0


class _Lines(Screen):
    def __init__(self, width: int) -> None:
        super().__init__(io.StringIO())
        self.width, self._has_colour, self.lines = width, True, list[str]()

    def _write(self, line: str) -> None:
        self.lines.append(line)


def sheet_for(views: Views, place: Place, lens: Lens, width: int) -> Sheet:
    sheet = Sheet(views.profile, place, lens)
    try:
        _fill(sheet, views, width)
    except CutawayError as error:
        sheet.notes = [str(error)]
    return sheet


def _fill(sheet: Sheet, views: Views, width: int) -> None:
    profile, place, lens = sheet.profile, sheet.place, sheet.lens
    query = place.query(profile, lens)
    is_running = lens.method_in(profile) == RUNNING and query.method == "wall"
    if lens.shows_idle is None and not is_running and _is_nearly_idle(views, query):
        query = place.query(profile, replace(lens, shows_idle=True))
    table = views.table(query, for_screen=True)
    findings = [each.text for each in table.findings if each.severity >= Severity.PROBLEM]
    if place.view == YOUR_LINES:
        table = _your_lines(table)
        if not len(table):
            findings.append("None of your lines has been seen, so these are all functions.")
            table = views.table(replace(query, view="functions"), for_screen=True)
    total = table.describe_totals()
    if is_running:
        table = _running_time(table)
        total = f"{format_value(table.totals['running_time'], Unit.NANOSECONDS)} running"
    has_column = (place.sort or "").partition(":")[0] in table.names
    sheet.sort = place.sort if has_column else table.draft.sort
    table = _arranged(table, sheet.sort, query.limit or None, is_running)
    sheet.shows_idle = query.filters.waits == "all"
    sheet.scope = [total, f"last {RECENT_SECONDS} s" if query.filters.has_window else "whole run"]
    if query.method in METHODS_WITH_WAITS and not is_running:
        sheet.scope.append("with idle" if sheet.shows_idle else "without idle")
    if table.rows_left_out:
        sheet.scope.append(f"top {len(table)} rows")
    sheet.notes = [*findings, *(each for each in table.warnings if each != STILL_RUNNING)]
    _lay_out(sheet, table, width)


def _is_nearly_idle(views: Views, query: Query) -> bool:
    """Then a process that hangs in a queue or an event would have an empty screen."""
    if query.method != "wall":
        return False
    shown_time = (views.profile.run.wall_time or 0) - query.filters.window[0]
    return bool(views.selection(query).totals[0] < shown_time * _LITTLE_WORK)


def _your_lines(summary: ViewTable) -> ViewTable:
    rows = summary.draft_rows[summary.column("section") == "lines"]
    cells = {name: values[rows] for name, values in summary.draft.cells.items()}
    amount = f"inclusive_{summary.measures[0].name}"
    details = summary.draft.details.get("lines", [])
    wanted = [f"{amount}_pct", amount, *details, "live_bytes_at_end"]
    wanted += ["location", "source_text", "heaviest_callee"]
    return replace(
        summary,
        chosen=[name for name in wanted if name in cells],
        draft=replace(summary.draft, cells=cells, sort=amount, block=None),
        draft_rows=np.arange(len(rows)),
    )


def _running_time(table: ViewTable) -> ViewTable:
    """The same rows, with running time in the place of wall time."""
    cells, columns, chosen = dict(table.draft.cells), dict(table.draft.columns), []
    running = {"inclusive_time": "running_time", "exclusive_time": "exclusive_running_time"}
    for name in (running[each] for each in table.chosen if each in running):
        cells[f"{name}_pct"] = percent(cells[name], table.totals["running_time"])
        title = f"{table.described(name).title} %"
        columns[f"{name}_pct"] = Column(f"{name}_pct", title, Unit.PERCENT, "")
        chosen += [f"{name}_pct", name]
    of_wall = tuple(each.name for each in table.measures)
    of_wall = tuple(
        f"{scope}{name}" for name in of_wall for scope in ("", "inclusive_", "exclusive_")
    )
    chosen += [name for name in table.chosen if name.removesuffix("_pct") not in of_wall]
    sort = running.get(table.draft.sort or "", table.draft.sort)
    draft = replace(table.draft, cells=cells, columns=columns, sort=sort)
    return replace(table, draft=draft, chosen=chosen)


def _arranged(table: ViewTable, sort: str | None, limit: int | None, is_running: bool) -> ViewTable:
    rows, left_out = arrange_rows(table.draft, Query(sort=sort, limit=limit))
    if is_running and table.view != "source" and "running_time" in table.names:
        has_run: Array = table.draft.cells["running_time"][rows] > 0
        rows = rows[has_run]
    return replace(table, draft_rows=rows, rows_left_out=left_out + table.draft.rows_left_out)


def _title_of(column: Column, sort: str | None) -> str:
    title = column.title.replace("Exclusive", "Excl.").replace("Inclusive", "Incl.")
    name, _, direction = (sort or "").partition(":")
    return title + ("" if name != column.name else "▲" if direction == "asc" else "▼")


def _lay_out(sheet: Sheet, table: ViewTable, width: int) -> None:
    grid, screen = grid_of(table), _Lines(width)
    if not grid.rows:
        return
    titled = [column._replace(title=_title_of(column, sheet.sort)) for column in grid.columns]
    sort = (sheet.sort or "").partition(":")[0]
    columns, _, lines = fitted(grid._replace(columns=titled), width, sort)
    names = [column.name for column in columns]
    # Sorting by a state brings its column back.
    sheet.columns = [each for each in grid.columns if each.name in (*names, *state_titles())]
    screen.grid(
        lines,
        [column.unit != Unit.TEXT for column in columns],
        [column.title for column in columns],
        widest=next((names.index(name) for name in MAIN_TEXTS if name in names), None),
    )
    sheet.titles, texts = screen.lines[: -len(lines)], screen.lines[-len(lines) :]
    rows, identities = iter(grid.rows), iter(row_identities(table))
    for text, line in zip(texts, lines, strict=True):
        row = None if isinstance(line, str) else next(rows)
        is_row = row and not row.get("is_note")
        sheet.lines.append(Line(text, row, next(identities)) if is_row else Line(text))
    sheet.first_cursor = _first_cursor(sheet, table)


def _first_cursor(sheet: Sheet, table: ViewTable) -> int:
    rows = {index: line.row for index, line in enumerate(sheet.lines) if line.row}
    if table.view == "caller-callee":
        return next((index for index, row in rows.items() if row["type"] == 0), min(rows))
    if table.view == "source":
        amount, line = f"inclusive_{table.measures[0].name}", sheet.place.line
        return max(rows, key=lambda at: (rows[at]["line_number"] == line, rows[at][amount] or 0))
    return min(rows)
