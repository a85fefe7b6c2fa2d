"""A forest as a parent array, with the passes that views are made of.

Each pass handles a whole level at a time, so it costs no Python work for each node. There may
be millions of nodes, so ids have 32 bits, and what is needed only for a while is a level's size.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, order_of


class Tree:
    def __init__(self, parent: Array) -> None:
        """`parent` holds NONE for a root, and must have no cycle."""
        self.parent = parent

    def __len__(self) -> int:
        return len(self.parent)

    @cached_property
    def depth(self) -> Array:
        # Each round doubles how far every node has climbed. NONE reads the extra last place.
        depth: Array = np.append(self.parent != NONE, False).astype(np.int32)
        ancestor = np.append(self.parent, [NONE]).astype(np.int32)
        for _ in range(len(self).bit_length() + 1):
            depth += depth[ancestor]
            ancestor = ancestor[ancestor]
            if ancestor.max() == NONE:
                return depth[:-1]
        raise ValueError("a stack is its own caller")

    @cached_property
    def levels(self) -> list[Array]:
        # NumPy sorts narrow integers by counting.
        depth = self.depth.astype(np.min_scalar_type(self.depth.max(initial=0)))
        order = np.argsort(depth, kind="stable").astype(np.int32)
        bounds = [0, *np.cumsum(np.bincount(depth)).tolist()]
        return [order[start:end] for start, end in pairwise(bounds)]

    def along_paths(self, operation: np.ufunc, values: Array) -> Array:
        """Combine each node's value with those of all its ancestors."""
        result = values.copy()
        for level in self.levels[1:]:
            result[level] = operation(result[self.parent[level]], result[level])
        return result

    def nearest(self, is_chosen: Array) -> Array:
        """Each node itself if it is chosen, or else its nearest chosen ancestor, or NONE."""
        result = np.where(is_chosen, np.arange(len(self), dtype=np.int32), NONE)
        for level in self.levels[1:]:
            others = level[~is_chosen[level]]
            result[others] = result[self.parent[others]]
        return result

    def of_parent(self, values: Array) -> Array:
        """The parent's value for each node; False or NONE for a root."""
        if values.dtype == bool:
            result: Array = values[self.parent] & (self.parent != NONE)
            return result
        return lookup(values, self.parent)

    @cached_property
    def size(self) -> Array:
        size = np.ones(len(self), np.int32)
        for level in self.levels[:0:-1]:
            np.add.at(size, self.parent[level], size[level])
        return size

    def preorder(self, rank: Array | None = None) -> Array:
        """Each node's place in a depth-first walk that takes siblings by rising rank."""
        place = np.full(len(self) + 1, -1, np.int32)  # The last is that of the roots' parent.
        for level in self.levels:
            parent = self.parent[level]
            order = (
                np.argsort(parent, kind="stable") if rank is None else order_of(parent, rank[level])
            )
            level, parent = level[order], parent[order]
            size = self.size[level]
            before = np.cumsum(size) - size
            is_eldest = np.append(True, parent[1:] != parent[:-1])
            place[level] = place[parent] + 1 + before - np.maximum.accumulate(before * is_eldest)
        return place[:-1]

    @cached_property
    def _place(self) -> Array:
        return self.preorder()

    def subtree_sums(self, values: Array) -> Array:
        if values.ndim == 2:
            sums: Array = np.empty(values.shape, np.int64, order="F")
            for column, of_column in zip(values.T, sums.T, strict=True):
                of_column[:] = self.subtree_sums(column)
            return sums
        running = np.zeros(len(self) + 1, np.int64)
        running[1:][self._place] = values
        np.cumsum(running, out=running)
        result: Array = running[self._place + self.size]
        result -= running[self._place]
        return result

    def leading_to(self, nodes: Array) -> Array:
        """Whether each node is one of these, or an ancestor of one."""
        result = np.zeros(len(self), bool)
        result[nodes] = True
        for level in self.levels[:0:-1]:
            result[self.parent[level[result[level]]]] = True
        return result

    def pruned(self, is_kept: Array) -> tuple["Tree", Array]:
        """Drop whole subtrees. Also gives the new ids."""
        new = _numbered(is_kept)
        if is_kept.all():
            return self, new
        tree = Tree(lookup(new, self.parent[is_kept]))
        tree.depth = self.depth[is_kept]
        return tree, new

    def outermost(self, keys: Array, nodes: Array | slice = slice(None)) -> Array:
        """Whether no ancestor has a node's key: summing over these counts recursion once."""
        # In a depth-first walk, a subtree is a stretch. Each key gets a walk of its own.
        place, walk = self._place[nodes], len(self) + 1
        start = keys.astype(np.int64)
        start *= walk
        start += place
        start.sort()
        position = np.empty(len(self), np.int32)
        position[place] = np.arange(len(keys), dtype=np.int32)
        order = position[start % walk]
        covered = start + self.size[nodes][order]
        np.maximum.accumulate(covered, out=covered)
        result = np.ones(len(keys), bool)
        result[order[1:]] = start[1:] >= covered[:-1]
        return result

    def merged(self, labels: Array) -> tuple["Tree", Array, Array]:
        """Join nodes whose paths have the same labels.

        Returns the new tree (parents first), an old node for each new one, and the reverse map.
        """
        path = scrambled(labels.astype(np.uint64) + np.uint64(2))
        for level in self.levels[1:]:
            path[level] = scrambled(path[self.parent[level]] * np.uint64(31) + path[level])
        by_path = np.argsort(path)
        number = np.empty(len(self), np.int64)
        number[by_path] = np.cumsum(np.diff(path[by_path], prepend=path[by_path[:1]]) != 0)
        first, number = distinct(number)
        # Numbered as they first occur, so that the ids compress and neighbours stay close.
        old, new = distinct(self.depth, first[number])
        tree = Tree(lookup(new, self.parent[old]))
        tree.depth = self.depth[old]
        return tree, old, new

    def kept(self, is_kept: Array) -> tuple["Tree", Array]:
        """Drop nodes, handing their children up. Also maps each old node to its nearest new one."""
        new = lookup(_numbered(is_kept), self.nearest(is_kept))
        return Tree(lookup(new, self.parent[is_kept])), new


def _numbered(is_kept: Array) -> Array:
    new = np.cumsum(is_kept, dtype=np.int32)
    new -= 1
    return new


def scrambled(bits: Array) -> Array:
    """One word to one word, with every bit depending on every other."""
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    result: Array = bits ^ bits >> np.uint64(32)
    return result
