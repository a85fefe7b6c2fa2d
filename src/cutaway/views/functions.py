"""The functions view."""

from cutaway.views.brief import brief_group, brief_measures, ranking
from cutaway.views.cells import sum_functions
from cutaway.views.selection import Selection
from cutaway.views.table import Draft, Members


def functions(selection: Selection) -> Draft:
    node, cells = sum_functions(selection)
    return Draft(
        cells,
        [
            *brief_measures(selection, "exclusive", "inclusive"),
            *brief_group(selection),
            "function_name",
            "location",
        ],
        ranking(selection, "exclusive"),
        members=[Members(node, (selection.function,))],
    )
