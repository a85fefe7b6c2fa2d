"""A tree of stacks as a file has it: each row has a frame's key, and how far `up` its caller is."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cutaway.fleet.schema import RowKind, Rows
from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.tree import Tree
from cutaway.store.keys import of_paths

NODE_COLUMNS = ", ".join(f"coalesce({name}, {NONE}) AS {name}" for name in ("up", "frame", "stack"))
"""What to select for `Nodes.from_rows`."""


class Nodes(NamedTuple):
    parent: Array
    frame: Array
    """A key."""
    stack: Array
    """The key by which events know it, or NONE if none does."""

    @classmethod
    def from_rows(cls, up: Array, frame: Array, stack: Array) -> Self:
        """Those of one file or several, in their order. `up` is 0 for a root."""
        place = np.arange(len(up), dtype=np.int32)
        if ((up < 0) | (up > place)).any():
            raise ValueError("a stack's caller is missing")
        return cls(np.where(up == 0, np.int32(NONE), place - up), frame, stack)

    @classmethod
    def joined(cls, trees: Sequence[Self]) -> Self:
        """With each path once."""
        starts = np.cumsum([0, *(len(each.parent) for each in trees)])
        parent = np.concatenate(
            [
                np.where(each.parent == NONE, NONE, each.parent + start)
                for each, start in zip(trees, starts, strict=False)
            ]
        ).astype(np.int32)
        frame = np.concatenate([each.frame for each in trees])
        stack = np.concatenate([each.stack for each in trees])
        paths = of_paths(Tree(parent), frame)
        distinct, new = np.unique(paths, return_inverse=True)
        first = np.empty(len(distinct), np.int32)
        first[new] = np.arange(len(new), dtype=np.int32)  # Any of its rows will do.
        known = np.full(len(first), NONE)
        known[new[stack != NONE]] = stack[stack != NONE]
        return cls(lookup(new, parent[first]).astype(np.int32), frame[first], known)

    def leading_to(self, is_wanted: Array) -> Self:
        """Only these and their callers. The work goes by what is kept."""
        is_kept, nodes = is_wanted.copy(), np.flatnonzero(is_wanted)
        while len(nodes):
            nodes = self.parent[nodes]
            nodes = nodes[(nodes != NONE) & ~is_kept[nodes]]
            is_kept[nodes] = True
        kept = np.flatnonzero(is_kept)
        parent = self.parent[kept]
        parent = np.where(parent == NONE, NONE, np.searchsorted(kept, parent)).astype(np.int32)
        return type(self)(
            parent, self.frame[kept], np.where(is_wanted[kept], self.stack[kept], NONE)
        )

    def rows(self) -> Rows:
        return Rows.of_kind(RowKind.NODE, **self.columns())

    def columns(self) -> dict[str, Array]:
        """Depth first, so that most follow their caller at once."""
        place = Tree(self.parent).preorder()
        up = np.where(self.parent == NONE, 0, place - lookup(place, self.parent))
        order = np.argsort(place)
        return {"up": up[order], "frame": self.frame[order], "stack": self.stack[order]}
