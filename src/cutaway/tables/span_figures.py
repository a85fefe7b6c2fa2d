"""The spans that a selection keeps, and their latencies by name."""

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.profile import Spans
from cutaway.query.context_matching import ContextMatching
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells
from cutaway.tables.latency_histogram import latency_histogram


def kept_spans(selection: Selection, filters: Filters | None = None) -> Array:
    """Their rows. A span counts if it overlaps the stretch, and began on a thread that is kept."""
    profile = selection.recorded
    if not len(profile.spans):
        return np.zeros(0, np.int64)
    chosen = ContextMatching(profile, filters or selection.query.filters).spans
    return np.flatnonzero(chosen & selection.is_kept_thread[profile.spans.thread])


def percentile(spans: Spans, rows: Array, percent: int) -> int:
    """The latency of one of these spans, by its rank."""
    latency, weight = spans.latency[rows], spans.weight[rows]
    order = np.argsort(latency)
    rank = -(-weight.sum() * percent // 100)
    return int(latency[order[np.searchsorted(np.cumsum(weight[order]), rank)]])


def latency_cells(selection: Selection, rows: Array) -> Cells:
    """For each name. A percentile is the latency of one of the spans, by its rank."""
    spans, count = selection.recorded.spans, len(selection.recorded.span_names)
    name, latency, weight = spans.span_name[rows], spans.latency[rows], spans.weight[rows]
    order = np.lexsort((latency, name))
    in_order, so_far = np.append(latency[order], NONE), np.cumsum(weight[order])
    counts = sum_by(name, weight, count)
    before = np.cumsum(counts) - counts

    def at_percent(percent: int) -> Array:
        rank = -(-counts * percent // 100)
        return np.where(counts, in_order[np.searchsorted(so_far, before + rank)], NONE)

    return {
        "count": counts,
        "open_count": np.bincount(name[spans.is_open[rows]], minlength=count),
        "total_latency": sum_by(name, latency * weight, count),
        "p50_latency": at_percent(50),
        "p99_latency": at_percent(99),
        "max_latency": at_percent(100),
    }


def histogram_of(spans: Spans, rows: Array) -> dict[str, list[int]]:
    rows = rows[spans.weight[rows] > 0]
    return latency_histogram(spans.latency[rows], spans.weight[rows])
