"""A real pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
import re
import select
import struct
import termios
import time

import pyte
from support import CUTAWAY

UP, DOWN, RIGHT, LEFT, HOME, ENTER, BACK = (
    "\x1b[A",
    "\x1b[B",
    "\x1b[C",
    "\x1b[D",
    "\x1b[H",
    "\r",
    "\x7f",
)
_LEAVES_FULL_SCREEN = b"\x1b[?1049l"


def _name_in(row):
    """Without the figures before it."""
    return re.sub(r"^( +[\d.,]+(%| [mµn]?s\b)?)* *", "", row).strip()


def _take_terminal():
    os.setsid()
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self, shop, *arguments, columns=80, lines=24, **settings):
        self._ours, self._theirs = os.openpty()
        self.screen = pyte.Screen(columns, lines)
        self._stream, self.received = pyte.ByteStream(self.screen), b""
        self.resize(columns, lines)
        self._modes = termios.tcgetattr(self._theirs)
        self.temporary = shop.folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        environment |= {"TERM": "xterm-256color", "TMPDIR": str(self.temporary)}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.process = shop.spawn(
            *CUTAWAY,
            "top",
            *arguments,
            env=environment,
            preexec_fn=_take_terminal,
            **streams | settings,
        )

    def close(self):
        os.close(self._ours)
        os.close(self._theirs)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def read(self, seconds=0.03):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._ours], [], [], left)[0]:
                self.received += (chunk := os.read(self._ours, 1 << 16))
                self._stream.feed(chunk)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def cursor_row(self):
        """The table's, which is in reverse video."""
        lines = range(3, self.screen.lines)
        return next((self.screen.display[y] for y in lines if self.screen.buffer[y][0].reverse), "")

    def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read()

    def shows(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def press(self, keys, *then_shown):
        os.write(self._ours, keys.encode())
        self.shows(*then_shown)

    def choose(self, text):
        self.shows(text)
        while text not in (before := self.cursor_row):
            rows = self.screen.display[3:]
            is_below = any(text in row for row in rows[rows.index(before) :]) if before else True
            self.press(DOWN if is_below else UP)
            # New figures in the same row would pass for a move, and the next key go too far.
            self.until(lambda: _name_in(self.cursor_row) not in (_name_in(before), ""))

    def ending(self):
        """The status, and what was printed after the full screen. Nothing may be left behind."""
        self.until(lambda: self.process.poll() is not None)
        self.read()
        assert termios.tcgetattr(self._theirs) == self._modes
        assert not list(self.temporary.iterdir())
        return self.process.returncode, self.received.rpartition(_LEAVES_FULL_SCREEN)[2].decode()
