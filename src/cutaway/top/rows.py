"""The widget that shows a sheet's lines, with a cursor that stays on its row."""

from collections.abc import Hashable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from cutaway.tables.result import Row
from cutaway.top.sheet import Sheet

_FAR = 10**9
_WHEEL_ROWS = 3


class Rows(Widget, can_focus=True):
    """It draws only the lines in sight, where a DataTable would measure every cell anew."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", f"move({-_FAR})"),
        Binding("end", f"move({_FAR})"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.sheet: Sheet | None = None
        self.chosen: Hashable = None
        """The row that the user moved to. Until then, the cursor stays at the top."""
        self._cursor = self._top = 0

    @property
    def row(self) -> Row | None:
        return self.sheet.lines[self._cursor].row if self.sheet and self.sheet.lines else None

    @property
    def identity(self) -> Hashable:
        return self.sheet.lines[self._cursor].identity if self.sheet and self.sheet.lines else None

    @property
    def _room(self) -> int:
        return max(self.size.height - len(self.sheet.titles if self.sheet else ()), 1)

    def show(self, sheet: Sheet) -> None:
        is_same_place = self.sheet is not None and self.sheet.place == sheet.place
        self.sheet = sheet
        found = (
            at for at, line in enumerate(sheet.lines) if line.row and line.identity == self.chosen
        )
        self._cursor = next(found, sheet.first_cursor)
        if not is_same_place:
            self._top = self._cursor - self._room // 2
        self.refresh()

    def action_move(self, step: int) -> None:
        lines = self.sheet.lines if self.sheet else []
        if not (places := [at for at, line in enumerate(lines) if line.row]):
            return
        wanted = self._cursor + step
        beyond = [at for at in places if (at - wanted) * step >= 0]
        self._cursor = min(beyond or places, key=lambda at: abs(at - wanted))
        self.chosen = self.identity
        if self._cursor == places[0]:
            self._top = 0
        self.refresh()

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._room)

    def on_click(self, event: events.Click) -> None:
        if self.sheet and event.y >= len(self.sheet.titles):
            self.action_move(self._top + event.y - len(self.sheet.titles) - self._cursor)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-_WHEEL_ROWS)

    def render(self) -> Text:
        if not (self.sheet and self.sheet.lines):
            return Text("Nothing yet." if self.sheet else "Reading…", "dim")
        lines, room = self.sheet.lines, self._room
        self._top = min(max(self._top, self._cursor - room + 1), self._cursor, len(lines) - room)
        self._top = max(self._top, 0)
        shown = [Text.from_ansi(title) for title in self.sheet.titles]
        for title in shown:
            title.truncate(self.size.width, overflow="ellipsis")
        for at, line in enumerate(lines[self._top : self._top + room], self._top):
            text = Text.from_ansi(line.text)
            if at == self._cursor:
                text = Text(text.plain, "reverse")
            text.truncate(self.size.width, overflow="ellipsis", pad=True)
            shown.append(text)
        return Text("\n", no_wrap=True).join(shown)
