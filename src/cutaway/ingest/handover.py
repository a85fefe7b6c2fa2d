"""Puts event tables into a profile's store."""

from dataclasses import replace

from cutaway.model.columnar import Table
from cutaway.model.profile import EVENT_TABLES, Profile
from cutaway.model.scan import Scan
from cutaway.store.memory import MemoryStore


def events_of(profile: Profile, table: str) -> Table:
    return EVENT_TABLES[table].of(**profile.store.rows(Scan(table)))


def with_events(profile: Profile, **tables: Table) -> Profile:
    for table in tables.values():
        table.columns()["context"][:] = table.columns()["thread"]
    kept = {
        name: events_of(profile, name)
        for name in EVENT_TABLES
        if name not in tables and profile.store.size(name)
    }
    return replace(profile, store=MemoryStore(kept | tables))
