"""The summary: the top of several views, and the self-check."""

from dataclasses import asdict, replace

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.methods.memory.views import types
from cutaway.methods.waiting_findings import starvation_by_clocks
from cutaway.methods.wall.declaration import WALL
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import Kind, Role
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, constant, line_cells, measured, stacked, take
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import detail_columns, measure_columns, ranking
from cutaway.tables.source_text import SourceText
from cutaway.views.call_tree import call_tree
from cutaway.views.functions import functions
from cutaway.views.modules import module_rows
from cutaway.views.self_check import check

_USUAL_ROWS = {"functions": 8, "modules": 5}


def summary(selection: Selection) -> Draft:
    profile, query = selection.profile, selection.query
    plain = replace(selection, query=Query(hot_path=True, by=query.by, filters=query.filters))
    names = selection.method.sections if profile.run.has_stacks else ("functions", "modules")
    sections = {name: _section(name, plain, query.limit) for name in names}
    cells = stacked(
        [part | {"section": constant(name, len(part["name"]))} for name, part in sections.items()]
    )
    run = {name: value for name, value in asdict(profile.run).items() if name in _RUN_FACTS}
    return Draft(
        cells,
        ["section", *measure_columns(selection, "exclusive", "inclusive"), "name"],
        None,
        block=np.repeat(
            np.arange(len(sections)), [len(part["name"]) for part in sections.values()]
        ),
        facts={
            "run": run | {"processes": len(profile.processes), "threads": len(profile.threads)},
            "self_check": asdict(check(selection)),
        },
        findings=[
            replace(finding, method=finding.method or selection.method.name)
            for finding in (
                *analysis_of(selection.method).findings(selection),
                *starvation_by_clocks(selection),
            )
        ],
        details={
            "functions": detail_columns(selection, "exclusive"),
            "lines": detail_columns(selection, "inclusive") if selection.method is WALL else [],
        },
    )


_RUN_FACTS = (
    "command",
    "host",
    "started_at",
    "period",
    "sample_bytes",
    "wall_time",
    "paused_time",
    "exit_status",
)


def _section(name: str, selection: Selection, limit: int | None) -> Cells:
    if name == "hot-path":
        path = call_tree(selection).cells
        return take(path, np.argsort(path["level"]))
    if name == "functions":
        cells = functions(selection).cells
        cells["name"] = cells["function_name"]
    elif name == "types":
        cells = types(selection).cells
        cells = {"name": cells["type_name"]} | {
            f"{scope}_{column}": cells[column]
            for scope in ("inclusive", "exclusive")
            for column in ("bytes", "bytes_pct", "allocations", "allocations_pct")
        }
    else:
        cells = _users_lines(selection) if name == "lines" else module_rows(selection)[1]
    weight = cells[ranking(selection, "inclusive" if name == "lines" else "exclusive")]
    count = min(limit or _USUAL_ROWS.get(name, 6), np.count_nonzero(weight))
    return take(cells, np.argsort(-weight, kind="stable")[:count])


def _users_lines(selection: Selection) -> Cells:
    """Each cost goes to the innermost line of the user's own code that it arose under."""
    profile, tree = selection.profile, selection.tree
    source, number = profile.frames.source[selection.frame], profile.frames.line[selection.frame]
    is_user = (profile.functions.role == Role.USER)[selection.function] & (number != NONE)
    # The outermost function stands for a line that it shares with a lambda.
    by_depth = np.argsort(tree.depth, kind="stable")
    first, line = distinct(source[by_depth], number[by_depth], is_user[by_depth])
    first, line = by_depth[first], line[np.argsort(by_depth)]
    innermost = tree.nearest(is_user)
    is_under = innermost != NONE
    inclusive = sum_by(line[innermost[is_under]], selection.own[is_under], len(first))
    exclusive = sum_by(line[is_user], selection.own[is_user], len(first))

    in_library = np.flatnonzero(is_under & ~is_user)
    called = selection.function[_library_call(selection, is_user)[in_library]]
    caller = line[innermost[in_library]]
    pair, pair_of_node = distinct(caller, called)
    cost = sum_by(pair_of_node, selection.own[in_library, 0], len(pair))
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
