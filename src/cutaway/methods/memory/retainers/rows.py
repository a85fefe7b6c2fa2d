"""A graph's dominator tree, as the few rows that matter. Nodes that share a path share a row."""

from dataclasses import dataclass

import numpy as np

from cutaway.methods.memory.retainers.dominators import dominators, nearest, subtree_sums
from cutaway.methods.memory.retainers.paths import SMALLER_HOLDERS, Paths
from cutaway.model.columnar import NONE, Array, distinct, lookup, order_of, sum_by
from cutaway.model.profile import Retainers
from cutaway.model.tree import Tree
from cutaway.spool.graph import StepKind

_LEAST_SHARE, _LEAST_BYTES = 0.001, 20_000
_MOST_LEVELS, _FARTHEST_WAY_IN = 8, 20
_ANOTHER_PATH = "[another path]"
_SHOWN = [StepKind.OBJECT, StepKind.DEEP, StepKind.OWNER, StepKind.REST]


@dataclass
class Graph:
    """spool/graph.py has the fields of its arrays."""

    nodes: Array
    edges: Array
    steps: Array
    paths: Paths
    is_whole: bool
    bytes: Array
    """For each node: those that count for this process."""
    stack: Array
    """For each node: a row of the profile's stacks, or NONE."""
    weight: Array
    """For each node: the bytes that it stands for among those of its stack."""


class Rows:
    def __init__(self, graph: Graph) -> None:
        self._graph, nodes = graph, graph.nodes
        self._step = nodes["step"].astype(np.int32)
        self._kind = graph.steps["kind"].astype(np.uint8)[self._step]
        holder, held = (graph.edges[name].astype(np.int32) for name in ("holder", "held"))
        self._parent = self._parents()
        # What has a holder that was not found might be reached from anywhere.
        parent = np.where(nodes["unexplained"] > 0, np.int32(0), self._parent)
        self._dominator, self.is_exact = dominators(parent, holder, held)
        self._retained = subtree_sums(self._dominator, graph.bytes)
        self._least = max(graph.bytes.sum() * _LEAST_SHARE, _LEAST_BYTES)
        self._row_parent, self._row_step = list[int](), list[int]()
        self._own_row = np.full(len(nodes), NONE, np.int32)
        """For the nodes at the end of a row's path."""
        self._choose_rows()
        self._row = self._own_row[nearest(self._dominator, self._own_row != NONE)]

    def _parents(self) -> Array:
        """Variables hang from the root."""
        parent, is_scope = (
            self._graph.nodes["parent"].astype(np.int32),
            self._kind == StepKind.SCOPE,
        )
        is_scope |= (self._kind == StepKind.NAMESPACE) & is_scope[parent]
        return np.where(is_scope[parent], np.int32(0), parent)

    def _choose_rows(self) -> None:
        step, dominator = self._step, self._dominator
        is_shown = np.isin(self._kind, _SHOWN) & (step != step[dominator]) & (step != 0)
        is_shown |= (self._kind == StepKind.NATIVE) & (dominator == 0)
        waiting = np.flatnonzero(is_shown)
        above = nearest(dominator, is_shown)[dominator[waiting]]
        for level in range(_MOST_LEVELS):
            is_due = self._own_row[above] != NONE if level else above == 0
            nodes, parent = waiting[is_due], self._own_row[above[is_due]]
            waiting, above = waiting[~is_due], above[~is_due]
            first, group = distinct(parent, step[nodes])
            row = np.full(len(first), NONE)
            retained = sum_by(group, self._retained[nodes], len(first))
            for each in np.flatnonzero(retained >= self._least):
                row[each] = self._add_row(int(parent[first[each]]), int(step[nodes[first[each]]]))
            self._own_row[nodes] = row[group]

    def _add_row(self, parent: int, step: int) -> int:
        """None is added for the next link of a list, or the next level of a tree."""
        steps, above = self._graph.steps[["label", "name"]], parent
        while above != NONE and steps["label"][step]:
            if steps[self._row_step[above]] == steps[step]:
                return NONE
            above = self._row_parent[above]
        self._row_parent.append(parent)
        self._row_step.append(step)
        return len(self._row_step) - 1

    def table(self, line_of_stack: Array) -> Retainers:
        graph, paths = self._graph, self._graph.paths
        row, lumps = self._with_lumps()
        tree = Tree(np.array(self._row_parent + [NONE] * len(lumps), np.int32))
        blanks, ends = [None] * len(lumps), np.flatnonzero(self._own_row != NONE)
        objects = sum_by(self._own_row[ends], graph.nodes["count"][ends].astype(int), len(tree))
        types = [*map(paths.type_name, self._row_step), *blanks]
        stack, line_bytes = _heaviest_lines(tree, row, graph, line_of_stack)
        retained = tree.subtree_sums(sum_by(row, graph.bytes, len(tree)))
        is_rest = graph.steps["kind"] == StepKind.REST
        return Retainers.of(
            parent=tree.parent,
            path=[paths.of(step).text for step in self._row_step] + lumps,
            holder=[None if is_rest[s] else paths.of(s).holder for s in self._row_step] + blanks,
            also_held_by=self._other_holders(tree, row),
            type_name=types,
            objects=np.where([name is not None for name in types], objects, NONE),
            retained_bytes=retained,
            stack=stack,
            line_bytes=np.minimum(line_bytes, retained),
        )

    def _with_lumps(self) -> tuple[Array, list[str]]:
        """What is under no row is summed by package. Gives each node's row, and the new paths."""
        packages, package_of_step = self._graph.paths.packages()
        rest = np.flatnonzero(self._row == NONE)
        package = package_of_step[self._step[rest]]
        sizes = sum_by(package, self._graph.bytes[rest], len(packages))
        texts = np.where(sizes >= self._least, packages, SMALLER_HOLDERS)
        lumps, lump = np.unique(texts, return_inverse=True)
        row = self._row.copy()
        row[rest] = len(self._row_step) + lump[package]
        return row, lumps.tolist()

    def _other_holders(self, tree: Tree, row: Array) -> list[str | None]:
        """For each row, one that holds most of it too."""
        graph, own_row, step = self._graph, self._own_row, self._step
        ends = np.flatnonzero(own_row != NONE)
        whole = sum_by(own_row[ends], self._retained[ends], len(tree))

        def is_mostly(nodes: Array) -> Array:
            result: Array = sum_by(own_row[nodes], self._retained[nodes], len(tree)) > whole / 2
            return result

        edges = self._edges_from_outside(tree, row)
        is_unexplained = is_mostly(ends[graph.nodes["unexplained"][ends] > 0])
        is_shared = is_mostly(edges["held"]) | is_mostly(
            ends[(self._dominator[ends] == 0) & (self._parent[ends] != 0)]
        )
        result: list[str | None] = np.where(is_shared, _ANOTHER_PATH, np.array(None)).tolist()
        for each in np.flatnonzero(is_unexplained):
            result[each] = "[native code]" if graph.is_whole else "[not searched]"
        edges = edges[is_shared[own_row[edges["held"]]]]
        first, way = distinct(own_row[edges["held"]], step[edges["holder"]], edges["label"])
        weight = sum_by(way, self._retained[edges["held"]], len(first))
        heaviest = edges[first[_heaviest(own_row[edges["held"][first]], weight)]]
        first_edge = np.full(len(step), NONE, np.int32)
        first_edge[graph.edges["held"][::-1]] = np.arange(len(graph.edges))[::-1]
        for holder, held, label in heaviest.tolist():
            result[own_row[held]] = self._way_in(holder, label, held, first_edge)
        return result

    def _way_in(self, holder: int, label: int, held: int, first_edge: Array) -> str:
        """The holder may be named by way of what it holds, as a task's future is. Then whatever
        else holds the holder says more."""
        graph = self._graph
        own = graph.paths.of(int(self._step[held])).text
        for _ in range(_FARTHEST_WAY_IN):
            path = graph.paths.of(int(self._step[holder]), label)
            if not path.text.startswith(own):
                return path.holder
            if first_edge[holder] == NONE:
                holder, label = graph.nodes["parent"][holder], 0
            else:
                holder, _, label = graph.edges[first_edge[holder]].item()
        return _ANOTHER_PATH

    def _edges_from_outside(self, tree: Tree, row: Array) -> Array:
        """For each node at the end of a row's path, the first that comes by another."""
        graph, own_row = self._graph, self._own_row
        edges = graph.edges[own_row[graph.edges["held"]] != NONE]
        place, held_row = tree.preorder(), own_row[edges["held"]]
        distance = place[row[edges["holder"]]] - place[held_row]
        is_inside = (distance >= 0) & (distance < tree.size[held_row])
        usual_step = self._step[graph.nodes["parent"][edges["held"]]]
        is_by_name = edges["label"] != graph.steps["label"][self._step[edges["held"]]]
        edges = edges[~is_inside & ((self._step[edges["holder"]] != usual_step) | is_by_name)]
        result: Array = edges[distinct(edges["held"])[0]]
        return result


