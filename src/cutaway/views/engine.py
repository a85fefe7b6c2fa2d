"""The one way to get a view's table."""

import pkgutil
from dataclasses import replace

from cutaway.model.errors import CutawayError
from cutaway.model.profile import Profile
from cutaway.views.query import Query
from cutaway.views.registry import VIEWS, View
from cutaway.views.selection import select
from cutaway.views.shape import arrange_rows, choose_columns
from cutaway.views.table import Draft, ViewTable


def build_view(profile: Profile, query: Query, for_screen: bool = False) -> ViewTable:
    view = _view_for(query)
    if for_screen and not query.hot_path:
        query = replace(
            query, **{k: v for k, v in view.on_screen.items() if getattr(query, k) is None}
        )
    query = replace(query, limit=query.limit or None, **view.fixed)
    if query.filters.resource and not query.method:
        query = replace(query, method="contention")
    if query.filters.type and not query.method:
        query = replace(query, method="memory")
    selection = select(profile, query)
    draft: Draft = pkgutil.resolve_name(f"{__package__}.{view.builder}")(selection)
    rows, rows_left_out = arrange_rows(draft, query)
    names = [measure.name for measure in selection.measures]
    return ViewTable(
        view=query.view,
        method=selection.method.name,
        cells={name: values[rows] for name, values in draft.cells.items()},
        chosen=choose_columns(draft, query.columns, for_screen),
        totals=dict(zip(names, selection.totals.tolist(), strict=True)) | draft.totals,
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
