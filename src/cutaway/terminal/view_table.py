"""A view as a table on the terminal."""

from cutaway.model.methods import Column
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_value
from cutaway.tables.result import Row, ViewTable, on_screen
from cutaway.terminal.fitting import Grid, fitted, has_usual_columns, is_too_wide, note_on_width
from cutaway.terminal.screen import BOLD, CYAN, DIM, RED, YELLOW, Cell, Screen

_GRIDS = {1: "Called by", 0: "Current function", 2: "Calls"}
_DEEPEST_GUIDES = 36


def cell_for(row: Row, column: Column) -> Cell:
    value = on_screen(row, column.name)
    text = format_value(value, column.unit)
    if column.unit == Unit.PERCENT:
        return Cell(text, RED if (value or 0) >= 20 else YELLOW if (value or 0) >= 5 else "")
    if column.name in ("name", "function_name"):
        is_native = row.get("function_kind") == "native"
        return Cell(
            text, CYAN if is_native else "", keeps_end=not text.endswith((")", ">")) or "." in text
        )
    if column.name == "source_text":
        return Cell(text.expandtabs(4), CYAN if row.get("is_note") else "")
    is_place = column.name.endswith(("location", "source_file", "module_path"))
    return Cell(text, DIM if is_place else "", keeps_end=is_place)


def print_warnings(screen: Screen, warnings: list[str]) -> None:
    for warning in warnings:
        screen.paragraph(warning, YELLOW, bullet="! ")


def grid_of(table: ViewTable) -> Grid:
    rows, columns = table.screen_rows(), table.columns
    if table.view == "source":
        columns = [
            column for column in columns if any(row[column.name] is not None for row in rows)
        ]
        if "source_text" in table.chosen and "native_modules" in table.chosen:
            rows = _with_modules_below(rows)
            columns = [column for column in columns if column.name != "native_modules"]
    grid = [[cell_for(row, column) for column in columns] for row in rows]
    if "level" in table.names and "name" in table.chosen and table.view != "summary":
        position = table.chosen.index("name")
        guides = _guides([row["level"] for row in rows], joins_chains=table.view == "call-tree")
        for cells, row, guide in zip(grid, rows, guides, strict=True):
            folded = f"({row['folded_frames']} folded) " if row.get("folded_frames") else ""
            cells[position] = cells[position]._replace(prefix=guide + folded)
    if table.view == "source":
        _blank_zeros(grid, rows, columns)
    return Grid(columns, rows, _with_headings(table, grid, rows))


def print_table(screen: Screen, table: ViewTable) -> None:
    if table.view == "source":
        screen.line(
            f"{table.short_names.of(table.facts['function'])}  {table.facts['location']}", BOLD
        )
    grid = whole = grid_of(table)
    if has_usual_columns(table) and is_too_wide(grid, screen.width):
        grid = fitted(grid, screen.width, table.draft.sort)
    columns, rows, lines = grid
    is_number = [column.unit != Unit.TEXT for column in columns]
    names = [column.name for column in columns]
    has_paths = table.view == "retainers" and "name" in names
    screen.grid(
        lines,
        is_number,
        [column.title for column in columns],
        widest=names.index("name") if has_paths else None,
    )
    more = "More rows: --limit 0 shows all." if table.rows_left_out else ""
    shown = counted(len(table), "row") if rows else "Nothing matches"
    # All that was ever allocated would pass for the sum of the retained bytes.
    totals = "" if table.view == "retainers" else f"Total: {table.describe_totals()}. "
    screen.paragraph(f"{shown}. {totals}{more}", DIM)
    screen.paragraph(note_on_width(whole, grid), DIM)
    print_warnings(screen, table.warnings)


def _with_modules_below(rows: list[Row]) -> list[Row]:
    """Beside a line, its native modules would leave no room for the text."""
    result = []
    for row in rows:
        result.append(row)
        if row["native_modules"]:
            text = (row["source_text"] or "").expandtabs(4)
            note = f"{text[: len(text) - len(text.lstrip())]}  → {row['native_modules']}"
            place = {name: row[name] for name in ("kind", "source_file")}
            result.append(dict.fromkeys(row) | place | {"source_text": note, "is_note": True})
    return result


def _blank_zeros(grid: list[list[Cell]], rows: list[Row], columns: list[Column]) -> None:
    for cells, row in zip(grid, rows, strict=True):
        for index, column in enumerate(columns):
            if column.unit not in (Unit.TEXT, Unit.ID) and row[column.name] == 0:
                cells[index] = Cell("")


def _with_headings(
    table: ViewTable, grid: list[list[Cell]], rows: list[Row]
) -> list[list[Cell] | str]:
    def heading(row: Row) -> str | None:
        if table.view == "caller-callee":
            return _GRIDS[row["type"]]
        if table.view == "source":
            return (
                "Instructions"
                if row["kind"] == "instruction"
                else f"In {row['source_file'] or 'no known file'}"
            )
        return None

    result: list[list[Cell] | str] = []
    current = heading(rows[0]) if rows and table.view == "source" else None
    for cells, row in zip(grid, rows, strict=True):
        if (title := heading(row)) and title != current:
            result.append(current := title)
        result.append(cells)
    return result


def _guides(levels: list[int], joins_chains: bool) -> list[str]:
    """Tree lines for rows in depth-first order. An only child is not indented any further, or
    deep stacks would run off the screen."""
    has_younger, seen = [False] * len(levels), set[int]()
    for index in reversed(range(len(levels))):
        has_younger[index] = levels[index] in seen
        seen = {level for level in seen if level < levels[index]} | {levels[index]}
    guides: list[str] = []
    margins: list[str] = []
    for index, level in enumerate(levels):
        margin = margins[level - 1] if level else ""
        is_only = joins_chains and not has_younger[index] and levels[index - 1] < level
        if not level:
            mark, below = "", ""
        elif is_only:
            mark, below = "↳ ", ""
        elif has_younger[index]:
            mark, below = "├ ", "│ "
        else:
            mark, below = "└ ", "  "
        is_too_deep = len(margin) > _DEEPEST_GUIDES
        guides.append(("…" + margin[1 - _DEEPEST_GUIDES :] if is_too_deep else margin) + mark)
        margins[level:] = [margin + below]
    return guides
