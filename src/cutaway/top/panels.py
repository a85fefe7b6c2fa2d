"""What takes the whole screen for a while: the keys, and the program's output."""

import os
import re
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Static

from cutaway.model.text import decode, printable
from cutaway.top.place import RECENT_SECONDS

_KEYS = {
    "↑ ↓": "Choose a row; also Page Up, Page Down, Home, End and the mouse",
    "← →": "Another view",
    "Enter": "Drill down: process, thread, function, source",
    "c": "Callers and callees; there, Enter re-centres",
    "Esc": "Back",
    "s r": "Sort by the next column; reverse the order",
    "m": "The next method. Under wall, cpu is the running time",
    "f": "Frames: mixed, python, mine, native, all",
    "i": "With or without idle waiting",
    "t": f"The last {RECENT_SECONDS} seconds, or the whole run",
    "p": "Pause the screen. Recording goes on",
    "w": "Save what has been seen as a recording",
    "o": "The output of a command",
    "q": "Quit. A process runs on; a command is interrupted, as by Ctrl-C",
}
_TAIL_BYTES, _TAIL_LINES = 1 << 16, 500
_OUTPUT_SECONDS = 0.5
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class _Panel(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,o", "dismiss")]
    HEADING = ""

    def compose(self) -> ComposeResult:
        yield Static(Text(f"{self.HEADING} Esc goes back."), classes="bar")
        with VerticalScroll():
            yield Static(id="text")


class Help(_Panel):
    HEADING = "Keys."

    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def on_mount(self) -> None:
        lines = [Text.assemble((f"{key:7}", "bold"), meaning) for key, meaning in _KEYS.items()]
        lines += [Text(f"\n! {printable(note)}", "yellow") for note in self._notes]
        self.query_one("#text", Static).update(Text("\n").join(lines))


class Output(_Panel):
    HEADING = "The end of the program's output. All is printed when you quit."

    def __init__(self, log: int) -> None:
        super().__init__()
        self._descriptor, self._shown_bytes = log, -1

    def on_mount(self) -> None:
        self._show_tail()
        self.set_interval(_OUTPUT_SECONDS, self._show_tail)

    def _show_tail(self) -> None:
        size, scroller = os.fstat(self._descriptor).st_size, self.query_one(VerticalScroll)
        if size == self._shown_bytes or scroller.scroll_y < scroller.max_scroll_y:
            return
        self._shown_bytes = size
        tail = decode(os.pread(self._descriptor, _TAIL_BYTES, max(size - _TAIL_BYTES, 0)))
        lines = _CONTROL_SEQUENCE.sub("", tail).rstrip("\n").split("\n")[-_TAIL_LINES:]
        # A progress bar draws itself again after a carriage return.
        last_drawn = (line.rstrip("\r").rpartition("\r")[2].expandtabs() for line in lines)
        self.query_one("#text", Static).update(Text("\n".join(map(printable, last_drawn))))
        scroller.scroll_end(animate=False)
