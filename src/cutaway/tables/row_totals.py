"""The cost of several rows of a view together, with no stack counted twice."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.tree import Tree
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.result import ViewTable

_OTHER_NAMES = {
    "blocked_time": ("caused_blocked_time", "duration"),
    "contentions": ("caused_contentions",),
}


def selected_totals(selection: Selection, table: ViewTable, rows: Array) -> dict[str, int]:
    """By column name."""
    return call_graph(selection).provable_totals(_totals(selection, table, rows), table.view)


def _totals(selection: Selection, table: ViewTable, rows: Array) -> dict[str, int]:
    draft = table.draft
    is_selected = np.zeros(len(next(iter(draft.cells.values()))), bool)
    is_selected[table.draft_rows[rows]] = True
    if draft.members:
        return _over_nodes(selection, table, is_selected)
    is_outermost = is_selected
    if draft.parent is not None:
        tree = Tree(draft.parent)
        is_outermost = is_selected & ~tree.of_parent(tree.along_paths(np.logical_or, is_selected))
    totals = {}
    for measure in selection.measures:
        if measure.scope == "both" and f"inclusive_{measure.name}" in draft.cells:
            for scope, counts in (("inclusive", is_outermost), ("exclusive", is_selected)):
                if (name := f"{scope}_{measure.name}") in draft.cells:
                    totals[name] = draft.cells[name][counts & (draft.cells[name] != NONE)].sum()
        for name in draft.cells.keys() & {measure.name, *_OTHER_NAMES.get(measure.name, ())}:
            totals[measure.name] = draft.cells[name][
                is_selected if measure.scope == "own" else is_outermost
            ].sum()
        if measure.is_state and (name := f"exclusive_{measure.name}") in draft.cells:
            totals[name] = draft.cells[name][is_selected].sum()
    return {name: int(total) for name, total in totals.items()}


def _over_nodes(selection: Selection, table: ViewTable, is_selected: Array) -> dict[str, int]:
    is_member, has_callees = np.zeros((2, len(selection.tree)), bool)
    start = 0
    for members in table.draft.members:
        node = members.node[is_selected[start : start + len(members.node)]]
        start += len(members.node)
        if len(node):
            number = distinct(selection.group, *members.keys)[1]
            matches = np.isin(number, number[node[node != NONE]])
            is_member |= matches
            has_callees |= matches & members.has_callees
    is_under = is_member | selection.tree.along_paths(np.logical_or, has_callees)
    inclusive, exclusive = (
        selection.own[nodes].sum(axis=0).tolist() for nodes in (is_under, is_member)
    )
    totals: dict[str, int] = {}
    for measure, all_of_it, own in zip(selection.measures, inclusive, exclusive, strict=False):
        if measure.scope == "both":
            totals |= {f"inclusive_{measure.name}": all_of_it, f"exclusive_{measure.name}": own}
        else:
            totals[measure.name] = own if measure.scope == "own" else all_of_it
        if measure.is_state:
            totals[f"exclusive_{measure.name}"] = own
    return totals
