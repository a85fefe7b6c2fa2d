"""From a line of the C that Cython wrote to the author's, by the comments that it leaves there."""

import os
import re
from bisect import bisect_right
from pathlib import Path

from cutaway.symbols.sources import read_unchanged

_MARKER = re.compile(rb'^[ \t]*/\* "([^"\n]+)":(\d{1,9})\r?$', re.MULTILINE)
_LARGEST_C_FILE = 256 << 20


class CythonLines:
    """Knows no line if the C file is gone, or is newer than the binary."""

    def __init__(self, c_file: str, built_at: float, root: str) -> None:
        self._c_file, self._root = c_file, root
        text = (
            c_file[:1] == "/" and read_unchanged(root + c_file, built_at, _LARGEST_C_FILE)
        ) or b""
        self._c_lines: list[int] = []
        self._places: list[tuple[str, int]] = []
        self._paths: dict[bytes, str] = {}
        line, counted_to = 1, 0
        for marker in _MARKER.finditer(text):
            line += text.count(b"\n", counted_to, marker.start())
            counted_to = marker.start()
            if marker[1] not in self._paths:
                self._paths[marker[1]] = self._find(os.fsdecode(marker[1]))
            self._c_lines.append(line)
            self._places.append((self._paths[marker[1]], int(marker[2])))

    def place_of(self, c_line: int) -> tuple[str, int] | None:
        index = bisect_right(self._c_lines, c_line)
        return self._places[index - 1] if index else None

    def _find(self, name: str) -> str:
        """The name starts at the top package, and the C may be in a build folder below that."""
        folders = Path(self._c_file).parents
        candidates = [folder / inner / name for folder in folders for inner in ("", "src")]
        candidates.append(folders[0] / os.path.basename(name))
        found = (str(path) for path in candidates if os.path.isfile(self._root + str(path)))
        return os.path.normpath(next(found, name))
