"""A forest as a parent array, with the passes that views are made of.

Each pass handles a whole level at a time, so it costs no Python work for each node.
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
        depth: Array = (self.parent != NONE).astype(np.int64)
        ancestor = self.parent.copy()
        climbing = np.flatnonzero(depth)
        for _ in range(len(self).bit_length() + 1):
            depth[climbing] += depth[ancestor[climbing]]
            ancestor[climbing] = ancestor[ancestor[climbing]]
            climbing = climbing[ancestor[climbing] != NONE]
            if not len(climbing):
                return depth
        raise ValueError("a stack is its own caller")

    @cached_property
    def levels(self) -> list[Array]:
        order = order_of(self.depth)
        bounds = np.cumsum(np.bincount(self.depth + 1, minlength=1))
        return [order[start:end] for start, end in pairwise(bounds)]

    def along_paths(self, operation: np.ufunc, values: Array) -> Array:
        """Combine each node's value with those of all its ancestors."""
        result = values.copy()
        for level in self.levels[1:]:
            result[level] = operation(result[self.parent[level]], result[level])
        return result

    def nearest(self, is_chosen: Array) -> Array:
        """Each node itself if it is chosen, or else its nearest chosen ancestor, or NONE."""
        result = np.where(is_chosen, np.arange(len(self)), NONE)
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
        size = np.ones(len(self), np.int64)
        for level in self.levels[:0:-1]:
            np.add.at(size, self.parent[level], size[level])
        return size

    def preorder(self, rank: Array) -> Array:
        """Each node's place in a depth-first walk that takes siblings by rising rank."""
        order = order_of(self.parent, rank)
        before = np.cumsum(self.size[order]) - self.size[order]
        is_eldest = np.diff(self.parent[order], prepend=-2) != 0
        step = np.empty(len(self), np.int64)
        step[order] = before - np.maximum.accumulate(np.where(is_eldest, before, 0)) + 1
        return self.along_paths(np.add, step) - 1

    @cached_property
    def _place(self) -> Array:
        return self.preorder(np.zeros(len(self), np.int8))

    def subtree_sums(self, values: Array) -> Array:
        if values.ndim == 2:
            return np.array([self.subtree_sums(column) for column in values.T]).T
        running = np.zeros(len(self) + 1, np.int64)
        running[1:][self._place] = values
        np.cumsum(running, out=running)
        sums: Array = running[self._place + self.size] - running[self._place]
        return sums

    def leading_to(self, nodes: Array) -> Array:
        """Whether each node is one of these, or an ancestor of one."""
        return self.subtree_sums(np.bincount(nodes, minlength=len(self))) > 0

    def pruned(self, is_kept: Array) -> tuple["Tree", Array]:
        """Drop whole subtrees. What is known of the rest carries over. Also gives the new ids."""
        new = np.cumsum(is_kept) - 1
        if is_kept.all():
            return self, new
        before = np.zeros(len(self) + 1, np.int64)
        before[1:][self._place] = is_kept
        np.cumsum(before, out=before)
        tree, place = Tree(lookup(new, self.parent[is_kept])), self._place[is_kept]
        tree.depth, tree._place = self.depth[is_kept], before[place]
        tree.size = before[place + self.size[is_kept]] - tree._place
        return tree, new

    def outermost(self, keys: Array, nodes: Array | slice = slice(None)) -> Array:
        """Whether no ancestor has a node's key: summing over these counts recursion once."""
        start = keys.astype(np.int64) * (len(self) + 1) + self._place[nodes]
        order = order_of(start)
        covered = np.maximum.accumulate((start + self.size[nodes])[order])
        result = np.ones(len(keys), bool)
        result[order[1:]] = start[order[1:]] >= covered[:-1]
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
        new = lookup(np.cumsum(is_kept) - 1, self.nearest(is_kept))
        return Tree(self.of_parent(new)[is_kept]), new


def scrambled(bits: Array) -> Array:
    """One word to one word, with every bit depending on every other."""
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    result: Array = bits ^ bits >> np.uint64(32)
    return result
