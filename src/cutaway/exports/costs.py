"""A selection as most formats take it: rows of a thread, a stack and amounts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, order_of, sum_by
from cutaway.model.scan import most
from cutaway.model.tree import Tree
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph


class Costs(NamedTuple):
    tree: Tree
    """Parents come first."""
    frame: Array
    node: Array
    thread: Array
    values: Array
    """A column for each measure."""
    timestamp: Array

    def paths(self, labels: Array) -> Iterator[list[int]]:
        """For each row, its frames' labels, innermost first."""
        parents, label = self.tree.parent.tolist(), labels[self.frame].tolist()
        for node in self.node.tolist():
            path = []
            while node != NONE:
                path.append(label[node])
                node = parents[node]
            yield path

    def summed(self, *keys: Array) -> "Costs":
        first, row = distinct(*keys)
        values = sum_by(row, self.values, len(first))
        first, values = first[values.any(axis=1)], values[values.any(axis=1)]
        return self._replace(
            node=self.node[first],
            thread=self.thread[first],
            values=values,
            timestamp=np.full(len(first), NONE),
        )


def costs_of(selection: Selection, in_order: bool = False) -> Costs:
    """A row for each stack on each thread; or `in_order`, for each sample where it has a time."""
    call_graph(selection).check_export_of_stacks()
    store, shown = selection.recorded.store, selection.shown
    in_order = in_order and selection.method.is_sampled
    if in_order and store.totals(selection.scan, lacks=most("timestamp IS NULL"))["lacks"] == 1:
        in_order = False
    if in_order:
        names = [each.name for each in selection.measures]
        events = store.rows(selection.scan, ["timestamp", "thread", "stack", *names])
    else:
        events = selection.sums(["thread", "stack"])
    values = np.array(
        [
            events[each.name] * (each.scope != "own" or shown.is_shown[events["stack"]])
            for each in selection.measures
        ],
        np.int64,
    ).T
    node = shown.node_of_stack[events["stack"]]
    is_used = shown.tree.leading_to(node)
    used, kept = shown.tree.pruned(is_used)
    tree, old, new = used.merged(shown.frame[is_used])
    frame, node, thread = shown.frame[is_used][old], new[kept[node]], events["thread"]
    if in_order:
        order = order_of(events["timestamp"])
        return Costs(
            tree, frame, node[order], thread[order], values[order], events["timestamp"][order]
        )
    return Costs(tree, frame, node, thread, values, np.full(len(node), NONE)).summed(thread, node)
