"""The one way to a profile's events, which may be far more than fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cutaway.model.columnar import Array
from cutaway.model.scan import Aggregate, Scan

T = TypeVar("T")
Attach = Callable[[Mapping[str, Array]], str]
"""Makes arrays visible to a statement, and gives the name of that table."""


class Store(ABC):
    """A new kind derives from `cutaway.store.sql.SqlStore`, which needs `size` and `source`."""

    is_costly = False
    """Whether a look at every row takes so long that a view should do without where it can."""

    @abstractmethod
    def size(self, table: str) -> int:
        """How many rows it has, at most."""

    @abstractmethod
    def source(self, table: str, attach: Attach) -> str:
        """A SELECT of a table that has rows, with every documented column."""

    @abstractmethod
    def group(
        self, scan: Scan, by: Sequence[str], having: str = "true", /, **values: Aggregate
    ) -> dict[str, Array]:
        """A row for each value of the columns `by`, in no order; or just one, if there are none.

        `having` is a condition on the result's columns."""

    @abstractmethod
    def rows(
        self,
        scan: Scan,
        columns: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
    ) -> dict[str, Array]:
        """Single events, by default with all their columns. The caller must bound their number."""

    @abstractmethod
    def parts(self, table: str, folder: Path) -> list[Path]:
        """A table as Parquet files. Those that do not exist yet are written into the folder."""

    def steadily(self, read: Callable[[], T]) -> T:
        """For whoever uses `source` itself. It reads again if files have moved meanwhile."""
        return read()

    def warnings(self) -> list[str]:
        """What it has had to leave out. That may grow with each question."""
        return []

    def full_columns(self, table: str) -> frozenset[str]:
        """Those that are known to have a value in every row, without a question to it."""
        return frozenset()

    def lasting_keys(self, table: str) -> Array | None:
        """For processes, threads and spans: what each is known by in other stretches of time."""
        return None

    def totals(self, scan: Scan, /, **values: Aggregate) -> dict[str, int]:
        return {name: int(each[0]) for name, each in self.group(scan, [], **values).items()}
