"""Every caller with each of its callees."""

from cutaway.model.columnar import NONE
from cutaway.query.selection import Selection
from cutaway.query.stackless import stated_pairs
from cutaway.tables.cells import Cells, sum_nodes


def all_pairs(selection: Selection, by_line: bool = False) -> Cells:
    """A row for each caller and callee: the callee's values when called directly by that caller.

    `site` is a frame of the caller; `by_line` gives each of its lines a row."""
    if not selection.recorded.run.has_stacks:
        return stated_pairs(selection, *sum_nodes(selection, selection.function))
    caller, site = map(selection.tree.of_parent, (selection.function, selection.frame))
    frames = selection.profile.frames
    keys = [frames.source[site], frames.line[site]] * by_line
    node, sums = sum_nodes(selection, caller, selection.function, *keys, where=caller != NONE)
    return sums | {"caller": caller[node], "callee": selection.function[node], "site": site[node]}
