"""A question to a store: which rows of an event table, with which columns, and how to sum them.

    scan = Scan("waits").keeping("thread", is_chosen).adding(long="blocked_time > 1000")
    store.group(scan, ["stack"], time=total("blocked_time"), count=total("long::INTEGER"))

Expressions are SQL over the table's documented columns, in which "no value" is NULL.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cutaway.model.columnar import Array


class Where(NamedTuple):
    condition: str
    any_of: frozenset[str] = frozenset()
    """If all that it asks is that one of these amounts is not zero. Their sums do without it."""


def with_any_of(amounts: Sequence[str]) -> Where:
    return Where(" OR ".join(f'"{name}" != 0' for name in amounts), frozenset(amounts))


class Keep(NamedTuple):
    column: str
    is_kept: Array
    exempt: str = "false"
    """A condition, for rows that stay anyway."""


class Add(NamedTuple):
    expressions: Mapping[str, str]


class LookUp(NamedTuple):
    column: str
    arrays: Mapping[str, Array]


Step = Where | Keep | Add | LookUp


@dataclass(frozen=True, eq=False)
class Scan:
    """Each step works on what the one before it left."""

    table: str
    steps: tuple[Step, ...] = ()

    def _then(self, step: Step) -> "Scan":
        return Scan(self.table, (*self.steps, step))

    @property
    def keeps_nothing(self) -> bool:
        """Whether that is plain without a look at the rows."""
        return any(
            isinstance(step, Keep) and step.exempt == "false" and not step.is_kept.any()
            for step in self.steps
        )

    def where(self, condition: str | Where) -> "Scan":
        return self._then(Where(condition) if isinstance(condition, str) else condition)

    def keeping(self, column: str, is_kept: Array, exempt: str = "false") -> "Scan":
        """The rows whose id in a column has True in `is_kept`, and any that are `exempt`."""
        return self._then(Keep(column, is_kept, exempt))

    def adding(self, /, **expressions: str) -> "Scan":
        """More columns. One that has the name of another takes its place."""
        return self._then(Add(expressions)) if expressions else self

    def looking_up(self, column: str, /, **arrays: Array) -> "Scan":
        """Like `adding`, with an array's integer at the id in a column."""
        return self._then(LookUp(column, arrays)) if arrays else self


class Aggregate(NamedTuple):
    """Only those that can be worked out piece by piece, and so by several machines."""

    function: Literal["sum", "min", "max"]
    expression: str
    is_real: bool = False


def total(expression: str, is_real: bool = False) -> Aggregate:
    """0 if there are no values."""
    return Aggregate("sum", expression, is_real)


def least(expression: str) -> Aggregate:
    """NONE if there are no values."""
    return Aggregate("min", expression)


def most(expression: str) -> Aggregate:
    """NONE if there are no values."""
    return Aggregate("max", expression)
