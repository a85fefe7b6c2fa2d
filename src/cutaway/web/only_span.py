"""The span that the timeline is about, when the filters keep just one."""

from dataclasses import replace
from typing import NamedTuple

from cutaway.query.context_matching import ContextMatching
from cutaway.query.matching import with_marks_resolved
from cutaway.query.query import Query
from cutaway.views.engine import Views

_MARGIN = 0.03
_SHORTEST_MARGIN = 1000


class Span(NamedTuple):
    id: int
    name: str
    kind: str
    thread: str
    begin_time: int
    end_time: int
    is_open: bool


def with_slowest_by_id(views: Views, query: Query) -> Query:
    """The timeline goes beyond the chosen stretch, where other spans would be the slowest."""
    filters = with_marks_resolved(views.profile, query.filters)
    if not (filters.slowest and filters.has_window):
        return query
    (rows,) = ContextMatching(views.profile, filters).spans.nonzero()
    by_id = replace(filters, span=tuple(f"#{row + 1}" for row in rows), slowest=None)
    return replace(query, filters=by_id if len(rows) else replace(filters, max_latency=0))


def only_span(views: Views, query: Query) -> Span | None:
    profile, spans = views.profile, views.profile.spans
    filters = replace(query.filters, start=None, end=None)
    if not (filters.span or filters.picks_single_spans):
        return None
    (rows,) = ContextMatching(profile, filters).spans.nonzero()
    if len(rows) != 1:
        return None
    row = int(rows[0])
    return Span(
        row + 1,
        profile.span_names.name[spans.span_name[row]],
        profile.span_names.kind[spans.span_name[row]],
        profile.threads.name[spans.thread[row]],
        int(spans.begin_time[row]),
        int(spans.end_time[row]),
        bool(spans.is_open[row]),
    )


def window_around(span: Span) -> tuple[int, int]:
    margin = max(round((span.end_time - span.begin_time) * _MARGIN), _SHORTEST_MARGIN)
    return max(span.begin_time - margin, 0), span.end_time + margin
