"""The spans that a selection keeps, and their latencies by name."""

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.query.context_matching import ContextMatching
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells


def kept_spans(selection: Selection, filters: Filters | None = None) -> Array:
    """Their rows. A span counts if it overlaps the stretch, and began on a thread that is kept."""
    profile = selection.recorded
    if not len(profile.spans):
        return np.zeros(0, np.int64)
    chosen = ContextMatching(profile, filters or selection.query.filters).spans
    return np.flatnonzero(chosen & selection.is_kept_thread[profile.spans.thread])


def latency_cells(selection: Selection, rows: Array) -> Cells:
    """For each name. A percentile is the latency of one of the spans, by its rank."""
    spans, count = selection.recorded.spans, len(selection.recorded.span_names)
    name, latency = spans.span_name[rows], spans.latency[rows]
    in_order = np.append(latency[np.lexsort((latency, name))], NONE)
    counts = np.bincount(name, minlength=count)
    before = np.cumsum(counts) - counts

    def at_percent(percent: int) -> Array:
        rank = -(-counts * percent // 100)
        return np.where(counts, in_order[before + rank - 1], NONE)

    return {
        "count": counts,
        "open_count": np.bincount(name[spans.is_open[rows]], minlength=count),
        "total_latency": sum_by(name, latency, count),
        "p50_latency": at_percent(50),
        "p99_latency": at_percent(99),
        "max_latency": at_percent(100),
    }
