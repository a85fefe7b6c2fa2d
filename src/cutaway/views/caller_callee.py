"""The caller-callee view."""

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection
from cutaway.tables.cells import (
    Cells,
    constant,
    function_cells,
    stacked,
    sum_functions,
    sum_nodes,
    take,
)
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns
from cutaway.views.pairs import all_pairs

CURRENT, CALLER, CALLEE = range(3)

Grid = tuple[Cells, Array]
"""Measured rows, and the function that each one names."""


def caller_callee(selection: Selection) -> Draft:
    profile, current = selection.profile, find_function(selection, selection.query.function)
    grids, members = (_summed if profile.run.has_stacks else _stated)(selection, current)
    counts = [len(named) for _, named in grids]
    cells = stacked([sums | function_cells(profile, named) for sums, named in grids]) | {
        "type": np.repeat([CALLER, CURRENT, CALLEE], counts),
        "root_function_name": constant(profile.functions.name[current], sum(counts)),
    }
    return Draft(
        cells,
        [
            *measure_columns(selection, "inclusive", "exclusive"),
            *split_columns(selection),
            "function_name",
            "location",
        ],
        ranking(selection, "inclusive"),
        block=np.repeat(np.arange(len(grids)), counts),
        members=members,
    )


def _summed(selection: Selection, current: int) -> tuple[list[Grid], list[Members]]:
    function = selection.function
    caller = selection.tree.of_parent(function)
    grids, members = [], []
    for keys, where, named in (
        ((caller, function), (function == current) & (caller != NONE), caller),
        ((function,), function == current, function),
        ((caller, function), caller == current, function),
    ):
        node, sums = sum_nodes(selection, *keys, where=where)
        grids.append((sums, named[node]))
        members.append(Members(node, keys))
    return grids, members


def _stated(selection: Selection, current: int) -> tuple[list[Grid], list[Members]]:
    pairs, (node, functions) = all_pairs(selection), sum_functions(selection)
    caller, callee, _ = (pairs.pop(name) for name in ("caller", "callee", "site"))
    grids = [
        (take(cells, where), named[where])
        for cells, where, named in (
            (pairs, callee == current, caller),
            (functions, selection.function[node] == current, selection.function[node]),
            (pairs, caller == current, callee),
        )
    ]
    whole, parts = (cells[ranking(selection, "inclusive")] for cells, _ in grids[1:])
    if np.any((whole != NONE) & (parts.max(initial=0) > whole * 1.001 + 1)):
        selection.warnings.append(
            "The file gives a callee more than this function has in all; both are shown as written."
        )
    return grids, []
