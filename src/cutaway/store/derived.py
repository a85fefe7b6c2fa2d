"""Events that are those of other stores, with some left out or renumbered."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cutaway.model.columnar import Array
from cutaway.model.profile import EVENT_TABLES
from cutaway.model.scan import Scan
from cutaway.model.store import Attach, Store
from cutaway.store.sql import SqlStore, select_scan


class Member(NamedTuple):
    store: Store
    change: Callable[[Scan], Scan]
    """Applied to each table."""


class DerivedStore(SqlStore):
    def __init__(self, *members: Member) -> None:
        self._members = members

    def size(self, table: str) -> int:
        return sum(member.store.size(table) for member in self._members)

    def source(self, table: str, attach: Attach) -> str:
        return " UNION ALL ".join(
            f"({select_scan(member.store, member.change(Scan(table)), attach)})"
            for member in self._members
            if member.store.size(table)
        )


def renumbered(scan: Scan, new_ids: Mapping[str, Array | int]) -> Scan:
    """For each table that is referred to: the new id of each row, or what to add to the old."""
    for column in EVENT_TABLES[scan.table].schema():
        new = new_ids.get(column.metadata.get("refers_to", ""))
        if isinstance(new, int):
            scan = scan.adding(**{column.name: f'"{column.name}" + {new}'})
        elif new is not None:
            scan = scan.looking_up(column.name, **{column.name: new.astype("int32")})
    return scan
