"""The functions view."""

from cutaway.views.brief import brief_group, brief_measures, ranking
from cutaway.views.cells import function_cells, sum_nodes
from cutaway.views.selection import Selection
from cutaway.views.table import Draft


def functions(selection: Selection) -> Draft:
    node, cells = sum_nodes(selection, selection.function)
    return Draft(
        cells | function_cells(selection.profile, selection.function[node]),
        [
            *brief_measures(selection, "exclusive", "inclusive"),
            *brief_group(selection),
            "function_name",
            "location",
        ],
        ranking(selection, "exclusive"),
    )
