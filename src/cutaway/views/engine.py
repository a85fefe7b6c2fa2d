"""The one way to get a view's table."""

import pkgutil
from dataclasses import replace
from functools import cached_property, lru_cache, partial

from cutaway.methods.analysis import analysis_of
from cutaway.model.errors import CutawayError
from cutaway.model.methods import ViewDeclaration
from cutaway.model.profile import ProfileData
from cutaway.model.text import counted
from cutaway.query.context_matching import ContextMatching
from cutaway.query.filters import Filters
from cutaway.query.matching import with_marks_resolved
from cutaway.query.outline import is_worth_an_outline
from cutaway.query.query import METHODS_WITH_WAITS, Query
from cutaway.query.selection import Selection, select
from cutaway.query.shown_names import short_names_of
from cutaway.tables.call_graph import graph_kind
from cutaway.tables.result import Draft, ViewTable
from cutaway.tables.shape import arrange_rows, choose_columns
from cutaway.views.registry import VIEWS

_DEFAULTS = Query()
_LEAST_WORK = 60_000_000
"""More than native/outside/outside.c allows an attach that turns from cpu to wall."""
_ALL_WAITS_SHOWN = "Waiting for work is shown too, as with --waits all: there was nothing else."
_SPANS_MISSED = (
    "A store knows the time in only some single spans, so this misses {} that would match."
)


