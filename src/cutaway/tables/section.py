"""A kind of table in a summary."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells


class SectionKind(NamedTuple):
    name: str
    title: str
    cells: Callable[[Selection], Cells]
    """All of its rows, each with a `name`."""
    scope: Literal["inclusive", "exclusive"] = "exclusive"
    """Of the amount that ranks the rows."""
    text_columns: tuple[str, ...] = ("name",)
    usual_rows: int = 6
    has_details: bool = False
    """The method's other screen columns stand beside the ranking."""
    is_path: bool = False
    """Each row calls the next, so they are neither ranked nor cut off at the end."""
