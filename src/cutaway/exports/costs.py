"""A selection as most formats take it: rows of a thread, a stack and amounts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, order_of, sum_by
from cutaway.model.scan import most
from cutaway.model.tree import Tree
from cutaway.query.grouping import sums_of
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
    context: Array
    """One that is like those of the row's events, in as far as they were kept apart."""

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
            context=self.context[first],
            values=values,
            timestamp=np.full(len(first), NONE),
        )


def costs_of(selection: Selection, in_order: bool = False, by_owner: bool = False) -> Costs:
    """A row for each stack on each thread; or `in_order`, for each sample where it has a time.

    `by_owner` also keeps apart tasks, names of spans, and labels."""
    call_graph(selection).check_export_of_stacks()
    store, shown = selection.recorded.store, selection.shown
    in_order = in_order and selection.method.is_sampled
    if in_order and store.totals(selection.scan, lacks=most("timestamp IS NULL"))["lacks"] == 1:
        in_order = False
    if in_order:
        names = [each.name for each in selection.measures]
        events = store.rows(selection.scan, ["timestamp", "thread", "context", "stack", *names])
    else:
        events = _summed(selection, by_owner)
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
        times, context = events["timestamp"][order], events["context"][order]
        return Costs(tree, frame, node[order], thread[order], values[order], times, context)
    costs = Costs(tree, frame, node, thread, values, np.full(len(node), NONE), events["context"])
    return costs.summed(thread, costs.context, node)


def _summed(selection: Selection, by_owner: bool) -> dict[str, Array]:
    contexts = selection.recorded.contexts
    owners = (contexts.task, contexts.span_name, contexts.labels) if by_owner else ()
    first, number = distinct(contexts.thread, *owners)
    scan = selection.scan.looking_up("context", context=first[number].astype(np.int32))
    return selection.recorded.store.group(
        scan, ["thread", "context", "stack"], **sums_of(selection.measures)
    )
