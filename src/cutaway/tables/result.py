"""A view's result, which the terminal, CSV and JSON all render."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cutaway.model.columnar import NONE, Array
from cutaway.model.methods import Column, Measure
from cutaway.model.registry import METHODS
from cutaway.model.short_names import ShortNames
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_value
from cutaway.tables.cells import Cells
from cutaway.tables.columns import column_named, of_measure
from cutaway.tables.finding import Finding, worst_first

Row = dict[str, Any]
_OF_FUNCTIONS = (
    "name",
    "function_name",
    "root_function_name",
    "holder_function_name",
    "heaviest_callee",
)
_OF_STACKS = ("stack", "holder_stack")


class Members(NamedTuple):
    """Which of the selection's nodes some rows stand for, in a view whose rows overlap."""

    node: Array
    """One for each row, or NONE."""
    keys: tuple[Array, ...]
    """The others agree with it in these, and in their group."""
    has_callees: bool = True


@dataclass
class Draft:
    """What a view builds, before it is sorted and cut."""

    cells: Cells
    screen_columns: list[str]
    """The few that a screen shows by default."""
    sort: str | None
    """The column that ranks the rows, largest first; None keeps them as they are."""
    parent: Array | None = None
    """In a tree, each row's parent row."""
    block: Array | None = None
    """Rows are sorted within blocks, and blocks by this number."""
    facts: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    details: dict[str, list[str]] = field(default_factory=dict)
    """In a summary: the columns that a section shows beside its ranking."""
    totals: dict[str, int] = field(default_factory=dict)
    """Where they are not the selection's."""
    members: list[Members] = field(default_factory=list)
    rows_left_out: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    """Those that are not in the catalogue."""


@dataclass
class ViewTable:
    view: str
    method: str
    measures: list[Measure]
    chosen: list[str]
    totals: dict[str, int]
    warnings: list[str]
    rows_left_out: int
    facts: dict[str, Any]
    draft: Draft
    draft_rows: Array
    """The draft's rows that are shown, in their final order."""
    other_methods: list["ViewTable"] = field(default_factory=list)
    """In a summary of a whole recording: the summaries of the methods after this one."""
    short_names: ShortNames = field(default_factory=ShortNames)

    @property
    def names(self) -> list[str]:
        """Of every column that the view has."""
        return list(self.draft.cells)

    @property
    def findings(self) -> list[Finding]:
        tables = [self, *self.other_methods]
        return worst_first(finding for table in tables for finding in table.draft.findings)

    def column(self, name: str) -> Array:
        result: Array = self.draft.cells[name][self.draft_rows]
        return result

    @property
    def columns(self) -> list[Column]:
        return list(map(self.described, self.chosen))

    def described(self, name: str) -> Column:
        of_events = (c for m in self.measures if m.event for c in of_measure(m) if c.name == name)
        column = self.draft.columns.get(name) or next(of_events, None) or column_named(name)
        if column.name in self._unlabelled_inclusive:
            column = column._replace(title=f"Inclusive {column.title}")
        has_ticks = any(each.unit == Unit.TICKS for each in self.measures)
        if has_ticks and column.unit == Unit.NANOSECONDS:
            return column._replace(unit=Unit.TICKS)
        return column

    @property
    def _unlabelled_inclusive(self) -> list[str]:
        """Measures with only an inclusive column have a bare name, which beside exclusive columns
        would pass for one of them."""
        if f"exclusive_{self.measures[0].name}" not in self.draft.cells:
            return []
        return [m.name for m in self.measures if m.scope == "inclusive" and not m.is_state]

    def describe_totals(self) -> str:
        """Such as "1.20 s, 1,200 samples"."""
        shown = dict.fromkeys([self.measures[0], METHODS[self.method].count])
        return ", ".join(
            _amount_in_words(self.totals[measure.name], measure)
            for measure in shown
            if measure in self.measures
        )

    def __len__(self) -> int:
        return len(self.draft_rows)

    def values(self, name: str, rows: slice | Array = slice(None)) -> list[Any]:
        cells = self.draft.cells[name][self.draft_rows[rows]]
        if cells.dtype == object:
            return list(cells.tolist())
        is_address = self.described(name).unit == Unit.ADDRESS
        return [None if v == NONE else hex(v) if is_address else v for v in cells.tolist()]

    def rows_at(self, rows: slice | Array, names: list[str]) -> list[Row]:
        columns = [self.values(name, rows) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def screen_rows(self, rows: slice | Array = slice(None)) -> list[Row]:
        """With every column. `short` has those whose text a screen shows in a shorter form."""
        result, short = self.rows_at(rows, self.names), self.short_names.of
        columns = [name for name in (*_OF_FUNCTIONS, *_OF_STACKS) if name in self.draft.cells]
        for row in result:
            for name in columns:
                if not isinstance(whole := row[name], str):
                    continue
                text = (
                    ";".join(map(short, whole.split(";"))) if name in _OF_STACKS else short(whole)
                )
                if text != whole:
                    row.setdefault("short", {})[name] = text
        return result

    def iter_rows(self, names: list[str] | None = None) -> Iterator[Row]:
        for start in range(0, len(self), 10_000):
            yield from self.rows_at(slice(start, start + 10_000), names or self.chosen)

    @property
    def rows(self) -> list[Row]:
        return list(self.iter_rows())


def on_screen(row: Row, column: str) -> Any:
    """A cell of one of `screen_rows`."""
    return row.get("short", {}).get(column, row[column])


def _amount_in_words(amount: int, measure: Measure) -> str:
    noun = measure.name.replace("_", " ")
    if measure.unit == Unit.COUNT:
        return counted(amount, noun.removesuffix("s"))
    # The unit already says "time" or "bytes".
    text = f"{format_value(amount, measure.unit)} {noun}"
    return text.removesuffix(" time").removesuffix(" bytes")