class Views:
    """A profile's views. It remembers recent work, for those who ask again and again."""

    def __init__(self, profile: ProfileData, *, may_add_idle: bool = True) -> None:
        self.profile, self._may_add_idle = profile, may_add_idle
        self._select = lru_cache(4)(partial(select, profile, {}))
        self._draft = lru_cache(8)(self._build_draft)

    def selection(
        self, query: Query, is_outline: bool = False, is_brief: bool = False
    ) -> Selection:
        query = _completed(replace(query, filters=with_marks_resolved(self.profile, query.filters)))
        graph_kind(self.profile).check_query(query)
        if is_hung := query.filters.waits != "all" and self._may_add_idle and self._only_waited:
            query = replace(query, filters=replace(query.filters, waits="all"))
        names = ("method", "filters", "frames", "split", "top_threads", "by")
        asked = Query(**{name: getattr(query, name) for name in names})
        shared = self._select(asked, is_outline, is_brief)
        if query.filters.waits == "all" and shared.method.name not in METHODS_WITH_WAITS:
            raise CutawayError("--waits all goes with --method wall or contention")
        caveats = analysis_of(shared.method).caveats(replace(shared, query=query))
        if missed := ContextMatching(self.profile, query.filters).summed_spans_missed():
            caveats = [*caveats, _SPANS_MISSED.format(counted(missed, "span"))]
        caveats = caveats + [_ALL_WAITS_SHOWN] * is_hung
        caveats += [each for each in self.profile.store.warnings() if each not in shared.warnings]
        return replace(shared, query=query, warnings=shared.warnings + caveats)

    @cached_property
    def _only_waited(self) -> bool:
        """Idle waits are then all that there is to show, as in a process that hangs."""
        run = self.profile.run
        if run.methods != ["wall"] or run.kernel_cpu_time is None or not run.wall_time:
            return False
        least = min(run.wall_time // 100, _LEAST_WORK)
        return (
            run.kernel_cpu_time < least
            and int(self._select(Query(), False, False).totals[0]) < least
        )

    def empty_selection(self, query: Query) -> Selection:
        """For a query whose filters name something that this profile lacks."""
        unfiltered = self.selection(replace(query, filters=Filters()))
        return replace(unfiltered.emptied(), warnings=list(self.profile.run.warnings))

    def _build_draft(self, query: Query, is_brief: bool) -> tuple[Selection, Draft]:
        is_outline = query.view == "summary" and is_worth_an_outline(self.profile)
        selection = self.selection(query, is_outline, is_brief)
        return selection, draft_of(selection)

    def _may_be_brief(self, query: Query) -> bool:
        """Only where that saves work, since other tables cannot share it."""
        return (
            query.view == "summary"
            and not (query.columns or query.sort or query.top_threads)
            and is_worth_an_outline(self.profile)
            and any(
                each.brief_measures and query.method in (None, each.name)
                for each in self.profile.methods
            )
        )

    def table(self, query: Query, for_screen: bool = False) -> ViewTable:
        if query.view == "summary" and not query.method:
            return self.whole_summary(query, for_screen)
        return self._table(query, for_screen)

    def whole_summary(self, query: Query, for_screen: bool = False) -> ViewTable:
        """The summary of the query's method, with those of the others that its filters fit."""
        methods = self.profile.run.methods
        if query.filters.implied_method or len(methods) == 1:
            return self._table(query, for_screen)

        def summary_of(method: str, asked: Query) -> ViewTable:
            if method not in METHODS_WITH_WAITS and set(methods) & set(METHODS_WITH_WAITS):
                asked = replace(asked, filters=replace(asked.filters, waits="locks"))
            return self._table(replace(asked, method=method), for_screen)

        table = summary_of(query.method or methods[0], query)
        for method in (name for name in methods if name != table.method):
            try:
                other = summary_of(method, replace(query, columns=None, sort=None))
            except CutawayError as error:
                table.warnings.append(f"The {method} method is left out: {error}.")
                continue
            table.other_methods.append(other)
            table.warnings += [each for each in other.warnings if each not in table.warnings]
        return table

    def _table(self, query: Query, for_screen: bool) -> ViewTable:
        view = _view_for(query)
        if for_screen and not query.hot_path:
            query = replace(
                query, **{k: v for k, v in view.on_screen.items() if getattr(query, k) is None}
            )
        query = replace(query, limit=query.limit or None)
        selection, draft = self._draft(
            replace(query, columns=None, sort=query.sort if view.cuts_rows else None),
            for_screen and self._may_be_brief(query),
        )
        rows, rows_left_out = arrange_rows(draft, query)
        return ViewTable(
            view=query.view,
            method=selection.method.name,
            measures=selection.measures,
            chosen=choose_columns(draft, query.columns, for_screen),
            totals=selection.totals_by_name | draft.totals,
            warnings=list(dict.fromkeys(selection.warnings + self.profile.store.warnings())),
            rows_left_out=rows_left_out + draft.rows_left_out,
            facts=draft.facts,
            draft=draft,
            draft_rows=rows,
            short_names=self.profile.remembered(short_names_of),
        )


def draft_of(selection: Selection) -> Draft:
    draft: Draft = pkgutil.resolve_name(VIEWS[selection.query.view].builder)(selection)
    return draft


def build_view(profile: ProfileData, query: Query, for_screen: bool = False) -> ViewTable:
    return Views(profile).table(query, for_screen)


def _completed(query: Query) -> Query:
    method = VIEWS[query.view].method
    if method and query.method not in (None, method):
        raise CutawayError(f"this view is of the {method} method, and not of {query.method}")
    query = replace(query, **VIEWS[query.view].fixed)
    return replace(query, method=method or query.method or query.filters.implied_method)


def _view_for(query: Query) -> ViewDeclaration:
    if query.view not in VIEWS:
        raise CutawayError(f"there is no view {query.view!r}; there are: {', '.join(VIEWS)}")
    for option in {option for view in VIEWS.values() for option in view.options}:
        if (
            getattr(query, option) != getattr(_DEFAULTS, option)
            and option not in VIEWS[query.view].options
        ):
            takers = " or ".join(name for name, view in VIEWS.items() if option in view.options)
            raise CutawayError(f"--{option.replace('_', '-')} goes with --view {takers}")
    for option in VIEWS[query.view].refuses:
        if getattr(query, option):
            raise CutawayError(f"--view {query.view} takes no --{option.replace('_', '-')}")
    if (
        query.by == "package"
        and query.view not in ("modules", "summary")
        and not query.filters.module
    ):
        raise CutawayError("--by goes with --view modules or summary, or with --module")
    return VIEWS[query.view]
