"""The tree's passes agree with walking up from each node, on wide trees and on deep ones."""

import numpy as np
import pytest

from cutaway.model.columnar import NONE
from cutaway.model.tree import Tree


def random_parents(random, count, reach):
    """Each node's parent is among the `reach` before it. The numbers are then shuffled."""
    parent = np.array([random.integers(max(node - reach, NONE), node) for node in range(count)])
    number = random.permutation(count)
    shuffled = np.empty(count, np.int32)
    shuffled[number] = np.where(parent == NONE, NONE, number[parent])
    return shuffled


def path_up(parent, node):
    while node != NONE:
        yield node
        node = parent[node]


@pytest.mark.parametrize(("count", "reach"), [(1, 1), (129, 1), (300, 4), (2000, 2000)])
def test_passes(count, reach):
    random = np.random.default_rng(count)
    parent = random_parents(random, count, reach)
    tree, paths = Tree(parent), [list(path_up(parent, node)) for node in range(count)]
    values, rank = random.integers(100, size=count), random.permutation(count)
    is_chosen = values < 5

    assert tree.along_paths(np.add, values).tolist() == [values[path].sum() for path in paths]
    nearest = [next((node for node in path if is_chosen[node]), NONE) for path in paths]
    assert tree.nearest(is_chosen).tolist() == nearest
    sums = np.zeros(count, int)
    for node, path in enumerate(paths):
        sums[path] += values[node]
    assert tree.subtree_sums(values).tolist() == sums.tolist()
    leading = {node for path in paths if is_chosen[path[0]] for node in path}
    assert set(np.flatnonzero(tree.leading_to(np.flatnonzero(is_chosen)))) == leading
    walk = sorted(range(count), key=lambda node: rank[paths[node][::-1]].tolist())
    assert np.argsort(tree.preorder(rank)).tolist() == walk
