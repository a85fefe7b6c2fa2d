"""What the agent found out about code that has no file. native/cpython/generated.c writes it."""

import re
from collections import defaultdict
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from cutaway.ingest.spool_file import Record, Spool

_TYPED_CELL = re.compile(r"<ipython-input-(\d+)-\w+>")


class _Note(IntEnum):
    METHOD = 1
    CELL = 2
    TEXT = 3
    LINES = 4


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
    def __init__(self, spool: Spool) -> None:
        self._methods: dict[int, Method] = {}
        self._cells: dict[int, int] = {}
        self._digests: dict[int, int] = {}
        self._lines: dict[int, dict[int, str]] = defaultdict(dict)
        self._text = cache(self._join_lines)
        for fact in spool.facts[Record.CODE_NOTE]:
            texts = [fact.python_text(index) for index in range(0, len(fact.fields), 2)]
            if fact.flags == _Note.METHOD:
                owner, name, module, file = texts
                self._methods[fact.id] = Method(f"{owner}.{name}", module, file)
            elif fact.flags == _Note.CELL:
                self._cells[fact.id] = fact.value
            elif fact.flags == _Note.TEXT:
                self._digests[fact.id] = fact.value
            elif fact.flags == _Note.LINES:
                self._lines[fact.value].update(enumerate(texts, fact.id))

    def about(self, code_id: int, file: bytes) -> Generated:
        typed = _TYPED_CELL.fullmatch(file.decode("latin-1")) if file[:1] == b"<" else None
        return Generated(
            self._methods.get(code_id),
            int(typed[1]) if typed else self._cells.get(code_id),
            self._text(self._digests.get(code_id)),
        )

    def _join_lines(self, digest: int | None) -> bytes | None:
        lines = self._lines.get(digest or 0, {})
        if not lines or len(lines) != max(lines) + 1:  # With a gap, lines would be misnumbered.
            return None
        text = "".join(line.rstrip("\r\n") + "\n" for _, line in sorted(lines.items()))
        return text.encode(errors="backslashreplace")
