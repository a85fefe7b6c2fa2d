"""Fewer columns for a narrow screen, since numbers are never shortened."""

from typing import NamedTuple

from cutaway.model.methods import Column
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_value
from cutaway.tables.result import Row, ViewTable
from cutaway.tables.screen_columns import state_titles, telling_columns
from cutaway.terminal.screen import Cell, narrowest_width, two_lines

_GAP, _ROOM_FOR_NUMBER, _ROOM_FOR_OTHER_TEXT = 2, 7, 14
_ROOM_FOR_TEXTS = {"function_name": 26, "name": 26, "source_text": 26, "heaviest_callee": 24}
_DISPENSABLE = ("begin_time", "life_time", "heaviest_callee")
MAIN_TEXTS = ("function_name", "name", "source_text")
LARGEST_PART = Column("largest_part", "Largest Part", Unit.NANOSECONDS, "The state that took most")


class Grid(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    lines: list[list[Cell] | str]
    """The cells of each row, with headings between them."""


class _Worth(NamedTuple):
    """Of a column. The first field counts most."""

    is_wanted: bool
    is_telling: bool
    is_usual: bool
    has_values: bool
    earliness: int


def fitted(grid: Grid, width: int, sort: str | None = None) -> Grid:
    """First the states share a column, and then the least telling ones go. `sort` stays."""
    if len(_fitting_columns(grid, sort, width)) < len(grid.columns):
        titles = state_titles()
        grid = _with_largest_part(grid, titles, sort)
    return _only(grid, _fitting_columns(grid, sort, width))


def without_spares(grid: Grid, width: int, spares: list[str]) -> Grid:
    """Leaves those columns out, in that order, until the rest fit."""
    for spare in spares:
        if is_too_wide(grid, width):
            grid = _only(grid, [at for at, each in enumerate(grid.columns) if each.name != spare])
    return grid


def is_too_wide(grid: Grid, width: int) -> bool:
    """Even with every text cut as short as it may be."""
    is_number = [column.unit != Unit.TEXT for column in grid.columns]
    titles = [column.title for column in grid.columns]
    return narrowest_width(grid.lines, is_number, titles) > width


def has_usual_columns(table: ViewTable) -> bool:
    """Those that were asked for are never left out."""
    usual = (name for name in table.draft.screen_columns if name in table.draft.cells)
    return table.chosen == list(dict.fromkeys(usual))


def note_on_width(whole: Grid, shown: Grid) -> str:
    missing = sum(column not in shown.columns for column in whole.columns)
    text = f"Too narrow for {counted(missing, 'more column')}; --columns chooses."
    return text if missing else ""


def _only(grid: Grid, kept: list[int]) -> Grid:
    lines = [line if isinstance(line, str) else [line[at] for at in kept] for line in grid.lines]
    return Grid([grid.columns[at] for at in kept], grid.rows, lines)


def _with_largest_part(grid: Grid, titles: dict[str, str], sort: str | None) -> Grid:
    names = [column.name for column in grid.columns]
    states = [name for name in names if name in titles]
    if len(states) < 2:
        return grid
    largest = [max(states, key=lambda name: row[name] or 0) for row in grid.rows]
    longest = max((len(titles[name]) for name in largest), default=0)

    def cell(row: Row, state: str) -> Cell:
        amount = format_value(row[state], LARGEST_PART.unit)
        return Cell(f"{amount} {titles[state]:{longest}}" if row[state] else "")

    kept = [at for at, name in enumerate(names) if name not in states or name == sort]
    kept.insert(sum(at <= names.index(states[-1]) for at in kept), len(names))
    cells = map(cell, grid.rows, largest)
    lines = [line if isinstance(line, str) else [*line, next(cells)] for line in grid.lines]
    return _only(Grid([*grid.columns, LARGEST_PART], grid.rows, lines), kept)


def _fitting_columns(grid: Grid, sort: str | None, width: int) -> list[int]:
    rows = [line for line in grid.lines if not isinstance(line, str)]
    names = [column.name for column in grid.columns]
    main_text = next((name for name in MAIN_TEXTS if name in names), names[-1])
    telling = telling_columns()

    def room_for(index: int) -> int:
        column = grid.columns[index]
        heading = two_lines(column.title, column.unit != Unit.TEXT)
        needed = max(*map(len, heading), *(row[index].width for row in rows), 0)
        if column.unit != Unit.TEXT:
            # or columns would come and go as the figures change
            return needed if column.unit == Unit.PERCENT else max(needed, _ROOM_FOR_NUMBER)
        return min(needed, _ROOM_FOR_TEXTS.get(column.name, _ROOM_FOR_OTHER_TEXT))

    def worth(index: int) -> _Worth:
        name, is_ranking = names[index], index < 2
        is_second_amount = not is_ranking and f"{name}_pct" in names
        is_number = grid.columns[index].unit not in (Unit.TEXT, Unit.ID)
        return _Worth(
            is_wanted=not (is_second_amount or name in _DISPENSABLE),
            is_telling=is_ranking or name in telling,
            is_usual=not is_number or name.endswith("_pct"),
            has_values=any(row.get(name) for row in grid.rows),
            earliness=-index,
        )

    room = {index: room_for(index) + _GAP for index in range(len(names))}
    for index in sorted(room, key=worth):
        is_fixed = names[index] in (main_text, sort, LARGEST_PART.name)
        if sum(room.values()) - _GAP > width and not is_fixed:
            del room[index]
    return list(room)
