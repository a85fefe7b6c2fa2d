"""Events that are few enough to keep in memory."""

from collections.abc import Mapping

from cutaway.model.columnar import NONE, Table
from cutaway.model.store import Attach
from cutaway.store.database import select_table
from cutaway.store.sql import SqlStore


class MemoryStore(SqlStore):
    def __init__(self, tables: Mapping[str, Table]) -> None:
        self.tables = dict(tables)

    def size(self, table: str) -> int:
        return len(self.tables.get(table, ()))

    def full_columns(self, table: str) -> frozenset[str]:
        columns = self.tables[table].columns() if table in self.tables else {}
        return frozenset(name for name, values in columns.items() if NONE not in values)

    def source(self, table: str, attach: Attach) -> str:
        return select_table(self.tables[table], attach)

    def _in_time_order(self, table: str, attach: Attach) -> str:
        return self.source(table, attach)
