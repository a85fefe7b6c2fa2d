"""The screen of `top`, which top/session.py starts as a process.

Readings, tables and saving each have a thread, so that no key waits for them.
"""

import asyncio
import json
import os
import select
import signal
import sys
import threading
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, ClassVar, cast

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from cutaway.following import Following
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable
from cutaway.model.masking import masked
from cutaway.model.profile import ProfileData
from cutaway.model.text import printable
from cutaway.model.units import Unit, format_value
from cutaway.query.query import FrameMode
from cutaway.recorder.default_name import new_name
from cutaway.recorder.destination import claimed, reserved
from cutaway.store.archive import save
from cutaway.top.panels import Help, Output
from cutaway.top.place import YOUR_LINES, Lens, Place, methods_of, tabs_of
from cutaway.top.program_output import TERMINAL
from cutaway.top.rows import Rows
from cutaway.top.session import Orders
from cutaway.top.sheet import sheet_for
from cutaway.unfinished import STILL_RUNNING
from cutaway.views.engine import Views

_FRAME_MODES: list[FrameMode] = ["mixed", "python", "mine", "native", "all"]
_TITLES = {YOUR_LINES: "Your lines", "caller-callee": "Callers and callees"}
_SECONDS_TO_FIRST_SAMPLES, _MESSAGE_SECONDS = 0.2, 6
_ON_THE_TABLE = {
    "enter": "drill",
    "c": "neighbours",
    "escape,backspace": "step_back",
    "right,l": "tab(1)",
    "left,h": "tab(-1)",
    "s": "sort",
    "r": "reverse",
    "m": "method",
    "f": "frames",
    "i": "idle",
    "t": "recent",
    "p,space": "pause",
    "w": "save",
    "o": "output",
    "question_mark": "help",
}


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    CSS = """
    Screen { background: ansi_default; color: ansi_default; }
    .line, .bar { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    .bar { text-style: reverse; }
    Rows { height: 1fr; }
    #notes { height: auto; max-height: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", priority=True),
        *(Binding(keys, action) for keys, action in _ON_THE_TABLE.items()),
    ]

    def __init__(self, orders: Orders, from_recorder: BinaryIO) -> None:
        super().__init__(ansi_color=True)
        self._orders, self._from_recorder = orders, from_recorder
        self._place, self._lens = Place(), Lens(cast(FrameMode, orders.frames))
        self._way_back: list[tuple[Place, Hashable]] = []
        self._views: Views | None = None
        self._rows = Rows()
        self._ending = self._message = self._trouble = ""
        self._is_paused = False
        self._wants_reading, self._wants_sheet = asyncio.Event(), asyncio.Event()
        self._lines = {
            name: Static(id=name, classes="bar" if name == "heading" else "line")
            for name in ("heading", "tabs", "scope", "keys")
        }
        self._notes = Static(id="notes")
        self.saved: list[str] = []

    def compose(self) -> ComposeResult:
        yield from (self._lines["heading"], self._lines["tabs"], self._lines["scope"], self._rows)
        yield from (self._notes, self._lines["keys"])

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, partial(self.exit, return_code=128 + number))
        threading.Thread(target=self._listen, args=[loop], daemon=True).start()
        threading.Thread(target=self._leave_with_terminal, args=[loop], daemon=True).start()
        self.run_worker(self._keep_reading())
        self.run_worker(self._keep_laying_out())
        self._draw_frame()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Under a panel, the table's keys do nothing."""
        return action == "quit" or len(self.screen_stack) == 1

    def on_resize(self) -> None:
        self._wants_sheet.set()

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            for line in self._from_recorder:
                loop.call_soon_threadsafe(self._note_ending, json.loads(line))
            loop.call_soon_threadsafe(self.exit)

    def _leave_with_terminal(self, loop: asyncio.AbstractEventLoop) -> None:
        """When a terminal closes, only the leader of its session is sure to get a signal."""
        poller = select.poll()
        poller.register(TERMINAL, select.POLLHUP)
        poller.poll()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(signal.raise_signal, signal.SIGHUP)

    def _note_ending(self, ending: str) -> None:
        self._ending = ending
        self._wants_reading.set()
        self._draw_frame()

    async def _keep_reading(self) -> None:
        following = Following(Path(self._orders.pointer))
        await asyncio.sleep(_SECONDS_TO_FIRST_SAMPLES)
        while True:
            self._wants_reading.clear()
            try:
                profile, self._trouble = await asyncio.to_thread(following.read), ""
                if not (self._is_paused and self._views):
                    self._views = Views(profile, may_add_idle=False)
                    self._wants_sheet.set()
            except (CutawayError, OSError) as error:
                self._trouble = f"These figures are no longer updated: {error}"
                self._draw_frame()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wants_reading.wait(), following.seconds_until_due)
            while not self._wants_reading.is_set() and (self._is_paused or self._ending):
                await self._wants_reading.wait()

    async def _keep_laying_out(self) -> None:
        while await self._wants_sheet.wait():
            self._wants_sheet.clear()
            if self._views:
                asked = (self._place, self._lens)
                sheet = await asyncio.to_thread(sheet_for, self._views, *asked, self.size.width)
                is_after_pause = self._is_paused and sheet.profile is not self._views.profile
                if asked == (self._place, self._lens) and not is_after_pause:
                    self._rows.show(sheet)
            self._draw_frame()

    def _draw_frame(self) -> None:
        """Everything around the rows. Text objects keep names from being read as markup."""
        sheet, orders = self._rows.sheet, self._orders
        words = masked(sheet.profile.run.command if sheet else orders.command)
        words = [os.path.basename(words[0]), *words[1:]] if words else []
        command = " ".join([*([str(orders.pid)] if orders.pid else []), *words])
        state = [self._ending, "paused" if self._is_paused else "" if self._ending else "live"]
        tabs, scope = Text(), []
        if sheet:
            # A key may have asked for others, but these are what the rows are of.
            place, lens = sheet.place, sheet.lens
            method = lens.method_in(sheet.profile)
            state[:0] = [method, format_value(sheet.profile.run.wall_time, Unit.NANOSECONDS)]
            tabs = _tab_line(tabs_of(sheet.profile, method), place.view, self.size.width)
            scope = [f"{each.filter} {each.name}" for each in place.chosen]
            scope += [place.function.name] if place.function else []
            scope += sheet.scope
            scope += [f"{lens.frames} frames"] if lens.frames != "mixed" else []
        left = Text(f" {printable(command)}")
        right = Text(f"  {' · '.join(filter(None, state))} ", "bold")
        left.truncate(max(self.size.width - len(right), 1), overflow="ellipsis", pad=True)
        self._lines["heading"].update(Text.assemble(left, right))
        self._lines["tabs"].update(tabs)
        self._lines["scope"].update(Text(f" {printable(' · '.join(scope))}", "dim"))
        self._lines["keys"].update(self._key_line())
        notes = self._all_notes()
        more = f"({len(notes)} notes under ?) " if len(notes) > 1 else ""
        note = Text(f"! {more}{printable(notes[0])}", "yellow") if notes else Text()
        self._notes.update(Text(printable(self._message), "bold") if self._message else note)
        self._notes.display = bool(notes or self._message)

    def _all_notes(self) -> list[str]:
        sheet = self._rows.sheet
        return [*filter(None, [self._trouble]), *(sheet.notes if sheet else [])]

    def _key_line(self) -> Text:
        is_launched = bool(self._orders.command)
        keys = {"q": "end program" if is_launched and not self._ending else "quit", "?": "keys"}
        keys |= {"Enter": "open", "s": "sort", "m": "method", "p": "pause", "w": "save"}
        keys |= {"o": "output"} if is_launched else {}
        keys |= {"c": "callers", "Esc": "back", "t": "recent", "i": "idle", "f": "frames"}
        line = Text()
        for key, meaning in keys.items():
            hint = Text.assemble(" ", (key, "bold cyan"), f" {meaning} ")
            if len(line) + len(hint) > self.size.width:
                break
            line += hint
        return line

    def _say(self, message: str) -> None:
        def forget() -> None:
            if self._message == message:
                self._message = ""
                self._draw_frame()

        self._message = message
        self.set_timer(_MESSAGE_SECONDS, forget)
        self._draw_frame()

    def _go(self, place: Place, chosen: Hashable = None) -> None:
        self._place, self._rows.chosen = place, chosen
        self._wants_sheet.set()

    def _go_down(self, place: Place | None) -> None:
        if place:
            self._way_back.append((self._place, self._rows.identity))
            self._go(place)

    def _look_through(self, lens: Lens) -> None:
        self._lens = lens
        self._wants_sheet.set()

    def action_drill(self) -> None:
        sheet, row = self._rows.sheet, self._rows.row
        if sheet and row and sheet.place == self._place:
            self._go_down(self._place.below(row, sheet.profile))

    def action_neighbours(self) -> None:
        sheet, row = self._rows.sheet, self._rows.row
        if sheet and row and sheet.place == self._place:
            self._go_down(self._place.of_function("caller-callee", row, sheet.profile))

    def action_step_back(self) -> None:
        if self._way_back and self._views:
            place, chosen = self._way_back.pop()
            self._go(place.under_method(self._lens.method_in(self._views.profile)), chosen)

    def action_tab(self, step: int) -> None:
        if self._views:
            profile, view = self._views.profile, self._place.view
            tabs = tabs_of(profile, self._lens.method_in(profile))
            at = tabs.index(view) + step if view in tabs else min(step, 0)
            self._go(self._place.at_tab(tabs[at % len(tabs)]))

    def action_sort(self) -> None:
        if not ((sheet := self._rows.sheet) and sheet.columns):
            return
        names = [column.name for column in sheet.columns]
        columns = [
            each
            for each in sheet.columns
            if each.name.removesuffix("_pct") not in names or not each.name.endswith("_pct")
        ]
        names = [column.name for column in columns]
        current = (self._place.sort or sheet.sort or "").partition(":")[0]
        column = columns[(names.index(current) + 1) % len(names) if current in names else 0]
        self._sort_by(column.name + (":asc" if column.unit == Unit.TEXT else ""))

    def action_reverse(self) -> None:
        if self._rows.sheet and (sort := self._place.sort or self._rows.sheet.sort):
            name, _, direction = sort.partition(":")
            self._sort_by(name if direction == "asc" else f"{name}:asc")

    def _sort_by(self, sort: str) -> None:
        if self._place.view != "source":
            self._go(replace(self._place, sort=sort), self._rows.chosen)

    def action_method(self) -> None:
        if not self._views:
            return
        methods = methods_of(self._views.profile)
        if len(methods) == 1:
            self._say(f"Only {methods[0]} is recorded. Choose others with --method.")
            return
        at = methods.index(self._lens.method_in(self._views.profile))
        method = methods[(at + 1) % len(methods)]
        self._place = replace(self._place.under_method(method), sort=None)
        self._look_through(replace(self._lens, method=method))

    def action_frames(self) -> None:
        at = _FRAME_MODES.index(self._lens.frames)
        self._look_through(replace(self._lens, frames=_FRAME_MODES[(at + 1) % len(_FRAME_MODES)]))

    def action_idle(self) -> None:
        if self._rows.sheet:
            self._look_through(replace(self._lens, shows_idle=not self._rows.sheet.shows_idle))

    def action_recent(self) -> None:
        self._look_through(replace(self._lens, is_recent=not self._lens.is_recent))

    def action_pause(self) -> None:
        self._is_paused = not self._is_paused
        if not self._is_paused:
            self._wants_reading.set()
        elif self._rows.sheet:  # A later reading may be on its way to the screen.
            self._views = Views(self._rows.sheet.profile, may_add_idle=False)
            self._wants_sheet.set()
        self._draw_frame()

    def action_save(self) -> None:
        if self._rows.sheet:
            self._say("Saving…")
            self.run_worker(self._save(self._rows.sheet.profile))

    async def _save(self, profile: ProfileData) -> None:
        try:
            self._say(await asyncio.to_thread(self._write, profile))
        except (CutawayError, OSError) as error:
            self._say(f"Not saved: {error}")

    def _write(self, profile: ProfileData) -> str:
        """It notes the name itself, since the user may quit before it is done."""
        orders, run = self._orders, profile.run
        with ExitStack() as stack:
            name = new_name(orders.command or [f"pid{orders.pid}"])
            path = Path(orders.saved_as or stack.enter_context(claimed(writable(name, []))))
            stack.enter_context(reserved(path))
            warnings = [each for each in run.warnings if each != STILL_RUNNING]
            save(replace(profile, run=replace(run, warnings=warnings)), path)
        self.saved.append(f"Saved {min(str(path), os.path.relpath(path), key=len)}")
        return self.saved[-1]

    def action_output(self) -> None:
        if self._orders.output_log is None:
            self._say("This process's output goes where it went before.")
        else:
            self.push_screen(Output(self._orders.output_log))

    def action_help(self) -> None:
        self.push_screen(Help(self._all_notes()))


def _tab_line(tabs: list[str], current: str, width: int) -> Text:
    """Tabs before the current one go if there is no room for it."""
    names = tabs if current in tabs else [*tabs, current]
    titles = [f" {_TITLES.get(name) or name.replace('-', ' ').capitalize()} " for name in names]
    at = names.index(current)
    first = next((n for n in range(at) if sum(map(len, titles[n : at + 1])) < width), at)
    return Text.assemble(
        *(
            (title, "bold reverse cyan" if n == at else "")
            for n, title in enumerate(titles)
            if n >= first
        )
    )


def main() -> None:
    from_recorder = os.fdopen(int(sys.argv[1]), "rb", buffering=0)
    if not (line := from_recorder.readline()):
        return
    app = Top(Orders(**json.loads(line)), from_recorder)
    app.run()
    with suppress(OSError):
        for message in dict.fromkeys(app.saved):
            print(printable(message), file=sys.stderr)
    sys.exit(app.return_code)


if __name__ == "__main__":
    main()