def _heaviest(key: Array, weight: Array) -> Array:
    """For each key that occurs, the place of its greatest weight."""
    order = order_of(key, -weight)
    result: Array = order[np.diff(key[order], prepend=NONE) != 0]
    return result


def _heaviest_lines(
    tree: Tree, row: Array, graph: Graph, line_of_stack: Array
) -> tuple[Array, Array]:
    """For each row: a stack of the line that allocated most of it, and that line's bytes."""
    known = np.flatnonzero((graph.stack != NONE) & (graph.weight > 0))
    first, pair = distinct(row[known], graph.stack[known])
    weight = sum_by(pair, graph.weight[known], len(first))
    row, stack = row[known[first]], graph.stack[known[first]]
    levels = [(row, stack, weight)]
    while (climbs := tree.parent[row] != NONE).any():
        row, stack, weight = tree.parent[row[climbs]], stack[climbs], weight[climbs]
        levels.append((row, stack, weight))
    row, stack, weight = map(np.concatenate, zip(*levels, strict=True))
    first, line = distinct(row, line_of_stack[stack])
    line_bytes = sum_by(line, weight, len(first))
    best, chosen = _heaviest(row[first], line_bytes), np.full(len(tree), NONE)
    chosen[row[first[best]]] = best
    return lookup(stack[_heaviest(line, weight)], chosen), lookup(line_bytes, chosen)
