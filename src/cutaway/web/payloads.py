"""A profile, a table, the summary and the flame graph, as the page takes them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.methods import Measure
from cutaway.model.profile import ProfileData
from cutaway.query.context_matching import has_single_spans
from cutaway.query.filters import FILTERS
from cutaway.query.query import METHODS_WITH_WAITS
from cutaway.tables.call_graph import graph_kind
from cutaway.tables.cells import Cells
from cutaway.tables.finding import Finding
from cutaway.tables.result import ViewTable
from cutaway.tables.shape import choose_columns
from cutaway.views.summary import Part, summary_of
from cutaway.web.offers import has_pools, lacked_filters, offered_views
from cutaway.web.wording import for_the_page

Json = dict[str, Any]

FLAME_LABELS = ("function_name", "function_kind", "location")


_EVIDENCE = {
    **dict.fromkeys(("starved", "mostly_waiting", "unseen_waiting", "spinning_pool"), "threads"),
    "inferred_pool": "call-tree",
    **dict.fromkeys(("events", "cpi", "on_processor", "probe_overhead"), "functions"),
}
"""By kind, for findings that are no next step in the terminal, and so name no view."""


def about(profile: ProfileData) -> Json:
    names = Counter(profile.threads.name)
    return {
        "command": profile.run.command or list(profile.processes.name[:1]),
        "methods": profile.run.methods,
        "events": list(dict.fromkeys(profile.events.name)),
        "filters": [each.key for each in FILTERS.values()],
        "lacked_filters": [FILTERS[name].key for name in lacked_filters(profile)],
        "fixed_filters": {},
        "frames": graph_kind(profile).frame_modes,
        "has_stacks": profile.run.has_stacks,
        "has_pools": has_pools(profile),
        "has_single_spans": has_single_spans(profile),
        "methods_with_waits": METHODS_WITH_WAITS,
        "shared_thread_names": [name for name, count in names.items() if count > 1],
        "views": offered_views(profile),
    }


def describe(table: ViewTable) -> Json:
    return {
        "view": table.view,
        "method": table.method,
        "columns": [
            table.described(name)._asdict()
            for name in choose_columns(table.draft, None, for_screen=False)
        ],
        "screen_columns": choose_columns(table.draft, None, for_screen=True),
        "sort": table.draft.sort,
        "is_tree": table.draft.parent is not None,
        "totals": table.totals,
        "units": {each.name: each.unit for each in table.measures},
        "warnings": list(map(for_the_page, table.warnings)),
        "left_out": table.rows_left_out,
        "facts": table.facts,
    }


def summary(table: ViewTable, reword: Callable[[str], str] = str) -> Json:
    summary = summary_of(table)
    return describe(table) | {
        "headline": [figure._asdict() for figure in summary.headline],
        "findings": [_finding(each, reword) for each in summary.findings],
        "parts": [_part(each, reword) for each in summary.parts],
        "notice": summary.notice,
        "self_check": summary.self_check,
        "next_step": summary.next_step._asdict() if summary.next_step else None,
    }


def _finding(finding: Finding, reword: Callable[[str], str]) -> Json:
    view = finding.view or _EVIDENCE.get(finding.kind)
    return finding.as_json() | {"text": reword(finding.text), "view": view}


def _part(part: Part, reword: Callable[[str], str]) -> Json:
    return part._asdict() | {
        "findings": [_finding(each, reword) for each in part.findings],
        "sections": [
            section._asdict() | {"columns": [column._asdict() for column in section.columns]}
            for section in part.sections
        ],
    }


def flame(table: ViewTable, key: Array, boxes: Cells, names: Cells) -> Json:
    """A tree's boxes in depth-first order, by columns. `key` tells their functions apart, so that
    each function's `names` are sent once."""
    _, first, function = np.unique(key, return_index=True, return_inverse=True)
    of_functions = zip(*(values[first].tolist() for values in names.values()), strict=True)
    functions = [dict(zip(names, row, strict=True)) for row in of_functions]
    for row in functions:
        if (short := table.short_names.of(row["function_name"])) != row["function_name"]:
            row["short"] = {"function_name": short}
    return describe(table) | {
        **{name: values.tolist() for name, values in boxes.items()},
        "function": function.tolist(),
        "functions": functions,
    }


def _exclusive(table: ViewTable, measure: Measure, is_inverted: bool) -> Array:
    if measure.scope == "both":
        return table.column(measure.column("exclusive"))
    inclusive, parent = table.draft.cells[measure.name], table.draft.parent
    assert parent is not None
    is_root = parent == NONE
    in_callees = sum_by(parent[~is_root], inclusive[~is_root], len(parent))
    result: Array = (inclusive * is_root if is_inverted else inclusive - in_callees)[
        table.draft_rows
    ]
    return result


def call_tree_flame(
    table: ViewTable, measure: Measure | None = None, is_inverted: bool = False
) -> Json:
    measure = measure or table.measures[0]
    boxes = {
        "inclusive": table.column(measure.column("inclusive")),
        "exclusive": _exclusive(table, measure, is_inverted),
    }
    boxes["level"] = table.column("level")
    names = {name: table.column(name) for name in ("function_id", "function_role", *FLAME_LABELS)}
    return flame(table, names["function_id"], boxes, names) | {"measure": measure.name}
