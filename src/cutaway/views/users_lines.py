"""The user's own lines, each with the cost of the library calls that it makes."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import Kind, Role
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, constant, line_cells, measured
from cutaway.tables.source_text import SourceText


def users_lines(selection: Selection) -> Cells:
    """Each cost goes to the innermost line of the user's own code that it arose under."""
    profile, tree = selection.profile, selection.tree
    frames = profile.frames
    is_users_line = (profile.functions.role == Role.USER)[frames.function] & (frames.line != NONE)
    is_user = is_users_line[selection.frame]
    # The outermost function stands for a line that it shares with a lambda.
    nodes = np.flatnonzero(is_user)
    nodes = nodes[np.argsort(tree.depth[nodes], kind="stable")]
    first, line = distinct(
        frames.source[selection.frame[nodes]], frames.line[selection.frame[nodes]]
    )
    first = nodes[first]
    exclusive = sum_by(line, selection.own[nodes], len(first))
    # What is under no line of the user's goes to an extra last row.
    line_of_node = np.full(len(tree) + 1, len(first), np.int32)
    line_of_node[nodes] = line
    line_above = line_of_node[tree.nearest(is_user)]
    inclusive = sum_by(line_above, selection.own, len(first) + 1)[:-1]

    in_library = (line_above != len(first)) & ~is_user
    called = selection.function[_library_call(selection, is_user)[in_library]]
    caller = line_above[in_library]
    pair, pair_of_node = distinct(caller, called)
    cost = sum_by(pair_of_node, selection.own[:, 0][in_library], len(pair))
    callee = constant(None, len(first))
    order = np.argsort(cost)
    for node, amount in zip(pair[order], cost[order], strict=True):
        if amount > exclusive[caller[node], 0]:
            callee[caller[node]] = profile.functions.name[called[node]]

    rows = np.flatnonzero(inclusive.any(axis=1))
    frame = selection.frame[first[rows]]
    cells = measured(selection, inclusive[rows], exclusive[rows]) | line_cells(profile, frame)
    text = SourceText(profile).of_frames(frame)
    return cells | {"name": cells["location"], "source_text": text, "heaviest_callee": callee[rows]}


def _library_call(selection: Selection, is_user: Array) -> Array:
    """For each node, the call by which the user's code entered the library. A Python function
    says more than the native trampoline before it."""
    tree = selection.tree
    is_python = (selection.profile.functions.kind == Kind.PYTHON)[selection.function]
    is_entry = ~is_user & tree.of_parent(is_user)
    caller = tree.of_parent(tree.nearest(is_python | is_user))
    return tree.nearest(is_entry | (is_python & ~is_user & is_user[caller]))
