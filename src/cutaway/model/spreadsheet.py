"""CSV whose cells stay text."""

import csv
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cutaway.model.text import printable

if TYPE_CHECKING:
    from _typeshed import SupportsWrite


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, even after spaces."""
    if not isinstance(value, str):
        return value
    text = printable(value.expandtabs(4))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(
    file: "SupportsWrite[str]",
    names: Sequence[str],
    rows: Iterable[Iterable[object]],
    separator: str = ",",
) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows(map(_inert, row) for row in rows)
