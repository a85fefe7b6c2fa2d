"""A forest as a parent array, with the passes that views are made of.

Each pass handles many nodes in a step, so it costs no Python work for each node. There may
be millions of nodes, so ids have 32 bits, and what is needed only for a while is a level's size.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, order_of

_NODES_WORTH_A_STEP = 40
"""Below this width of an average level, a step costs more than its nodes do in a few jumps."""


class _Step(NamedTuple):
    nodes: Array
    ancestors: Array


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

    @cached_property
    def _jumps(self) -> list[_Step]:
        """From each node to its ancestor 1, 2, 4 and so on levels up."""
        jumps, ancestor = [], np.append(self.parent, [NONE]).astype(np.int32)
        for _ in range(int(self.depth.max(initial=0)).bit_length()):
            nodes = np.flatnonzero(ancestor != NONE).astype(np.int32)
            jumps.append(_Step(nodes, ancestor[nodes]))
            ancestor = ancestor[ancestor]
        return jumps

    @cached_property
    def _is_narrow(self) -> bool:
        return len(self) < _NODES_WORTH_A_STEP * int(self.depth.max(initial=0))

    def _steps(self, is_upward: bool = False) -> Iterator[_Step]:
        """Taken in turn, they lead from each node to each of its ancestors in exactly one way."""
        if self._is_narrow:
            return iter(self._jumps)
        levels = self.levels[:0:-1] if is_upward else self.levels[1:]
        return (_Step(level, self.parent[level]) for level in levels)

    def along_paths(self, operation: np.ufunc, values: Array) -> Array:
        """Combine each node's value with those of all its ancestors, in any grouping."""
        result = values.copy()
        for nodes, ancestors in self._steps():
            result[nodes] = operation(result[ancestors], result[nodes])
        return result

    def nearest(self, is_chosen: Array) -> Array:
        """Each node itself if it is chosen, or else its nearest chosen ancestor, or NONE."""
        result = np.where(is_chosen, np.arange(len(self), dtype=np.int32), NONE)
        for nodes, ancestors in self._steps():
            is_open = result[nodes] == NONE
            result[nodes[is_open]] = result[ancestors[is_open]]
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
        for nodes, ancestors in self._steps(is_upward=True):
            np.add.at(size, ancestors, size[nodes])
        return size

    def preorder(self, rank: Array | None = None) -> Array:
        """Each node's place in a depth-first walk that takes siblings by rising rank."""
        # Siblings are all on one level, so a wide tree is sorted a level at a time.
        groups = [np.arange(len(self), dtype=np.int32)] if self._is_narrow else self.levels
        past_parent = np.empty(len(self), np.int32)
        for nodes in groups:
            parent = self.parent[nodes]
            order = (
                np.argsort(parent, kind="stable") if rank is None else order_of(parent, rank[nodes])
            )
            nodes, parent = nodes[order], parent[order]
            size = self.size[nodes]
            before = np.cumsum(size, dtype=np.int64) - size
            is_eldest = np.append(True, parent[1:] != parent[:-1])
            past_parent[nodes] = 1 + before - np.maximum.accumulate(before * is_eldest)
        place: Array = self.along_paths(np.add, past_parent) - 1
        return place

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
        for step in self._steps(is_upward=True):
            result[step.ancestors[result[step.nodes]]] = True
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
