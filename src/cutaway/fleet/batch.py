"""Some of a store's files, as one engine's worker reads them."""

import glob
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from cutaway.fleet.layout import MILLISECOND, FileName
from cutaway.fleet.places import Place
from cutaway.fleet.schema import COLUMNS, VERSION, RowKind
from cutaway.model.errors import CutawayError
from cutaway.store.database import Database, literal, small_database
from cutaway.store.driver import duckdb
from cutaway.store.sql import UnreadableError

T = TypeVar("T")
FORBIDDEN = "may not be read"
_MINUTE, _ROWS_IN_A_MINUTE = 60 * 10**9, 5000


class Part(NamedTuple):
    number: int
    """Among all that are being read."""
    name: FileName
    within: tuple[int, int] | None
    """Set if only the slices whose middles lie in this count."""


@dataclass(frozen=True)
class Batch:
    place: Place
    parts: list[Part]

    def rows(self) -> str:
        """What to put after FROM. It adds the columns `file`, a part's number, and `row`."""
        local = self.place.local_files([part.name.path for part in self.parts])
        file_of = dict(zip(self.parts, local, strict=True))
        by_stretch = defaultdict(list)
        for part in self.parts:
            by_stretch[part.within].append(part)
        selects = []
        for within, parts in by_stretch.items():
            files = ", ".join(literal(glob.escape(file_of[part])) for part in parts)
            middle = "slice_begin // 2 + slice_end // 2"
            condition = "true"
            if within:  # The code of a joined file is of no slice.
                condition = f"coalesce({middle} >= {within[0]} AND {middle} < {within[1]}, true)"
            selects.append(
                f"SELECT {', '.join(COLUMNS)}, file_row_number AS row, "
                f"{_number_of_file([part.number for part in parts])} AS file "
                f"FROM read_parquet([{files}], hive_partitioning = false) WHERE {condition}"
            )
        return f"({' UNION ALL '.join(selects)})"

    @property
    def size(self) -> int:
        """A guess at its rows."""
        minutes = sum(1 + (part.name.end - part.name.begin) // _MINUTE for part in self.parts)
        return minutes * _ROWS_IN_A_MINUTE

    def run(self, work: Callable[[Database], T]) -> T:
        """On this thread alone: the engine has others for other batches."""
        with small_database() as database:
            return work(database)


def _number_of_file(numbers: list[int]) -> str:
    """A look-up for each row costs a quarter of a scan, so it is avoided where it can be."""
    if numbers == list(range(numbers[0], numbers[0] + len(numbers))):
        return f"file_index::INTEGER + {numbers[0]}"
    return f"{numbers}[file_index::INTEGER + 1]"


class Trouble(NamedTuple):
    """With a batch, in place of its result."""

    gone: list[FileName]
    unreadable: dict[FileName, str]
    """With the reason."""


def attempt(work: Callable[[Batch], T], batch: Batch) -> T | Trouble:
    try:
        return work(batch)
    except (duckdb.Error, UnreadableError, OSError, ValueError) as error:
        trouble = _trouble_with(batch)
        if trouble.gone or trouble.unreadable:
            return trouble
        reason = str(error).partition("\n")[0][:200]
        raise CutawayError(f"{batch.place} cannot be read: {reason}") from error


def gone_from(batch: Batch) -> list[FileName]:
    """It raises if the place does not answer, as then no file is to blame."""
    folders = {part.name.path.rpartition("/")[0] for part in batch.parts}
    present = {f"{folder}/{each}" for folder in folders for each in batch.place.entries(folder)}
    return [part.name for part in batch.parts if part.name.path not in present]


def _trouble_with(batch: Batch) -> Trouble:
    if gone := gone_from(batch):
        return Trouble(gone, {})
    for is_thorough in (False, True):
        if faults := _faults(batch, is_thorough):
            # Compaction may have taken one since the listing, which says nothing against it.
            return Trouble(gone, {}) if (gone := gone_from(batch)) else Trouble([], faults)
    return Trouble([], {})


def _faults(batch: Batch, is_thorough: bool) -> dict[FileName, str]:
    """By halving, since few files are bad."""
    if not (fault := _fault(batch, is_thorough)):
        return {}
    if len(batch.parts) == 1:
        return {batch.parts[0].name: fault}
    half = len(batch.parts) // 2
    first, second = (
        Batch(batch.place, parts) for parts in (batch.parts[:half], batch.parts[half:])
    )
    return _faults(first, is_thorough) | _faults(second, is_thorough)


def has_misnamed(batch: Batch, database: Database, rows: str) -> bool:
    """A copy under another recorder's name, or another time's, would count twice."""
    names = {part.number: part.name for part in batch.parts}
    found = database.execute(
        f"SELECT file, recorder, min(slice_begin), max(slice_begin) FROM {rows} "
        f"WHERE kind = '{RowKind.SLICE}' GROUP BY ALL"
    ).fetchall()
    return any(
        recorder != names[file].recorder
        or first < names[file].begin
        or last - MILLISECOND > names[file].end
        for file, recorder, first, last in found
    )


def _fault(batch: Batch, is_thorough: bool) -> str | None:
    version = f"max(if(kind = '{RowKind.SLICE}', (details ->> 'version')::INTEGER, NULL))"
    checks = [version, "count(*) FILTER (up < 0 OR up > row)"]
    checks += [f"max(hash({', '.join(COLUMNS)}))"] * is_thorough
    try:
        ((newest, orphans, *_),) = batch.run(
            lambda database: database.execute(
                f"SELECT {', '.join(checks)} FROM {batch.rows()}"
            ).fetchall()
        )
        is_misnamed = batch.run(lambda database: has_misnamed(batch, database, batch.rows()))
    except (duckdb.BinderException, duckdb.ConversionException):
        return "is not a slice"
    except duckdb.Error as error:
        return FORBIDDEN if "Permission denied" in str(error) else "is cut short or damaged"
    if (newest or 0) > VERSION:
        return "needs a newer Cutaway"
    if is_misnamed:
        return "has the name of another slice"
    return "is cut short or damaged" if orphans else None
