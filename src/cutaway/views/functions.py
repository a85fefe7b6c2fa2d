"""The functions view."""

from cutaway.query.selection import Selection
from cutaway.tables.cells import sum_functions
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import brief_group, brief_measures, ranking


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
