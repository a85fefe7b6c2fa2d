"""The summary: the top of several views, and the self-check."""

from dataclasses import asdict, replace

import numpy as np

from cutaway.model.profile import Role
from cutaway.model.table import NONE, distinct, sum_by
from cutaway.views.brief import brief_measures, ranking
from cutaway.views.call_tree import call_tree
from cutaway.views.cells import Cells, constant, line_cells, measured, stacked
from cutaway.views.functions import functions
from cutaway.views.lines import line_keys
from cutaway.views.modules import module_rows
from cutaway.views.query import Query
from cutaway.views.selection import Selection
from cutaway.views.self_check import check
from cutaway.views.source_text import SourceText
from cutaway.views.table import Draft

_USUAL_ROWS = {"lines": 6, "functions": 8, "modules": 5}


def summary(selection: Selection) -> Draft:
    profile, query = selection.profile, selection.query
    plain = replace(selection, query=Query(hot_path=True, by=query.by))
    path = call_tree(plain).cells
    of_functions = functions(plain).cells
    sections = {
        "lines": _top(selection, "lines", _users_lines(selection), "inclusive"),
        "hot-path": {name: values[np.argsort(path["level"])] for name, values in path.items()},
        "functions": _top(
            selection,
            "functions",
            of_functions | {"name": of_functions["function_name"]},
            "exclusive",
        ),
        "modules": _top(selection, "modules", module_rows(plain)[1], "exclusive"),
    }
    cells = stacked(
        [part | {"section": constant(name, len(part["name"]))} for name, part in sections.items()]
    )
    run = {name: value for name, value in asdict(profile.run).items() if name in _RUN_FACTS}
    return Draft(
        cells,
        ["section", *brief_measures(selection, "exclusive", "inclusive"), "name"],
        None,
        block=np.repeat(
            np.arange(len(sections)), [len(part["name"]) for part in sections.values()]
        ),
        facts={
            "run": run | {"processes": len(profile.processes), "threads": len(profile.threads)},
            "self_check": asdict(check(selection.recorded, selection.warnings)),
        },
    )


_RUN_FACTS = ("command", "host", "started_at", "period", "wall_time", "exit_status")


def _top(selection: Selection, section: str, cells: Cells, scope: str) -> Cells:
    weight = cells[ranking(selection, scope)]
    count = min(selection.query.limit or _USUAL_ROWS[section], np.count_nonzero(weight))
    rows = np.argsort(-weight, kind="stable")[:count]
    return {name: values[rows] for name, values in cells.items()}


def _users_lines(selection: Selection) -> Cells:
    """Each cost goes to the innermost line of the user's own code that it arose under."""
    profile, tree = selection.profile, selection.tree
    is_user = (profile.functions.role == Role.USER)[selection.function]
    is_user &= profile.frames.line[selection.frame] != NONE
    first, line = distinct(*line_keys(selection))
    innermost = tree.nearest(is_user)
    is_under = innermost != NONE
    inclusive = sum_by(line[innermost[is_under]], selection.own[is_under], len(first))
    exclusive = sum_by(line[is_user], selection.own[is_user], len(first))

    calls = np.flatnonzero(~is_user & tree.of_parent(is_user))
    in_library = sum_by(
        tree.nearest(np.isin(np.arange(len(tree)), calls))[is_under & ~is_user],
        selection.own[is_under & ~is_user, 0],
        len(tree),
    )
    pair, pair_of_call = distinct(line[tree.parent[calls]], selection.function[calls])
    cost = sum_by(pair_of_call, in_library[calls], len(pair))
    callee = constant(None, len(first))
    for index in np.argsort(cost):
        call = calls[pair[index]]
        if cost[index] > exclusive[line[tree.parent[call]], 0]:
            callee[line[tree.parent[call]]] = profile.functions.name[selection.function[call]]

    rows = np.flatnonzero(inclusive.any(axis=1))
    frame = selection.frame[first[rows]]
    cells = measured(selection, inclusive[rows], exclusive[rows]) | line_cells(profile, frame)
    text = SourceText(profile).of_frames(frame)
    return cells | {"name": cells["location"], "source_text": text, "heaviest_callee": callee[rows]}
