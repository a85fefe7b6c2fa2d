"""A view's result, which the terminal, CSV and JSON all render."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cutaway.model.table import NONE, Array
from cutaway.model.units import Unit
from cutaway.views.cells import Cells
from cutaway.views.columns import CATALOGUE, Column


@dataclass
class Draft:
    """What a view builds, before it is sorted and cut."""

    cells: Cells
    brief: list[str]
    """The columns for a screen."""
    sort: str | None
    """The column that ranks the rows, largest first; None keeps them as they are."""
    parent: Array | None = None
    """In a tree, each row's parent row."""
    block: Array | None = None
    """Rows are sorted within blocks, and blocks by this number."""
    facts: dict[str, Any] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    """Where they are not the selection's."""


@dataclass
class ViewTable:
    view: str
    method: str
    cells: Cells
    """Every column that the view has, with the rows in their final order."""
    chosen: list[str]
    totals: dict[str, int]
    warnings: list[str]
    rows_left_out: int
    facts: dict[str, Any]

    @property
    def columns(self) -> list[Column]:
        return [CATALOGUE[name] for name in self.chosen]

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def values(self, name: str, rows: slice = slice(None)) -> list[Any]:
        values = self.cells[name][rows].tolist()
        if self.cells[name].dtype == object:
            return list(values)
        is_address = CATALOGUE[name].unit == Unit.ADDRESS
        return [None if v == NONE else hex(v) if is_address else v for v in values]

    def iter_rows(self, names: list[str] | None = None) -> Iterator[dict[str, Any]]:
        names, step = names or self.chosen, 10_000
        for start in range(0, len(self), step):
            columns = [self.values(name, slice(start, start + step)) for name in names]
            for row in zip(*columns, strict=True):
                yield dict(zip(names, row, strict=True))

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.iter_rows())
