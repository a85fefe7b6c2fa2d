"""A real pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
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
# A terminal that has synchronized output is told where each frame begins and ends.
_ASKS_FOR_FRAMES, _TAKES_FRAMES = b"\x1b[?2026$p", b"\x1b[?2026;2$y"
_BEGINS_FRAME, _ENDS_FRAME = b"\x1b[?2026h", b"\x1b[?2026l"


def _take_terminal():
    os.setsid()
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self, shop, *arguments, columns=80, lines=24, **settings):
        self._ours, self._theirs = os.openpty()
        self.screen = pyte.Screen(columns, lines)
        self._stream, self.received = pyte.ByteStream(self.screen), b""
        self._drawn_bytes = 0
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
        while select.select([self._ours], [], [], max(deadline - time.monotonic(), 0))[0]:
            was_asked = _ASKS_FOR_FRAMES in self.received
            self.received += os.read(self._ours, 1 << 16)
            if not was_asked and _ASKS_FOR_FRAMES in self.received:
                os.write(self._ours, _TAKES_FRAMES)
        self._draw_whole_frames()

    def _draw_whole_frames(self):
        begin, end = map(self.received.rfind, (_BEGINS_FRAME, _ENDS_FRAME))
        whole = self.received[self._drawn_bytes : begin if begin > end else None]
        self._stream.feed(whole)
        self._drawn_bytes += len(whole)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def _cursor_line(self):
        """The table's, which is in reverse video."""
        return next((y for y in range(3, self.screen.lines) if self.screen.buffer[y][0].reverse), 0)

    @property
    def cursor_row(self):
        return self.screen.display[line] if (line := self._cursor_line) else ""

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
        """In a pause, since rows that change places would pass for a move of the cursor."""
        self.shows(text, "paused")
        while text not in self.cursor_row:
            before = self._cursor_line
            is_below = any(text in row for row in self.screen.display[before:])
            self.press(DOWN if is_below else UP)
            self.until(lambda before=before: self._cursor_line != before)

    def ending(self):
        """The status, and what was printed after the full screen. Nothing may be left behind."""
        self.until(lambda: self.process.poll() is not None)
        self.read()
        assert termios.tcgetattr(self._theirs) == self._modes
        assert not list(self.temporary.iterdir())
        return self.process.returncode, self.received.rpartition(_LEAVES_FULL_SCREEN)[2].decode()
