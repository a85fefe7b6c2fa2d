"""What a view of lines cannot show of calls."""

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Kind, Role
from cutaway.model.units import format_time
from cutaway.query.function_search import find_function
from cutaway.query.selection import Selection


def _has_its_lines_shown(selection: Selection) -> Array | None:
    """For each node; or None if the view has no lines."""
    query, result = selection.query, None
    if query.view == "summary":
        result = (selection.profile.functions.role == Role.USER)[selection.function]
    elif query.view in ("source", "instructions") and query.function:
        result = selection.function == find_function(selection, query.function)
    elif query.view in ("source", "instructions", "lines"):
        result = selection.function != NONE
    return result


def lineless_calls(selection: Selection) -> list[str]:
    """The agent keeps no line for some calls within libraries, since lines multiply the paths."""
    profile, tree = selection.profile, selection.tree
    if profile.run.is_imported or (is_shown := _has_its_lines_shown(selection)) is None:
        return []
    kind = profile.functions.kind
    is_lineless = is_shown & (kind == Kind.PYTHON)[selection.function]
    is_lineless &= profile.frames.address[selection.frame] == NONE
    is_called = tree.of_parent(is_lineless) & (kind != Kind.MARKER)[selection.function]
    if not is_called.any():
        return []
    is_called &= tree.outermost(selection.function)  # A recursive call never has a line.
    time = int(selection.own[tree.nearest(is_called) != NONE, 0].sum())
    if not time or selection.measures[0].name != "elapsed_time":
        return []
    return [
        f"Calls of {format_time(time)} stand on the first line of the function that made them, so "
        "other lines show too little. `record --mine PATTERN` keeps all of a library's lines."
    ]
