"""The caller-callee view."""

from cutaway.model.table import NONE
from cutaway.views.brief import brief_group, brief_measures, ranking
from cutaway.views.cells import Cells, constant, function_cells, stacked, sum_nodes
from cutaway.views.naming import find_function
from cutaway.views.selection import Selection
from cutaway.views.table import Draft, Members

CURRENT, CALLER, CALLEE = range(3)


def caller_callee(selection: Selection) -> Draft:
    current = find_function(selection, selection.query.function)
    function = selection.function
    caller = selection.tree.of_parent(function)
    grids: list[Cells] = []
    members = []
    for row_type, keys, where, named in (
        (CALLER, (caller, function), (function == current) & (caller != NONE), caller),
        (CURRENT, (function,), function == current, function),
        (CALLEE, (caller, function), caller == current, function),
    ):
        node, sums = sum_nodes(selection, *keys, where=where)
        members.append(Members(node, keys))
        grids.append(
            sums
            | function_cells(selection.profile, named[node])
            | {
                "type": constant(row_type, len(node)),
                "root_function_name": constant(
                    selection.profile.functions.name[current], len(node)
                ),
                "block": constant(len(grids), len(node)),
            }
        )
    cells = stacked(grids)
    return Draft(
        cells,
        [
            *brief_measures(selection, "inclusive", "exclusive"),
            *brief_group(selection),
            "function_name",
            "location",
        ],
        ranking(selection, "inclusive"),
        block=cells.pop("block"),
        members=members,
    )


def all_pairs(selection: Selection) -> Cells:
    """A row for each caller and callee: the callee's values when called directly by that caller."""
    caller = selection.tree.of_parent(selection.function)
    node, sums = sum_nodes(selection, caller, selection.function, where=caller != NONE)
    return sums | {"caller": caller[node], "callee": selection.function[node]}
