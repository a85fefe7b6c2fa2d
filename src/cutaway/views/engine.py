"""The one way to get a view's table."""

import pkgutil
from dataclasses import replace
from functools import lru_cache, partial

from cutaway.model.errors import CutawayError
from cutaway.model.profile import Profile
from cutaway.views.filters import with_marks_resolved
from cutaway.views.grouping import group_events
from cutaway.views.query import Query
from cutaway.views.registry import VIEWS, View
from cutaway.views.selection import Selection, select
from cutaway.views.shape import arrange_rows, choose_columns
from cutaway.views.stated import refuse_what_needs_stacks
from cutaway.views.table import Draft, ViewTable


class Views:
    """A profile's views. It remembers recent work, for those who ask again and again."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        group = lru_cache(3)(partial(group_events, profile))
        self._select = lru_cache(4)(partial(select, profile, group))
        self._draft = lru_cache(8)(self._build_draft)

    def selection(self, query: Query) -> Selection:
        query = _completed(replace(query, filters=with_marks_resolved(self.profile, query.filters)))
        if not self.profile.run.has_stacks:
            refuse_what_needs_stacks(query)
        names = ("method", "filters", "frames", "split", "top_threads", "by")
        shared = self._select(Query(**{name: getattr(query, name) for name in names}))
        return replace(shared, query=query, warnings=list(shared.warnings))

    def _build_draft(self, query: Query) -> tuple[Selection, Draft]:
        selection = self.selection(query)
        return selection, pkgutil.resolve_name(f"{__package__}.{VIEWS[query.view].builder}")(
            selection
        )

    def table(self, query: Query, for_screen: bool = False) -> ViewTable:
        view = _view_for(query)
        if for_screen and not query.hot_path:
            query = replace(
                query, **{k: v for k, v in view.on_screen.items() if getattr(query, k) is None}
            )
        query = replace(query, limit=query.limit or None)
        # Only the call tree is built differently for another order.
        selection, draft = self._draft(
            replace(query, columns=None, sort=query.sort if query.view == "call-tree" else None)
        )
        rows, rows_left_out = arrange_rows(draft, query)
        return ViewTable(
            view=query.view,
            method=selection.method.name,
            measures=selection.measures,
            chosen=choose_columns(draft, query.columns, for_screen),
            totals=selection.totals_by_name | draft.totals,
            warnings=list(dict.fromkeys(selection.warnings)),
            rows_left_out=rows_left_out + draft.rows_left_out,
            facts=draft.facts,
            draft=draft,
            draft_rows=rows,
        )


def build_view(profile: Profile, query: Query, for_screen: bool = False) -> ViewTable:
    return Views(profile).table(query, for_screen)


def _completed(query: Query) -> Query:
    query = replace(query, **VIEWS[query.view].fixed)
    return replace(query, method=query.method or query.filters.implied_method)


def _view_for(query: Query) -> View:
    if query.view not in VIEWS:
        raise CutawayError(f"there is no view {query.view!r}; there are: {', '.join(VIEWS)}")
    for option in {option for view in VIEWS.values() for option in view.options}:
        if getattr(query, option) and option not in VIEWS[query.view].options:
            takers = " or ".join(name for name, view in VIEWS.items() if option in view.options)
            raise CutawayError(f"--{option.replace('_', '-')} goes with --view {takers}")
    return VIEWS[query.view]
