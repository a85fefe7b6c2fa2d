"""What the agent found out about code that has no file."""

import re
from functools import cache
from typing import NamedTuple

from cutaway.ingest.known_facts import KnownFacts
from cutaway.spool import facts

_TYPED_CELL = re.compile(r"<ipython-input-(\d+)-\w+>")


class Method(NamedTuple):
    name: str
    """With its class."""
    module: str
    file: str
    """The module's, if it has one."""


class Generated(NamedTuple):
    method: Method | None = None
    cell: int | None = None
    text: bytes | None = None


def defines(text: bytes, qualified_name: str, first_line: int) -> bool:
    """linecache has only the latest text of a name, which may not be that of older code."""
    name = qualified_name.rpartition(".")[2]
    line = b"".join(text.splitlines()[first_line - 1 : first_line]).decode(errors="replace")
    return name.startswith("<") or name in line or line.lstrip().startswith("@")


class GeneratedCode:
    def __init__(self, known: KnownFacts) -> None:
        self._methods = known.by(facts.GeneratedMethod, "code")
        self._cells = known.by(facts.NotebookCell, "code")
        self._texts = known.by(facts.GeneratedText, "code")
        self._pieces, self._pieces_seen = known.of(facts.GeneratedLines), 0
        self._lines: dict[int, dict[int, str]] = {}
        self._text = cache(self._join_lines)

    def about(self, code: facts.Code) -> Generated:
        method, cell = self._methods.get(code.id), self._cells.get(code.id)
        text = self._texts.get(code.id)
        typed = _TYPED_CELL.fullmatch(code.file)
        return Generated(
            Method(f"{method.owner}.{method.name}", method.module, method.file) if method else None,
            int(typed[1]) if typed else cell.number if cell else None,
            self._text(text.digest) if text else None,
        )

    def _join_lines(self, digest: int) -> bytes | None:
        for piece in self._pieces[self._pieces_seen :]:
            self._lines.setdefault(piece.digest, {}).update(
                enumerate(piece.lines, piece.first_index)
            )
        self._pieces_seen = len(self._pieces)
        lines = self._lines.get(digest, {})
        if not lines or len(lines) != max(lines) + 1:  # With a gap, lines would be misnumbered.
            return None
        text = "".join(line.rstrip("\r\n") + "\n" for _, line in sorted(lines.items()))
        return text.encode(errors="backslashreplace")
