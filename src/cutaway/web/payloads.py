"""A profile, a table, the summary and the flame graph, as the page takes them."""

from typing import Any

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.profile import ProfileData
from cutaway.query.filters import FILTERS
from cutaway.tables.call_graph import graph_kind
from cutaway.tables.cells import Cells
from cutaway.tables.result import ViewTable
from cutaway.tables.shape import choose_columns
from cutaway.views.registry import VIEWS
from cutaway.views.summary import Part, summary_of

Json = dict[str, Any]

FLAME_LABELS = ("function_name", "function_kind", "location")


def about(profile: ProfileData) -> Json:
    methods, graph = profile.run.methods, graph_kind(profile)
    return {
        "command": profile.run.command or list(profile.processes.name[:1]),
        "methods": methods,
        "events": list(dict.fromkeys(profile.events.name)),
        "filters": [each.key for each in FILTERS.values() if not each.has_own_control],
        "frames": graph.frame_modes,
        "has_flame": "call-tree" not in graph.lacks_views,
        "views": [
            {"name": name, "meaning": view.meaning, "method": view.method}
            for name, view in VIEWS.items()
            if view.method in (None, *methods) and name not in graph.lacks_views
        ],
    }


def describe(table: ViewTable) -> Json:
    return {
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
        "warnings": table.warnings,
        "left_out": table.rows_left_out,
        "facts": table.facts,
    }


def summary(table: ViewTable) -> Json:
    summary = summary_of(table)
    return describe(table) | {
        "headline": [figure._asdict() for figure in summary.headline],
        "findings": [finding.as_json() for finding in summary.findings],
        "parts": list(map(_part, summary.parts)),
        "notice": summary.notice,
        "self_check": summary.self_check,
        "next_step": summary.next_step._asdict() if summary.next_step else None,
    }


def _part(part: Part) -> Json:
    return part._asdict() | {
        "findings": [finding.as_json() for finding in part.findings],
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
    return describe(table) | {
        **{name: values.tolist() for name, values in boxes.items()},
        "function": function.tolist(),
        "functions": [dict(zip(names, row, strict=True)) for row in of_functions],
    }


def call_tree_flame(table: ViewTable) -> Json:
    measure = table.measures[0].name
    boxes = {scope: table.column(f"{scope}_{measure}") for scope in ("inclusive", "exclusive")}
    boxes["level"] = table.column("level")
    names = {name: table.column(name) for name in ("function_id", *FLAME_LABELS)}
    return flame(table, names["function_id"], boxes, names)
