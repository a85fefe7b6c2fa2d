"""Where the rows of each slice go: into Parquet parts, at once and for good."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cutaway.ingest.journal import Journal
from cutaway.model.columnar import Table
from cutaway.model.profile import EVENT_TABLES, TABLE_TYPES
from cutaway.model.store import Store
from cutaway.store.memory import MemoryStore
from cutaway.store.parts import PartsStore, write_part
from cutaway.store.unpacking import UnpackingFolder


def _write_all(contents: Iterable[bytes], paths: list[Path]) -> None:
    for content, path in zip(contents, paths, strict=True):
        path.write_bytes(content)


class Outputs:
    def __init__(self, journal: Journal, places: Sequence[Path | None]) -> None:
        self._journal, self._places = journal, places
        self._scratch: UnpackingFolder | None = None
        self._writer, self._writes = ThreadPoolExecutor(2), list[Future[None]]()
        self._parts: dict[str, list[Path]] = {}

    def log(self, tables: dict[str, Table]) -> None:
        """While the program runs."""
        folder = UnpackingFolder(*self._places)
        for name, table in self._events_of(tables).items():
            write_part(table, part := folder.path / name)
            self._journal.log(f"part.{name}", part.read_bytes())

    def keep(self, tables: dict[str, Table]) -> None:
        """Once the program has ended, and left a processor to write on during the next slice."""
        events = self._events_of(tables)
        self._await_writes()
        self._begin_writes(events)

    def _begin_writes(self, events: dict[str, Table]) -> None:
        self._writes += [
            self._writer.submit(write_part, table, self._new_part(name))
            for name, table in events.items()
        ]

    def _await_writes(self) -> None:
        while self._writes:
            self._writes.pop(0).result()

    def finish(self, tables: dict[str, Table]) -> tuple[Store, dict[str, Table]]:
        """Takes the last slice's tables. Gives the store, and the small tables. The store must not
        be asked anything before `close`."""
        for name in EVENT_TABLES:
            logged = f"part.{name}"
            if paths := [self._new_part(name) for _ in range(self._journal.count_logged(logged))]:
                self._writes.append(
                    self._writer.submit(_write_all, self._journal.logged(logged), paths)
                )
        store: Store
        if self._parts:
            self._begin_writes(self._events_of(tables))
            store = PartsStore(self._parts, keep_alive=self._scratch)
        else:
            store = MemoryStore(self._events_of(tables))
        small = {name: TABLE_TYPES[name].of() for name in tables if name not in EVENT_TABLES}
        return store, {name: self._journal.with_carried(name, none) for name, none in small.items()}

    def close(self) -> None:
        self._await_writes()
        self._writer.shutdown()

    def _events_of(self, tables: dict[str, Table]) -> dict[str, Table]:
        """Those that have rows, in time order. The other tables are small, and stay in memory."""
        events = {}
        for name, table in tables.items():
            if name not in EVENT_TABLES:
                self._journal.carry(name, self._journal.with_carried(name, table))
            elif len(table):
                events[name] = table.take(np.argsort(table.columns()["timestamp"], kind="stable"))
        return events

    def _new_part(self, name: str) -> Path:
        self._scratch = self._scratch or UnpackingFolder(*self._places)
        parts = self._parts.setdefault(name, [])
        parts.append(self._scratch.path / f"{name}-{len(parts)}.parquet")
        return parts[-1]
