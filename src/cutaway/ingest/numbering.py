"""Row numbers for 64-bit ids. They are given out once, so a slice can be written at once."""

import numpy as np

from cutaway.ingest.journal import Journal
from cutaway.model.columnar import NONE, Array

_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LEAST_ROOM = 64


class Numbering:
    """A hash table, searched for many ids at once. Its cost goes by those, and not by its size."""

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal, self._name = journal, name
        self._hold(np.frombuffer(b"".join(journal.logged(name)), np.uint64))

    def __len__(self) -> int:
        return self._count

    @property
    def ids(self) -> Array:
        """In rising order."""
        return np.sort(self._id_of_row[: self._count])

    def rows(self, ids: Array) -> Array:
        """New ids get the next rows in the order in which they come, which keeps related rows
        close."""
        ids = ids.astype(np.uint64)
        rows = self.find(ids)
        if len(unknown := np.flatnonzero(rows == NONE)):
            rows[unknown] = self._add(ids[unknown])
        return rows

    def find(self, ids: Array) -> Array:
        """NONE for an id that has no row."""
        return self._search(ids.astype(np.uint64, copy=False))[1]

    def keep(self, is_kept: Array) -> None:
        """The others are forgotten, and the rows close up."""
        self._hold(self._id_of_row[: self._count][is_kept[: self._count]])

    def _hold(self, ids: Array, more: int = 0) -> None:
        """Begins again with these distinct ids, and room for so many more."""
        self._count = len(ids)
        room = 1 << (len(ids) + more + _LEAST_ROOM).bit_length()
        self._id_of_row = np.zeros(room, np.uint64)
        self._id_of_row[: len(ids)] = ids
        self._row_in_slot = np.full(2 * room, NONE, np.int32)
        self._search(ids, offered=np.arange(len(ids), dtype=np.int32))

    def _add(self, ids: Array) -> Array:
        """For ids that have no row, and may be repeated."""
        start = self._count
        if start + len(ids) > len(self._id_of_row):
            self._hold(self._id_of_row[:start], len(ids))
        # Each gets a row for the time being, and its repeats find that of the first.
        offered = np.arange(start, start + len(ids), dtype=np.int32)
        self._id_of_row[start : start + len(ids)] = ids
        slots, row_of_first = self._search(ids, offered)
        is_first = row_of_first == offered
        rows: Array = (start - 1 + np.cumsum(is_first, dtype=np.int32))[row_of_first - start]
        new_ids = ids[is_first]
        self._count += len(new_ids)
        self._id_of_row[start : self._count], self._row_in_slot[slots] = new_ids, rows
        self._journal.log(self._name, new_ids.tobytes())
        return rows

    def _search(self, ids: Array, offered: Array | None = None) -> tuple[Array, Array]:
        """Each id's slot and row. One that comes to an empty slot puts its offered row there."""
        table = self._row_in_slot
        slot_bits = len(table).bit_length() - 1
        slots = (ids * _GOLDEN_MULTIPLIER >> np.uint64(64 - slot_bits)).view(np.int64)
        rows = np.empty(len(ids), np.int32)
        seeking: Array | slice = slice(None)
        while len(slot := slots[seeking]):
            row = table.take(slot)
            if offered is not None:
                # Of several that want one slot, the last to be assigned stays.
                claiming = np.flatnonzero(row == NONE)[::-1]
                table[slot[claiming]] = offered[seeking][claiming]
                row = table.take(slot)
            rows[seeking] = row
            others = np.flatnonzero((self._id_of_row.take(row) != ids[seeking]) & (row != NONE))
            seeking = others if isinstance(seeking, slice) else seeking[others]
            slots[seeking] = (slot[others] + 1) % len(table)
        return slots, rows
