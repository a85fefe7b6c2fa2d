"""The histogram that stands above every view."""

from dataclasses import replace

from cutaway.query.selection import Selection
from cutaway.tables.span_figures import histogram_of, kept_spans, percentile
from cutaway.web.payloads import Json
from cutaway.web.queries import number_in

_FEWEST_SPANS_FOR = {50: 2, 99: 20}
"""By percentile. With fewer, it says no more than the bars do."""


def latencies(selection: Selection) -> Json:
    """The filters on latency do not narrow it, since it sets them. One span is shown among
    those of its name."""
    profile, name, marks = selection.recorded, None, {}
    filters = replace(selection.query.filters, min_latency=None, max_latency=None, slowest=None)
    if filters.span and (number := number_in(filters.span[0])):
        name = profile.span_names.name[profile.spans.span_name[number - 1]]
        filters = replace(filters, span=(name,))
        marks[f"#{number}"] = int(profile.spans.latency[number - 1])
    rows = kept_spans(selection, filters)
    for percent, fewest in _FEWEST_SPANS_FOR.items():
        if profile.spans.weight[rows].sum() >= fewest:
            marks[f"p{percent}"] = percentile(profile.spans, rows, percent)
    return histogram_of(profile.spans, rows) | {"marks": marks, "name": name}
