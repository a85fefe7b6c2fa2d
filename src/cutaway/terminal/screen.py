"""Text and grids fitted to a terminal. Only names are ever shortened, never numbers."""

import os
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

from cutaway.model.text import printable
from cutaway.terminal.widths import cropped, width_of

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_GAP = "  "
_NARROWEST_TEXT = 14
_WIDTH_WITHOUT_TERMINAL = 160


class Cell(NamedTuple):
    text: str
    style: str = ""
    prefix: str = ""
    """Kept whole, before the text."""
    keeps_end: bool = False
    """A qualified name is best cut near its start."""

    @property
    def width(self) -> int:
        return width_of(self.prefix) + width_of(printable(self.text))


class Device(NamedTuple):
    """What text is fitted to."""

    width: int
    has_colour: bool
    encoding: str


def device_of(stream: TextIO) -> Device:
    width = _WIDTH_WITHOUT_TERMINAL
    with suppress(OSError, ValueError):
        width = os.get_terminal_size(stream.fileno()).columns or width
    with suppress(KeyError, ValueError):
        width = int(os.environ["COLUMNS"])
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return Device(max(width, 40), stream.isatty() and not is_plain, stream.encoding or "utf-8")


class Screen:
    def __init__(self, stream: TextIO, device: Device | None = None) -> None:
        """`device` is for text that will be shown elsewhere."""
        self._stream, self._device = stream, device or device_of(stream)
        self.width = self._device.width

    def _styled(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if style and text and self._device.has_colour else text

    def _write(self, line: str) -> None:
        encoding = self._device.encoding
        self._stream.write(line.rstrip().encode(encoding, "replace").decode(encoding) + "\n")

    def line(self, text: str = "", style: str = "") -> None:
        self._write(self._styled(_fitted(Cell(text), self.width), style))

    def unbroken(self, text: str, style: str = "") -> None:
        """For a command that is to be copied."""
        self._write(self._styled(printable(text), style))

    def paragraph(self, text: str, style: str = "", bullet: str = "") -> None:
        lines = textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=bullet,
            subsequent_indent=" " * len(bullet),
            break_on_hyphens=False,
            break_long_words=False,
        )
        for line in lines:
            self._write(self._styled(line, style))

    def grid(
        self,
        rows: Sequence[Sequence[Cell] | str],
        is_number: Sequence[bool],
        titles: Sequence[str] = (),
        indent: str = "",
        widest: int | None = None,
    ) -> None:
        """A row that is a string is a heading. The `widest` column gets most of the room."""
        header, widths = _header_and_widths(rows, is_number, titles)
        room = self.width - len(indent) - len(_GAP) * (len(widths) - 1)
        widths = _shrunk(widths, is_number, room, widest)
        for row in [*header, *rows]:
            if isinstance(row, str):
                self.line(row, BOLD)
                continue
            parts = []
            for cell, width, number in zip(row, widths, is_number, strict=True):
                text = _fitted(cell, max(width - width_of(cell.prefix), 8))
                padding = " " * (width - width_of(cell.prefix) - width_of(text))
                text = self._styled(cell.prefix, DIM) + self._styled(text, cell.style)
                parts.append(padding + text if number else text + padding)
            self._write(indent + _GAP.join(parts))


def _header_and_widths(
    rows: Sequence[Sequence[Cell] | str], is_number: Sequence[bool], titles: Sequence[str]
) -> tuple[list[list[Cell]], list[int]]:
    cells = [row for row in rows if not isinstance(row, str)]
    headings = [
        two_lines(printable(title), number)
        for title, number in zip(titles, is_number, strict=False)
    ]
    header = [
        [Cell(text, BOLD) for text in line] for line in zip(*headings, strict=True) if any(line)
    ]
    widths = [
        max((row[i].width for row in [*header, *cells]), default=0) for i in range(len(is_number))
    ]
    return header, widths


def narrowest_width(
    rows: Sequence[Sequence[Cell] | str], is_number: Sequence[bool], titles: Sequence[str]
) -> int:
    _, widths = _header_and_widths(rows, is_number, titles)
    return sum(_shrunk(widths, is_number, 0, None)) + len(_GAP) * (len(widths) - 1)


def two_lines(title: str, is_narrow: bool) -> tuple[str, str]:
    words = title.split(" ")
    if not is_narrow or len(words) == 1:
        return "", title
    splits = [(" ".join(words[:n]), " ".join(words[n:])) for n in range(1, len(words))]
    return min(splits, key=lambda halves: max(map(len, halves)))


def _shrunk(
    widths: list[int], is_number: Sequence[bool], room: int, widest: int | None
) -> list[int]:
    """Caps the widest text columns until the row fits."""
    share = 1 if widest is None else 3

    def capped(cap: int) -> list[int]:
        return [
            width
            if number
            else min(width, max(cap if column == widest else cap // share, _NARROWEST_TEXT))
            for column, (width, number) in enumerate(zip(widths, is_number, strict=True))
        ]

    caps = range(min(max(widths, default=0), room) * share, _NARROWEST_TEXT, -1)
    return next((capped(cap) for cap in caps if sum(capped(cap)) <= room), capped(_NARROWEST_TEXT))


def _fitted(cell: Cell, width: int) -> str:
    text = printable(cell.text)
    if width_of(text) <= width:
        return text
    head = width // 4 if cell.keeps_end else width - 1
    tail = cropped(text[::-1], width - 1 - head)[::-1]
    return f"{cropped(text, head)}…{tail}"
