"""Dominators: for each node, the nearest one that every way to it from the root passes through.

Node 0 is the root, and its own parent. A linked list makes these trees millions deep, so nothing
here takes a pass for each level, as `model.tree` does.
"""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, order_of, sum_by

MOST_TANGLED_EDGES = 2_000_000
"""Those that lead to a cycle are followed one at a time, at about 2 µs each."""
_WORTHWHILE_SHARE = 0.002


class Dominators(NamedTuple):
    parent: Array
    is_exact: bool
    """Otherwise some nodes that have one were left to the root."""


class _Edges(NamedTuple):
    source: Array
    target: Array

    def where(self, is_kept: Array) -> "_Edges":
        return _Edges(self.source[is_kept], self.target[is_kept])


def dominators(
    parent: Array, source: Array, target: Array, most_tangled: int = MOST_TANGLED_EDGES
) -> Dominators:
    """The graph is a spanning tree, and more edges from each `source` to its `target`."""
    more = _Edges(source, target).where((parent[target] != 0) & (source != target))
    if not len(more.source):
        return Dominators(parent, True)
    nodes = np.arange(1, len(parent), dtype=np.int32)
    edges = _Edges(np.append(parent[1:], more.source), np.append(nodes, more.target))
    core, layers = _peeled(edges, len(parent))
    tree = _GrowingTree(len(parent))
    is_exact = len(core.source) <= most_tangled
    if is_exact:
        tree.add_in_order(*_lengauer_tarjan(core))
    else:
        tree.add(core.target, np.zeros_like(core.target))
    for layer in reversed(layers):
        tree.add(*tree.common_ancestors_by_target(layer))
    return Dominators(tree.parent, is_exact)


def _peeled(edges: _Edges, count: int) -> tuple[_Edges, list[_Edges]]:
    """Takes off the edges to nodes that lead nowhere, layer by layer."""
    layers, leads_on = [], np.zeros(count, bool)
    while len(edges.source):
        leads_on[edges.target] = False
        leads_on[edges.source] = True
        stays = leads_on[edges.target]
        if len(stays) - np.count_nonzero(stays) <= len(stays) * _WORTHWHILE_SHARE:
            break
        layers.append(edges.where(~stays))
        edges = edges.where(stays)
    return edges, layers


class _GrowingTree:
    """Each node also has a jump to an ancestor, spaced so that any is a logarithmic climb away."""

    def __init__(self, count: int) -> None:
        self.parent, self._jump, self._depth = np.zeros((3, count), np.int32)

    def add(self, nodes: Array, parent: Array) -> None:
        depth, once = self._depth, self._jump[parent]
        twice = self._jump[once]
        is_even = depth[parent] - depth[once] == depth[once] - depth[twice]
        self.parent[nodes], self._jump[nodes] = parent, np.where(is_even, twice, parent)
        depth[nodes] = depth[parent] + 1

    def add_in_order(self, nodes: Array, places: list[int]) -> None:
        """The first nodes, from the root on. Each one's parent is at an earlier place."""
        depth, jump = [0] * len(nodes), [0] * len(nodes)
        for place in range(1, len(nodes)):
            above = places[place]
            once = jump[above]
            is_even = depth[above] - depth[once] == depth[once] - depth[jump[once]]
            depth[place], jump[place] = depth[above] + 1, jump[once] if is_even else above
        self.parent[nodes], self._jump[nodes] = nodes[places], nodes[jump]
        self._depth[nodes] = depth

    def common_ancestors_by_target(self, edges: _Edges) -> tuple[Array, Array]:
        """Each target, and the lowest node that is at or above all its sources."""
        source, target = edges.where(order_of(edges.target))
        while len(repeats := np.flatnonzero(target[1:] == target[:-1]) + 1):
            is_first = np.append(True, target[1:] != target[:-1])
            run_start = np.flatnonzero(is_first)[np.cumsum(is_first)[repeats] - 1]
            second = repeats[(repeats - run_start) % 2 == 1]
            source[second - 1] = self._common_ancestors(source[second - 1], source[second])
            source, target = np.delete(source, second), np.delete(target, second)
        return target, source

    def _common_ancestors(self, one: Array, other: Array) -> Array:
        depth, jump, parent = self._depth, self._jump, self.parent
        result, place = one.copy(), np.arange(len(one))
        while len(place):
            is_lower = depth[one] >= depth[other]
            low, high = np.where(is_lower, one, other), np.where(is_lower, other, one)
            is_level = depth[low] == depth[high]
            may_jump = np.where(is_level, jump[low] != jump[high], depth[jump[low]] >= depth[high])
            result[place] = high
            goes_on = (low != high) & (high != 0)
            one = np.where(may_jump, jump[low], parent[low])[goes_on]
            other = np.where(is_level, np.where(may_jump, jump[high], parent[high]), high)[goes_on]
            place = place[goes_on]
        return result


