"""Every view, and the one way to get its table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.model.profile import Profile
from cutaway.views import (
    call_tree,
    caller_callee,
    functions,
    lines,
    modules,
    source,
    summary,
    tasks,
)
from cutaway.views.query import Query
from cutaway.views.selection import Selection, select
from cutaway.views.shape import arrange_rows, choose_columns
from cutaway.views.table import Draft, ViewTable


class View(NamedTuple):
    build: Callable[[Selection], Draft]
    options: tuple[str, ...] = ()
    """Those that only some views take."""
    on_screen: dict[str, Any] = {"limit": 25}  # noqa: RUF012
    """Defaults for a table on a screen."""
    fixed: dict[str, Any] = {}  # noqa: RUF012


VIEWS = {
    "summary": View(summary.summary, (), {}, {"split": None}),
    "processes": View(tasks.processes, fixed={"split": "process"}),
    "threads": View(tasks.threads, fixed={"split": "thread"}),
    "modules": View(modules.modules, ("depth",), {"limit": 30, "depth": 2}),
    "functions": View(functions.functions),
    "lines": View(lines.lines),
    "instructions": View(lines.instructions),
    "call-tree": View(
        call_tree.call_tree, ("depth", "root", "invert", "hot_path", "trim", "fold"), {"limit": 50}
    ),
    "caller-callee": View(caller_callee.caller_callee, ("function",), {"limit": 12}),
    "source": View(source.source, ("function", "asm"), {}),
}


def build_view(profile: Profile, query: Query, for_screen: bool = False) -> ViewTable:
    view = _view_for(query)
    if for_screen and not query.hot_path:
        query = replace(
            query, **{k: v for k, v in view.on_screen.items() if getattr(query, k) is None}
        )
    query = replace(query, limit=query.limit or None, **view.fixed)
    selection = select(profile, query)
    draft = view.build(selection)
    rows, rows_left_out = arrange_rows(draft, query)
    names = [measure.name for measure in selection.measures]
    return ViewTable(
        view=query.view,
        method=selection.method.name,
        cells={name: values[rows] for name, values in draft.cells.items()},
        chosen=choose_columns(draft, query.columns, for_screen),
        totals=dict(zip(names, selection.totals.tolist(), strict=True)),
        warnings=list(dict.fromkeys(selection.warnings)),
        rows_left_out=rows_left_out,
        facts=draft.facts,
    )


def _view_for(query: Query) -> View:
    if query.view not in VIEWS:
        raise CutawayError(f"there is no view {query.view!r}; there are: {', '.join(VIEWS)}")
    for option in {option for view in VIEWS.values() for option in view.options}:
        if getattr(query, option) and option not in VIEWS[query.view].options:
            takers = " or ".join(name for name, view in VIEWS.items() if option in view.options)
            raise CutawayError(f"--{option.replace('_', '-')} goes with --view {takers}")
    return VIEWS[query.view]
