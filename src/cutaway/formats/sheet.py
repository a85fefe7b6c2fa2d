"""Reading a CSV export, however a spreadsheet saved it again."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from cutaway.formats.importer import MalformedError
from cutaway.formats.text import lines_of, start_of

_MOST_TITLE_LINES = 50
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum)[:.]?", re.IGNORECASE)
_NO_MARK = ("", "[unknown]")
_ROUNDING = 0.002

Row = dict[str, str]
IsHeader = Callable[[set[str]], bool]


class Line(NamedTuple):
    number: int
    indentation: int
    row: Row


def _plain_name(name: str) -> str:
    return " ".join(name.strip(' "').lower().split())


def _header_in(lines: Iterable[str], is_header: IsHeader) -> tuple[list[str], str] | None:
    """Its names in lower case, and the separator."""
    for line in islice(lines, _MOST_TITLE_LINES):
        for separator in ",;\t|":
            names = list(map(_plain_name, line.split(separator)))
            if is_header(set(names)):
                return names, separator
    return None


def has_header(start: bytes, is_header: IsHeader) -> bool:
    return bool(_header_in(start_of(start).splitlines(), is_header))


def rows_of(path: Path, is_header: IsHeader, indented: str = "") -> Iterator[Line]:
    """`indented` is the column whose indentation matters."""
    lines = lines_of(path)
    if not (header := _header_in((line for _, line in lines), is_header)):
        raise MalformedError("it has no header")
    names, separator = header
    column = names.index(indented) if indented in names else 0
    # Indentation may stand outside the quotes as well as inside.
    cell = rf'(?> *"(?:[^"]|"")*+"[^{separator}]*|[^{separator}]*)'
    indentation = re.compile(rf'(?:{cell}[{separator}]){{{column}}}( *)"?( *)')
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise MalformedError(f"line {number}: {error}") from error
        cells = [cell.strip() for cell in cells]
        if not any(cells) or list(map(_plain_name, cells)) == names:
            continue
        is_short = any(names[len(cells) :]) and not any(map(is_total_label, cells))
        if is_short or any(cells[len(names) :]):
            raise MalformedError(f"line {number} has {len(cells)} cells for {len(names)} columns")
        blanks = indentation.match(line.replace("\xa0", " "))
        row = dict(zip(names, chain(cells, repeat("")), strict=False))
        yield Line(number, len(blanks[1] + blanks[2]) if blanks else 0, row)


def is_total_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text))


def without_totals(
    lines: list[Line],
    name: str,
    marks: Sequence[str],
    amount_in: Callable[[Line], float],
    warn: Callable[[str], None],
) -> list[Line]:
    """A function may be called Total too. `marks` are columns that its row would fill."""
    outermost = min((line.indentation for line in lines if line.row[name]), default=0)
    marks = [mark for mark in marks if any(line.row.get(mark) for line in lines)]

    def is_blank(line: Line) -> bool:
        return bool(marks) and not any(line.row[mark] for mark in marks)

    def may_be_total(line: Line) -> bool:
        if not line.row[name] or line.indentation > outermost:
            return not line.row[name]
        if is_total_label(line.row[name]):
            return all(line.row[mark].lower() in _NO_MARK for mark in marks)
        return line is lines[-1] and (
            is_blank(line) or not marks
        )  # Its label may be in any language.

    doubtful = {line.number for line in lines if may_be_total(line)}
    if not doubtful:
        return lines
    total = sum(amount_in(line) for line in lines if line.number not in doubtful)

    def is_total(line: Line) -> bool:
        is_labelled = any(map(is_total_label, line.row.values()))
        if is_labelled and (is_blank(line) or not line.row[name]):
            return True
        is_sum = math.isclose(amount_in(line), total, rel_tol=_ROUNDING)
        if is_labelled or marks or not line.row[name]:
            return is_sum
        if is_sum and total and len(lines) > 2:
            warn(f"Line {line.number} equals the sum of the others; if it is a total, delete it.")
        return False

    return [line for line in lines if line.number not in doubtful or not is_total(line)]


def no_caller_above(line: int) -> MalformedError:
    return MalformedError(f"line {line} has no caller above it; keep the rows in their order")


def number_in(text: str, line: int, decimal_mark: str) -> float:
    """Thousands may be set apart by a space, an apostrophe, or the other mark."""
    other = "." if decimal_mark == "," else ","
    plain = re.sub(rf"(?<=\d)[{other}'’\s](?=\d{{3}}(\D|$))", "", text.removesuffix("%").strip())
    plain = plain.replace(decimal_mark, ".") if other not in plain else ""
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", plain, re.ASCII):
        raise MalformedError(f"line {line} has {text[:40]!r} in place of an amount")
    return float(plain)
