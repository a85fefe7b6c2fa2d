"""Reading text files, however they were saved."""

from collections.abc import Iterator
from pathlib import Path

from cutaway.formats.importer import MalformedError

LONGEST_LINE = 16 << 20


def start_of(content: bytes) -> str:
    """For recognising a format. Empty if it is not text."""
    return "" if b"\0" in content else content.decode("utf-8-sig", errors="replace")


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise MalformedError(f"line {number} is longer than {LONGEST_LINE >> 20} MiB")
            yield number, line.rstrip("\n")
