"""Tables as parallel arrays. A row's id is its index; -1 and None mean "no value"."""

from array import array
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NONE = -1


def _column(dtype: type, sql_type: str, blank: object, **more: object) -> Any:
    return field(metadata={"dtype": dtype, "sql_type": sql_type, "blank": blank, **more})


def number() -> Any:
    return _column(np.int64, "BIGINT", NONE)


def real() -> Any:
    return _column(np.float64, "DOUBLE", 0.0)


def change() -> Any:
    """A number that may be negative, and is never missing."""
    return _column(np.int64, "BIGINT", 0)


def small_number() -> Any:
    return _column(np.int32, "INTEGER", NONE)


def reference(table: str, optional: bool = False) -> Any:
    return _column(np.int32, "INTEGER", NONE, refers_to=table, optional=optional)


def flag() -> Any:
    return _column(np.bool_, "BOOLEAN", False)


def text(optional: bool = False) -> Any:
    return _column(object, "VARCHAR", None if optional else "")


def blob() -> Any:
    return _column(object, "BLOB", None)


@dataclass(frozen=True, eq=False)
class Table:
    @classmethod
    def schema(cls) -> tuple[Field[Any], ...]:
        return fields(cls)

    @classmethod
    def of(cls, length: int = 0, /, **columns: Any) -> Self:
        """A table from some of its columns; the rest are blank."""
        length = len(next(iter(columns.values()))) if columns else length
        return cls(
            **{
                column.name: np.asarray(columns[column.name], column.metadata["dtype"])
                if column.name in columns
                else np.full(length, column.metadata["blank"], column.metadata["dtype"])
                for column in cls.schema()
            }
        )

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        return cls.of(
            **{
                column.name: [row.get(column.name, column.metadata["blank"]) for row in rows]
                for column in cls.schema()
            }
        )

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        return cls(
            **{
                column.name: np.concatenate([getattr(table, column.name) for table in tables])
                for column in cls.schema()
            }
        )

    def columns(self) -> dict[str, Array]:
        return {column.name: getattr(self, column.name) for column in self.schema()}

    def take(self, rows: Array) -> Self:
        if np.asarray(rows).dtype == bool:  # Otherwise each column would search it again.
            rows = np.flatnonzero(rows)
        return type(self)(**{name: values[rows] for name, values in self.columns().items()})

    def __len__(self) -> int:
        return len(getattr(self, self.schema()[0].name))


T = TypeVar("T", bound=Table)


class TableBuilder(Generic[T]):
    """Collects a table's rows, one for each distinct key."""

    def __init__(self, table: type[T]) -> None:
        self._table = table
        self._ids: dict[Hashable, int] = {}
        self.rows: list[dict[str, Any]] = []

    def add(self, key: Hashable = None, /, **row: Any) -> int:
        """The id of the row with this key, which by default is the whole row."""
        row_id = self._ids.setdefault(key or tuple(row.items()), len(self.rows))
        if row_id == len(self.rows):
            self.rows.append(row)
        return row_id

    def value(self, column: str, row_id: int) -> int:
        return int(self.rows[row_id][column])

    def finish(self) -> T:
        return self._table.from_rows(self.rows)


class ColumnBuilder(Generic[T]):
    """Collects a table of numbers in a tenth of a TableBuilder's memory, repeats and all."""

    def __init__(self, table: type[T], first_rows: T | None = None) -> None:
        self._table, columns = table, (first_rows or table.of()).columns()
        self._columns = {name: array("q", values.tolist()) for name, values in columns.items()}

    def add(self, **row: int) -> int:
        for name, values in self._columns.items():
            values.append(row.get(name, NONE))
        return len(values) - 1

    def value(self, column: str, row_id: int) -> int:
        return int(self._columns[column][row_id])

    def row(self, row_id: int) -> dict[str, int]:
        return {name: values[row_id] for name, values in self._columns.items()}

    def take(self, rows: Array) -> T:
        columns = self._columns.items()
        return self._table.of(**{name: np.asarray(each)[rows] for name, each in columns})

    def finish(self) -> T:
        return self._table.of(**{name: np.array(each) for name, each in self._columns.items()})


def lookup(values: Array, ids: Array) -> Array:
    """values[ids], with no value where there is no id."""
    blank = np.full(1, None if values.dtype == object else NONE).astype(values.dtype)
    result: Array = np.concatenate([values, blank])[ids]
    return result


def new_rows(is_kept: Array) -> Array:
    """Each row's id among those that are kept, or NONE."""
    return np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, np.int32(NONE))


def _packed(columns: Sequence[Array]) -> tuple[Array, int] | None:
    """One number for each row, in the rows' order, and a bound on them; if that fits a word."""
    key, bound = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        low, high = int(column.min()), int(column.max())
        bound *= high - low + 1
        if bound * len(key) >= 2**62 or high >= 2**62:
            return None
        if high > low:
            key *= high - low + 1
            key += column.astype(np.int64, copy=False)
            key -= low
    return key, bound


def _narrowed(column: Array) -> Array:
    """Times are often multiples of one period."""
    return column // max(np.gcd.reduce(column), 1) if column.dtype.kind == "i" else column


def order_of(*columns: Array) -> Array:
    """A stable argsort of rows of integers. Sorting plain words is ten times as fast."""
    count = len(columns[0])
    if not count or not (packed := _packed(columns) or _packed(list(map(_narrowed, columns)))):
        return np.lexsort(columns[::-1])
    bits = (count - 1).bit_length()
    result: Array = np.sort(packed[0] << bits | np.arange(count)) & (1 << bits) - 1
    return result


def distinct(*columns: Array) -> tuple[Array, Array]:
    """For rows of integers: the first row of each value, and each row's number among those."""
    count = len(columns[0])
    if count and (packed := _packed(columns)):
        key, bound = packed
        if bound <= 4 * count:
            first = np.full(bound, count)
            np.minimum.at(first, key, np.arange(count))
            return first[first < count], (np.cumsum(first < count) - 1)[key]
        columns = (key,)
    order = order_of(*columns)
    is_first = np.arange(count) == 0
    for column in columns:
        ordered = column[order]
        is_first[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(count, np.int64)
    numbers[order] = np.cumsum(is_first) - 1
    return order[is_first], numbers


def rows_by(keys: Array) -> dict[int, Array]:
    """The rows that have each key, in their order."""
    order = order_of(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-2))
    return dict(zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))


def _combine_by(operation: np.ufunc, keys: Array, values: Array, count: int) -> Array:
    result = np.zeros((count, *values.shape[1:]), values.dtype, order="F")
    if values.ndim == 1:
        operation.at(result, keys, values)
    else:  # NumPy's fast path takes one dimension only.
        for column in range(values.shape[1]):
            operation.at(result[:, column], keys, values[:, column])
    return result


def sum_by(keys: Array, values: Array, count: int) -> Array:
    """Exact sums of values (rows of a matrix, or numbers) for each key below count."""
    return _combine_by(np.add, keys, values, count)


def max_by(keys: Array, values: Array, count: int) -> Array:
    """Likewise the largest, or 0."""
    return _combine_by(np.maximum, keys, values, count)
