"""Which views a profile can fill, and which filters each of them takes."""

from dataclasses import replace
from typing import Any

from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.query.context_matching import has_single_spans
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.grouping import has_column
from cutaway.query.handovers import is_handover
from cutaway.query.query import METHODS_WITH_WAITS, Query
from cutaway.tables.call_graph import graph_kind
from cutaway.views.registry import VIEWS
from cutaway.web.queries import number_in

_GROUPS = {
    "Summary": ("summary",),
    "Stacks": ("flame", "call-tree", "caller-callee"),
    "Code": ("functions", "modules", "lines", "source", "instructions"),
    "Work": ("spans", "span-list", "tasks", "labels"),
    "Run": ("threads", "processes", "cpus", "marks"),
}
"""A method's own views make another."""
OF_LATENCY = ("slowest", "min_latency", "max_latency")
_FLAME = VIEWS["call-tree"]._replace(meaning="The call tree, with widths for cost")


def _any_method_has(profile: ProfileData, column: str) -> bool:
    return any(has_column(profile, method.table, column) for method in profile.methods)


def _can_fill(profile: ProfileData) -> dict[str, bool]:
    """Of the views that some files have nothing for."""
    frames, threads, is_own = profile.frames, profile.threads, not profile.run.is_imported
    is_summed = bool(profile.run.slice_time)
    has_lines = is_own or bool((frames.line != NONE).any())
    has_threads = is_own or len(threads) > 1 or bool((threads.tid != NONE).any())
    return {
        "lines": has_lines,
        "source": has_lines,
        "instructions": is_own or bool((frames.address != NONE).any()),
        "threads": has_threads,
        "processes": has_threads or bool((profile.processes.pid != NONE).any()),
        "cpus": not is_summed and (len(profile.cpus) > 0 or _any_method_has(profile, "cpu")),
        "marks": len(profile.marks) > 0
        if is_summed
        else is_own or _any_method_has(profile, "timestamp"),
        "footprint": len(profile.footprints) > 0 or is_summed,
        "retainers": len(profile.retainers) > 0,
        "spans": len(profile.spans) > 0,
        "span-list": len(profile.spans) > 0,
        "tasks": len(profile.tasks) > 0,
        "labels": len(profile.labels) > 0,
    } | dict.fromkeys(graph_kind(profile).lacks_views, False)


def offered_views(profile: ProfileData) -> list[dict[str, Any]]:
    """In the order of the tabs."""
    groups = {name: group for group, names in _GROUPS.items() for name in names}
    for name, view in VIEWS.items():
        groups.setdefault(name, view.method.title() if view.method else "More")
    can_fill, views = _can_fill(profile), VIEWS | {"flame": _FLAME}
    return [
        {"name": name, "meaning": view.meaning, "method": view.method, "group": group}
        for name, group in groups.items()
        if (view := views[name]).method in (None, *profile.run.methods)
        and can_fill.get(view.name, True)
    ]


def lacked_filters(profile: ProfileData) -> list[str]:
    """By their keywords."""
    lacked = [] if profile.run.has_stacks else ["focus", "ignore"]
    if not profile.remembered(has_single_spans):
        lacked += OF_LATENCY
    if profile.run.slice_time:  # Its page chooses a stretch of the store instead.
        lacked += ["start", "end", "last", "cpu"]
    return lacked


def has_pools(profile: ProfileData) -> bool:
    return bool(is_handover(profile).any())


def unused_filters(profile: ProfileData, query: Query) -> list[str]:
    """Those that the query's view or method cannot take, whether or not they were given."""
    method = METHODS[query.method or query.filters.implied_method or profile.run.methods[0]]

    def applies(name: str) -> bool:
        if name in lacked_filters(profile) or not VIEWS[query.view].takes_filter(name):
            return False
        if name == "span" and any(map(number_in, query.filters.span)):
            return profile.remembered(has_single_spans)
        if name in ("start", "end") and (needed := VIEWS[query.view].window_needs):
            return has_column(profile, method.table, needed)
        if name == "waits":
            return method.name in METHODS_WITH_WAITS
        return has_column(profile, method.table, FILTERS[name].column)

    return [name for name in FILTERS if not applies(name)]


def without_unused(profile: ProfileData, query: Query) -> Query:
    """Filters stay in the address from tab to tab, and each view takes those that it can."""
    defaults = {name: getattr(Filters(), name) for name in unused_filters(profile, query)}
    filters = replace(query.filters, **defaults)
    is_by_package = query.view == "modules" or filters.module
    return replace(query, filters=filters, by=query.by if is_by_package else "module")
