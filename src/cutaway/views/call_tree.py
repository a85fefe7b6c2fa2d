"""The call-tree view, top down or inverted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, sum_by
from cutaway.model.text import counted
from cutaway.model.tree import Tree
from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, constant, function_cells, measured, per_call
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns
from cutaway.views.hot_path import is_hot_step


class Branches(NamedTuple):
    tree: Tree
    function: Array
    group: Array
    inclusive: Array
    exclusive: Array
    folded: Array
    node: Array
    """In the selection, or NONE if the tree is inverted."""

    def keep(self, is_kept: Array) -> "Branches":
        tree, _ = self.tree.kept(is_kept)
        return Branches(
            tree=tree,
            function=self.function[is_kept],
            group=self.group[is_kept],
            inclusive=self.inclusive[is_kept],
            exclusive=self.exclusive[is_kept],
            folded=self.folded[is_kept],
            node=self.node[is_kept],
        )


def call_tree(selection: Selection) -> Draft:
    query = selection.query
    root = find_function(selection, query.root, "--root") if query.root else None
    has_one_path = query.hot_path and root is None and not (query.invert or selection.group.any())
    by_function = _by_function(_around_hot_path(selection) if has_one_path else selection)
    if root is not None and not query.invert:
        by_function = _under(by_function, root)
    calls = _inverted(by_function, root) if query.invert else _top_down(by_function)
    percent = selection.totals[0] / 100
    if query.hot_path:
        is_step = is_hot_step(calls.tree, calls.inclusive[:, 0], calls.group)
        calls = calls.keep(calls.tree.along_paths(np.logical_and, is_step))
    if query.trim:
        before, calls = len(calls.tree), calls.keep(calls.inclusive[:, 0] >= query.trim * percent)
        trimmed = counted(before - len(calls.tree), "row")
        selection.warnings.append(f"Trimmed {trimmed} below {query.trim:g}%.")
    if query.fold:
        before, calls = len(calls.tree), _folded(calls, query.fold * percent, _is_own(selection))
        selection.warnings.append(
            f"Folded {counted(before - len(calls.tree), 'row')} that pass all but {query.fold:g}% "
            "on to one call; their own cost is in the row above."
        )
    count = len(calls.tree)
    if query.limit and count > query.limit and not (query.sort or query.depth):
        calls = calls.keep(
            calls.inclusive[:, 0] >= np.partition(calls.inclusive[:, 0], -query.limit)[-query.limit]
        )
    cells = measured(selection, calls.inclusive, calls.exclusive)
    if selection.method.extremes and not query.invert:
        cells |= _per_call(by_function, calls.node)
    cells |= function_cells(selection.profile, calls.function)
    cells |= {
        "level": calls.tree.depth,
        "kind": constant("function", len(calls.tree)),
        "name": cells["function_name"],
    }
    if query.fold:
        cells["folded_frames"] = calls.folded
    own = [f"{ranking(selection, 'exclusive')}_pct"]
    return Draft(
        cells,
        [
            *measure_columns(selection, "inclusive"),
            *own,
            *split_columns(selection),
            "name",
            "location",
        ],
        ranking(selection, "inclusive"),
        parent=calls.tree.parent,
        rows_left_out=count - len(calls.tree),
    )


def _by_function(selection: Selection) -> Selection:
    def merged() -> Selection:
        # One number for each function in each group.
        key = selection.group * len(selection.profile.functions) + selection.function
        return selection.reshaped(*selection.tree.merged(key))

    return replace(selection.remembered("by function", merged), query=selection.query)


def _around_hot_path(selection: Selection) -> Selection:
    """Only the calls that may be on it keep their callees, which leaves little to merge."""
    tree, weight = selection.tree, next(iter(selection.columns_below()))
    is_open = np.append(np.zeros(len(tree), bool), True)  # The last is the roots' parent.
    is_tied = False
    for level in tree.levels:
        if not len(nodes := level[is_open.take(tree.parent.take(level))]):
            break
        if not is_tied:
            first, call = distinct(selection.function[nodes])
            of_calls = sum_by(call, weight[nodes], len(first))
            is_heaviest = of_calls == of_calls.max()
            nodes, is_tied = nodes[is_heaviest[call]], int(is_heaviest.sum()) > 1
        is_open[nodes] = True
    is_kept = is_open.take(tree.parent)
    kept, new = tree.kept(is_kept)
    return selection.reshaped(kept, np.flatnonzero(is_kept), new)


def _under(selection: Selection, root: int) -> Selection:
    is_inside = selection.tree.along_paths(np.logical_or, selection.function == root)
    tree, new = selection.tree.kept(is_inside)
    return _by_function(selection.reshaped(tree, np.flatnonzero(is_inside), new))


def _top_down(selection: Selection) -> Branches:
    nodes = np.arange(len(selection.tree))
    return Branches(
        tree=selection.tree,
        function=selection.function,
        group=selection.group,
        inclusive=selection.below,
        exclusive=selection.own,
        folded=np.zeros_like(nodes),
        node=nodes,
    )


def _per_call(selection: Selection, nodes: Array) -> Cells:
    sums = measured(selection, selection.below[nodes], selection.own[nodes])
    return per_call(selection, sums, np.arange(len(nodes)), np.ones(len(nodes), bool), nodes)


def _inverted(selection: Selection, root: int | None) -> Branches:
    """Each function with cost of its own, or else the root, with its callers under it."""
    tree, query = selection.tree, selection.query
    values = own = selection.own
    if root is not None:
        innermost = tree.nearest(selection.function == root)
        values = sum_by(innermost[innermost != NONE], own[innermost != NONE], len(tree))
    node = np.flatnonzero(values.any(axis=1))
    values, own, parent = values[node], own[node], np.full(len(node), NONE)
    # The whole tree can be a hundred times the top-down one, so build only what can be shown.
    limit = None if query.sort or query.fold or query.trim or query.hot_path else query.limit
    levels: list[list[Array]] = []
    count, heaviest = 0, values[:0, 0]
    while len(node) or not levels:
        first, row = distinct(parent, selection.group[node], selection.function[node])
        inclusive = sum_by(row, values, len(first))
        # A caller's row counts the calls that came by way of it, and has no cost of its own.
        exclusive = sum_by(row, own * _is_own(selection) if levels else own, len(first))
        levels.append(
            [
                parent[first],
                selection.function[node[first]],
                selection.group[node[first]],
                inclusive,
                exclusive,
            ]
        )
        climbs = tree.parent[node] != NONE
        if limit:
            heaviest = np.sort(np.concatenate([heaviest, inclusive[:, 0]]))[-limit:]
            climbs &= inclusive[row, 0] >= heaviest.min(initial=np.iinfo(np.int64).max)
        node, values, parent = tree.parent[node[climbs]], values[climbs], count + row[climbs]
        count, own = count + len(first), own[climbs]
    parent, function, group, inclusive, exclusive = map(np.concatenate, zip(*levels, strict=True))
    folded, no_nodes = np.zeros(count, np.int64), np.full(count, NONE)
    return Branches(Tree(parent), function, group, inclusive, exclusive, folded, no_nodes)


def _is_own(selection: Selection) -> Array:
    """For each column of `own`, whether it stays with its function."""
    columns = [index for index, measure in enumerate(selection.measures) if measure.scope == "own"]
    return np.isin(np.arange(selection.own.shape[1]), columns)


def _folded(calls: Branches, threshold: float, is_own: Array) -> Branches:
    tree, weight = calls.tree, calls.inclusive[:, 0]
    is_child = tree.parent != NONE
    heaviest_child = np.zeros(len(tree), np.int64)
    np.maximum.at(heaviest_child, tree.parent[is_child], weight[is_child])
    is_kept = ~is_child | (heaviest_child == 0) | (weight - heaviest_child >= threshold)
    kept, new = tree.kept(is_kept)
    shown_caller = tree.of_parent(tree.nearest(is_kept))
    folded = tree.depth - lookup(tree.depth, shown_caller) - 1
    exclusive = np.where(is_own, calls.exclusive[is_kept], sum_by(new, calls.exclusive, len(kept)))
    return calls.keep(is_kept)._replace(exclusive=exclusive, folded=folded[is_kept])
