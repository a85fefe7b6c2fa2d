"""Row numbers for 64-bit ids. They are given out once, so a slice can be written at once."""

import numpy as np

from cutaway.ingest.journal import Journal
from cutaway.model.columnar import NONE, Array


class Numbering:
    def __init__(self, journal: Journal, name: str) -> None:
        self._journal, self._name = journal, name
        ids = np.frombuffer(b"".join(journal.logged(name)), np.uint64)
        order = np.argsort(ids)
        self._sorted_ids, self._rows = ids[order], order.astype(np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def ids(self) -> Array:
        return self._sorted_ids

    def rows(self, ids: Array) -> Array:
        """New ids get the next rows in the order in which they come, which keeps related rows
        close."""
        ids = ids.astype(np.uint64)
        starts_run = np.append(True, ids[1:] != ids[:-1])[: len(ids)]
        distinct, first, inverse = np.unique(
            ids[starts_run], return_index=True, return_inverse=True
        )
        place = np.searchsorted(self._sorted_ids, distinct)
        rows = self._rows_at(place, distinct)
        new = np.flatnonzero(rows == NONE)
        if len(new):
            in_order = new[np.argsort(first[new])]
            rows[in_order] = len(self) + np.arange(len(new))
            self._journal.log(self._name, distinct[in_order].tobytes())
            self._sorted_ids = np.insert(self._sorted_ids, place[new], distinct[new])
            self._rows = np.insert(self._rows, place[new], rows[new])
        result: Array = rows[inverse][np.cumsum(starts_run) - 1]
        return result

    def find(self, ids: Array) -> Array:
        """NONE for an id that has no row."""
        ids = ids.astype(np.uint64)
        return self._rows_at(np.searchsorted(self._sorted_ids, ids), ids)

    def _rows_at(self, place: Array, ids: Array) -> Array:
        if not len(self):
            return np.full(len(ids), NONE, np.int32)
        place = np.minimum(place, len(self) - 1)
        return np.where(self._sorted_ids[place] == ids, self._rows[place], np.int32(NONE))

    def keep(self, is_kept: Array) -> None:
        """The others are forgotten, and the rows close up."""
        stays, new_rows = is_kept[self._rows], np.cumsum(is_kept, dtype=np.int32) - 1
        self._sorted_ids, self._rows = self._sorted_ids[stays], new_rows[self._rows[stays]]