def _adjacent(source: Array, target: Array, count: int) -> tuple[list[int], list[int]]:
    """The targets in the order of their sources, and where each source's start."""
    order = order_of(source)
    return target[order].tolist(), np.searchsorted(source[order], np.arange(count + 1)).tolist()


def _depth_first(edges: _Edges, count: int) -> tuple[list[int], list[int]]:
    """The nodes as a search from the root meets them, and the place of each one's parent."""
    targets, starts = _adjacent(edges.source, edges.target, count)
    is_met, nodes, parents = bytearray(count), list[int](), list[int]()
    waiting, waiting_under = [0], [0]
    while waiting:
        node, above = waiting.pop(), waiting_under.pop()
        if not is_met[node]:
            is_met[node] = True
            children = targets[starts[node] : starts[node + 1]]
            waiting += children
            waiting_under += [len(nodes)] * len(children)
            nodes.append(node)
            parents.append(above)
    return nodes, parents


def _lengauer_tarjan(edges: _Edges) -> tuple[Array, list[int]]:
    """The nodes in an order, and the place in it of each one's dominator."""
    used, numbers = np.unique(np.concatenate([[0], *edges]), return_inverse=True)
    count, edges = len(used), _Edges(*np.split(numbers[1:], 2))
    nodes, parent = _depth_first(edges, count)
    place = np.argsort(nodes)
    sources, starts = _adjacent(place[edges.target], place[edges.source], count)
    semi, best, ancestor = list(range(count)), list(range(count)), parent.copy()
    dominator, first_waiting, next_waiting = [0] * count, [NONE] * count, [NONE] * count

    def best_above(node: int, current: int) -> int:
        """Of the nodes after `current` on the way up, the one with the least semidominator."""
        path = []
        while ancestor[node] > current:
            path.append(node)
            node = ancestor[node]
        for below in reversed(path):
            if semi[best[node]] < semi[best[below]]:
                best[below] = best[node]
            ancestor[below], node = ancestor[node], below
        return best[node]

    for current in range(count - 1, -1, -1):
        waiting = first_waiting[current]
        while waiting != NONE:
            found = best_above(waiting, current)
            dominator[waiting] = found if semi[found] < current else current
            waiting = next_waiting[waiting]
        least = current
        for source in sources[starts[current] : starts[current + 1]]:
            candidate = source if source <= current else semi[best_above(source, current)]
            if candidate < least:
                least = candidate
        semi[current] = least
        next_waiting[current], first_waiting[least] = first_waiting[least], current
    for node in range(1, count):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return used[nodes], dominator


def subtree_sums(parent: Array, values: Array) -> Array:
    """Each round adds what lies twice as far below. The root's own sum is left out."""
    sums, above, nodes = values.copy(), parent.copy(), np.flatnonzero(parent)
    while len(nodes):
        sums += sum_by(above[nodes], sums[nodes], len(sums))
        above[nodes] = above[above[nodes]]
        nodes = nodes[above[nodes] != 0]
    return sums


def nearest(parent: Array, is_chosen: Array) -> Array:
    """Each node itself if it is chosen, or else its nearest chosen ancestor, or the root."""
    result = np.where(is_chosen, np.arange(len(parent), dtype=np.int32), parent)
    nodes = np.flatnonzero(~is_chosen)
    while len(nodes := nodes[~is_chosen[result[nodes]] & (result[nodes] != 0)]):
        result[nodes] = result[result[nodes]]
    return result
