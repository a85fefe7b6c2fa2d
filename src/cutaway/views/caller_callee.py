"""The caller-callee view."""

import numpy as np

from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import (
    constant,
    function_cells,
    stacked,
)
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns

CURRENT, CALLER, CALLEE = range(3)


def caller_callee(selection: Selection) -> Draft:
    profile, current = selection.profile, find_function(selection, selection.query.function)
    found = call_graph(selection).neighbours(current)
    grids = {CALLER: found.callers, CURRENT: found.current, CALLEE: found.callees}
    counts = [len(grid.function) for grid in grids.values()]
    parts = [grid.cells | function_cells(profile, grid.function) for grid in grids.values()]
    cells = stacked(parts) | {
        "type": np.repeat(list(grids), counts),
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
        members=found.members,
    )
