"""The new runs' call tree, with the change on each path."""

from dataclasses import replace

import numpy as np

from cutaway.compare.comparison import Comparison
from cutaway.compare.matching import Matcher
from cutaway.model.columnar import NONE, max_by, order_of, sum_by
from cutaway.model.tree import Tree
from cutaway.query.query import Query
from cutaway.tables.cells import Cells, function_cells, stacked, take


def changed_paths(comparison: Comparison, query: Query) -> tuple[Cells, int]:
    """The heaviest rows in depth-first order, and how many more there are."""
    selections = comparison.selections(replace(query, view="call-tree"))
    matcher, sizes = Matcher(selections[0].profile), [len(each.tree) for each in selections]
    starts = np.cumsum([0, *sizes[:-1]])
    parents = [
        np.where(each.tree.parent == NONE, NONE, each.tree.parent + start)
        for each, start in zip(selections, starts, strict=True)
    ]
    key = np.concatenate(list(map(matcher.functions, selections)))
    tree, old, new = Tree(np.concatenate(parents)).merged(key)
    own = np.array(
        [
            sum_by(new[start : start + len(each.tree)], each.own[:, 0], len(tree))
            for each, start in zip(selections, starts, strict=True)
        ]
    )
    # Rounded before they are summed, so that no caller is narrower than its callees.
    exclusive = comparison.change(selections, own).new
    inclusive = tree.subtree_sums(exclusive)
    change = comparison.change(selections, tree.subtree_sums(own.T).T)
    count = int(np.count_nonzero(inclusive))
    rows = order_of(-inclusive, tree.depth)[: min(count, query.limit or count)]
    rows = rows[order_of(tree.preorder(-inclusive)[rows])]
    # Named as in the last run that has the function.
    latest = max_by(key, np.arange(len(key)), key.max(initial=0) + 1)[key[old[rows]]]
    named = np.unique(latest)
    parts = [
        function_cells(each.profile, each.function[named[(start <= named) & (named < end)] - start])
        for each, start, end in zip(selections, starts, starts + sizes, strict=True)
    ]
    return take(stacked(parts), np.searchsorted(named, latest)) | {
        "key": latest,
        "level": tree.depth[rows],
        "inclusive": inclusive[rows],
        "exclusive": exclusive[rows],
        "change": change.amount[rows],
        "is_real": change.is_real[rows],
    }, count - len(rows)
