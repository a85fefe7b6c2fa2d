"""SQL over a profile's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.store.database import connect
from cutaway.store.driver import duckdb
from cutaway.store.tables import expose


@contextmanager
def run_sql(
    profile: ProfileData, query: str
) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Column names, and rows."""
    with connect() as database:
        tables = expose(database, profile)
        try:
            database.execute(query)
            names = [column[0] for column in database.description or []]
            yield names, iter(database.fetchone, None) if names else iter(())
        except duckdb.Error as error:
            reason = " ".join(str(error).split("\n\n")[0].split())
            raise CutawayError(f"{reason} (the tables are {', '.join(tables)})") from error
