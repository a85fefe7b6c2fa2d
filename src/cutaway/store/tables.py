"""A profile's tables as docs/file-format.md describes them, for the file and for `sql`."""

from collections.abc import Container, Iterator

from cutaway.model.columnar import Array, Table
from cutaway.model.profile import EVENT_TABLES, TABLE_TYPES, ProfileData
from cutaway.model.scan import Scan
from cutaway.store.database import Database, attacher, ids_of, select_table
from cutaway.store.keys import KEYED_TABLES, content_keys
from cutaway.store.sql import select_scan

TABLES = TABLE_TYPES | EVENT_TABLES
_REFERRED_TO = {
    column.metadata.get("refers_to") for table in TABLES.values() for column in table.schema()
}


def with_identities(profile: ProfileData) -> Iterator[tuple[str, Table, dict[str, Array]]]:
    """Each table that is in memory: its name, itself, and its `id` and `key` if it has them."""
    keys = content_keys(profile)
    for name, table in profile.tables().items():
        identities = {"id": ids_of(table)} if name in _REFERRED_TO else {}
        yield name, table, identities | ({"key": keys[name]} if name in KEYED_TABLES else {})


def expose(database: Database, profile: ProfileData, names: Container[str] = TABLES) -> list[str]:
    """Makes these tables visible, and gives their names. Each takes a few milliseconds."""
    selects = {
        name: select_table(table, attacher(database, name), **identities)
        for name, table, identities in with_identities(profile)
        if name in names
    }
    selects |= {
        name: select_scan(profile.store, Scan(name), attacher(database, name))
        for name in EVENT_TABLES
        if name in names
    }
    for name, select in selects.items():
        database.execute(f"CREATE TEMP VIEW {name} AS {select}")
    return list(selects)
