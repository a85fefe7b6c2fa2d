"""The spans and span-list views."""

from dataclasses import replace

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup, sum_by
from cutaway.model.text import counted
from cutaway.query.context_matching import (
    has_own_events,
    has_single_spans,
    span_name_tree,
    span_tree,
)
from cutaway.query.owners import thread_columns
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, function_cells, take
from cutaway.tables.context_sums import sums_by_row, total_cells, total_columns
from cutaway.tables.result import Draft
from cutaway.tables.span_figures import histogram_of, kept_spans, latency_cells


def _sums_with_inner(selection: Selection) -> Array:
    """For each span, with those that lie within it."""
    profile = selection.recorded
    own = sums_by_row(selection, profile.contexts.span, len(profile.spans))
    return profile.remembered(span_tree).subtree_sums(own)


def _name_cells(selection: Selection) -> Cells:
    names = selection.profile.span_names
    cells = function_cells(selection.profile, names.function)
    return cells | {"span_name": names.name, "span_kind": names.kind}


def _warn_if_none(selection: Selection) -> None:
    run = selection.recorded.run
    if not len(selection.recorded.spans) and run.slice_time and run.methods == ["cpu"]:
        selection.warnings.append(
            "These slices have no spans. With --store, cpu alone follows no requests, jobs or "
            "tests; --method wall does."
        )
    elif not len(selection.recorded.spans):
        selection.warnings.append(
            "This profile has no spans: no WSGI or ASGI request, Celery task or pytest test was "
            "seen. `record --span FUNCTION` and `cutaway.span` make others."
        )


def spans(selection: Selection) -> Draft:
    profile, rows = selection.recorded, kept_spans(selection)
    contexts, name, count = profile.contexts, profile.spans.span_name, len(profile.span_names)
    sums = sums_by_row(selection, np.where(contexts.span == NONE, contexts.span_name, NONE), count)
    sums = profile.remembered(span_name_tree).subtree_sums(sums)
    if has_single_spans(profile):
        outermost = profile.remembered(span_tree).outermost(name)
        sums += sum_by(name[outermost], _sums_with_inner(selection)[outermost], count)
    cells = total_cells(selection, sums) | latency_cells(selection, rows) | _name_cells(selection)
    _warn_if_none(selection)
    if profile.spans.count.max(initial=0) > 1:
        selection.warnings.append("A store's percentiles are within 5% of the true ones.")
    figures = ["count", "p50_latency", "p99_latency", "max_latency"]
    figures += ["open_count"] * bool(cells["open_count"].any())
    totals = [each for each in total_columns(selection) if each != "avg_latency"]
    is_shown = cells["count"] > 0
    if selection.query.filters.label and not has_single_spans(profile):
        # Which of the spans had a block with such a label is not known.
        is_unsure = sums.any(axis=1) & ~is_shown
        for column in ("count", "open_count", "total_latency"):
            cells[column][is_unsure] = NONE
        is_shown |= is_unsure
    return Draft(
        take(cells, is_shown),
        [*totals, *figures, "span_name", "location"],
        "total_latency",
        facts={"latency_histogram": _histogram(selection)},
    )


def _histogram(selection: Selection) -> dict[str, list[int]]:
    """The filters on latency do not narrow it, since it sets them."""
    filters = replace(selection.query.filters, min_latency=None, max_latency=None, slowest=None)
    return histogram_of(selection.recorded.spans, kept_spans(selection, filters))


def span_list(selection: Selection) -> Draft:
    profile, rows = selection.recorded, kept_spans(selection)
    if summed := int(profile.spans.count[rows].clip(0).sum()):
        selection.warnings.append(
            f"A store keeps only each slice's slowest spans whole. {counted(summed, 'other')} "
            "count in --view spans."
        )
    rows = rows[profile.spans.is_single[rows]]
    table, left_out = profile.spans.take(rows), 0
    if (limit := selection.query.limit) and not selection.query.sort and len(rows) > limit:
        slowest = np.sort(np.argsort(-table.latency, kind="stable")[:limit])
        table, rows, left_out = table.take(slowest), rows[slowest], len(rows) - limit
    has_totals = has_single_spans(profile)
    cells = total_cells(selection, _sums_with_inner(selection)[rows]) if has_totals else {}
    is_known = has_own_events(profile)[rows]
    cells = {name: np.where(is_known, values, NONE) for name, values in cells.items()}
    cells["host"] = profile.processes.host[profile.threads.process[table.thread]]
    cells |= take(_name_cells(selection), table.span_name) | take(
        thread_columns(profile), table.thread
    )
    cells |= {
        "span_id": rows + 1,
        "begin_time": table.begin_time,
        "end_time": np.where(table.is_open, NONE, table.end_time),
        "latency": table.latency,
        "label": lookup(profile.label_sets.name, table.labels),
    }
    _warn_if_none(selection)
    totals = total_columns(selection)[1:] if has_totals else []
    columns = ["span_id", "begin_time", "latency", *totals, "span_name", "thread_name"]
    columns += ["host"] * (len(set(profile.processes.host)) > 1)
    return Draft(cells, columns, "latency", rows_left_out=left_out)
