"""The functions view."""

from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns


def functions(selection: Selection) -> Draft:
    node, cells = call_graph(selection).sum_functions()
    return Draft(
        cells,
        [
            *measure_columns(selection, "exclusive", "inclusive"),
            *split_columns(selection),
            "function_name",
            "location",
        ],
        ranking(selection, "exclusive"),
        members=[Members(node, (selection.function,))],
    )
