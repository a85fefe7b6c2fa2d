"""From the keys in a store's files to the ids of a profile."""

import numpy as np

from cutaway.model.columnar import NONE, Array


class KeyIndex:
    def __init__(self, keys: Array) -> None:
        """The key of each row, or NONE if it has none."""
        ids = np.flatnonzero(keys != NONE).astype(np.int32)
        self.ids = ids[np.argsort(keys[ids])]
        self.keys = keys[self.ids]

    def find(self, keys: Array) -> Array:
        """NONE for a key that no row has."""
        if not len(self.keys):
            return np.full(len(keys), NONE, np.int32)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.ids[place], np.int32(NONE))

    def rows(self, keys: Array) -> Array:
        """For keys that must have a row."""
        if ((found := self.find(keys)) == NONE).any():
            raise ValueError("a slice refers to a row that it lacks")
        return found
