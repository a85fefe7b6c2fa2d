"""Reading a CSV export, however a spreadsheet saved it again."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from cutaway.formats.importer import MalformedError
from cutaway.formats.text import lines_of, start_of

_MOST_TITLE_LINES = 50

Row = dict[str, str]
IsHeader = Callable[[set[str]], bool]


def _header_in(lines: Iterable[str], is_header: IsHeader) -> tuple[list[str], str] | None:
    """Its names in lower case, and the separator."""
    for line in islice(lines, _MOST_TITLE_LINES):
        for separator in ",;\t|":
            names = [" ".join(name.strip(' "').lower().split()) for name in line.split(separator)]
            if is_header(set(names)):
                return names, separator
    return None


def has_header(start: bytes, is_header: IsHeader) -> bool:
    return bool(_header_in(start_of(start).splitlines(), is_header))


def rows_of(path: Path, is_header: IsHeader) -> Iterator[tuple[int, int, Row]]:
    """Each row with its line's number and its indentation, which stands outside any quotes."""
    lines = lines_of(path)
    if not (header := _header_in((line for _, line in lines), is_header)):
        raise MalformedError("it has no header")
    names, separator = header
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise MalformedError(f"line {number}: {error}") from error
        if not any(map(str.strip, cells)) or [cell.strip().lower() for cell in cells] == names:
            continue
        if any(names[len(cells) :]) or any(map(str.strip, cells[len(names) :])):
            raise MalformedError(f"line {number} has {len(cells)} cells for {len(names)} columns")
        first = next(cell for cell in cells if cell.strip())
        indentation = (
            len(line) - len(line.lstrip(f" {separator}")) + len(first) - len(first.lstrip())
        )
        yield number, indentation, dict(zip(names, map(str.strip, cells), strict=False))


def number_in(text: str, line: int, decimal_mark: str) -> float:
    """Thousands may be set apart by a space, an apostrophe, or the other mark."""
    other = "." if decimal_mark == "," else ","
    plain = re.sub(rf"(?<=\d)[{other}'’\s](?=\d{{3}}(\D|$))", "", text.removesuffix("%").strip())
    plain = plain.replace(decimal_mark, ".") if other not in plain else ""
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", plain, re.ASCII):
        raise MalformedError(f"line {line} has {text[:40]!r} in place of an amount")
    return float(plain)
