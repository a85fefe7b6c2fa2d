"""The summary: the top of several views, and the self-check."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from cutaway.model.methods import TIME, WALL
from cutaway.model.profile import Kind, Role
from cutaway.model.spool import CLOCK_EVENTS
from cutaway.model.table import NONE, Array, distinct, sum_by
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.views import lock_findings, memory_findings, wall_findings
from cutaway.views.brief import brief_details, brief_measures, ranking
from cutaway.views.call_tree import call_tree
from cutaway.views.cells import Cells, constant, line_cells, measured, stacked, take
from cutaway.views.finding import Finding, Severity
from cutaway.views.functions import functions
from cutaway.views.memory import types
from cutaway.views.modules import module_rows
from cutaway.views.query import Query
from cutaway.views.selection import Selection
from cutaway.views.self_check import check
from cutaway.views.source_text import SourceText
from cutaway.views.table import Draft
from cutaway.views.waiting_findings import mostly_waiting, starvation_by_clocks

_USUAL_ROWS = {"functions": 8, "modules": 5}


def summary(selection: Selection) -> Draft:
    profile, query = selection.profile, selection.query
    plain = replace(selection, query=Query(hot_path=True, by=query.by, filters=query.filters))
    names, find = _CONTENTS[selection.method.name]
    names = names if profile.run.has_stacks else ("functions", "modules")
    sections = {name: _section(name, plain, query.limit) for name in names}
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
            "self_check": asdict(check(selection)),
        },
        findings=[
            replace(finding, method=finding.method or selection.method.name)
            for finding in (*find(selection), *starvation_by_clocks(selection))
        ],
        details={
            "functions": brief_details(selection, "exclusive"),
            "lines": brief_details(selection, "inclusive") if selection.method is WALL else [],
        },
    )


def _about_events(selection: Selection) -> list[Finding]:
    totals = {
        each.event: int(total)
        for each, total in zip(selection.measures, selection.totals, strict=True)
        if each.event and each.name.endswith("_events") and each.event not in CLOCK_EVENTS
    }
    found = []
    if totals and (len(totals) > 1 or not selection.recorded.run.is_imported):
        counts = ", ".join(f"{total:,} {name}" for name, total in totals.items())
        found.append(Finding("events", Severity.NOTE, f"Events: {counts}.", totals))
    if totals.get("cycles") and totals.get("instructions"):
        cpi = totals["cycles"] / totals["instructions"]
        text = f"{cpi:.2f} cycles for each instruction."
        found.append(Finding("cpi", Severity.NOTE, text, {"cpi": cpi}))
    return found


def _about_cpu(selection: Selection) -> list[Finding]:
    waiting = mostly_waiting(selection) if TIME in selection.measures else []
    return waiting + _about_events(selection)


def _about_calls(selection: Selection) -> list[Finding]:
    total = selection.totals_by_name
    if not total.get("calls") or "transitions" not in total:
        return _about_events(selection)
    each = total["probe_overhead"] / (total["calls"] + total["resumes"])
    return [
        Finding(
            "on_processor",
            Severity.NOTE,
            f"{format_time(total['cpu_time'])} of the elapsed time was on the processor, with "
            f"{counted(total['transitions'], 'transition')}.",
            {name: total[name] for name in ("cpu_time", "transitions")},
        ),
        Finding(
            "probe_overhead",
            Severity.NOTE,
            f"The probes took another {format_time(total['probe_overhead'])}, "
            f"{format_time(each)} a call, which is left out of every time.",
            {"probe_overhead": total["probe_overhead"], "overhead_per_call": each},
        ),
    ]


# For each method: its sections, and what it has to say in words.
_CONTENTS: dict[str, tuple[tuple[str, ...], Callable[[Selection], list[Finding]]]] = {
    "cpu": (("lines", "hot-path", "functions", "modules"), _about_cpu),
    "wall": (("lines", "hot-path", "functions"), wall_findings.findings),
    "calls": (("functions", "hot-path", "lines"), _about_calls),
    "contention": (("lines", "functions"), lock_findings.findings),
    "memory": (("lines", "functions", "types"), memory_findings.findings),
}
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
