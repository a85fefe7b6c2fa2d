"""Which rows outlast a slice of a recording without end, and what their new numbers are."""

from collections.abc import Mapping

import numpy as np

from cutaway.model.columnar import Array, lookup, new_rows


class Forgetting:
    def __init__(self, is_kept: Mapping[str, Array]) -> None:
        self.is_kept = is_kept
        """For each row of "processes", "threads", "contexts", "spans" and "stacks"."""
        self._new_rows = {table: new_rows(kept) for table, kept in is_kept.items()}

    def renumbered(self, table: str, rows: Array) -> Array:
        """NONE for those that are forgotten. Other tables keep their rows."""
        if table not in self._new_rows:
            return rows
        return lookup(self._new_rows[table], rows).astype(rows.dtype)

    def kept_of(self, table: str, values: Array) -> Array:
        """`values` has one for each row, though perhaps none yet for the latest."""
        result: Array = np.compress(self.is_kept[table][: len(values)], values, axis=0)
        return result
