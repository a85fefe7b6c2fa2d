"""A slice's spans: a few as they were, and the rest as counts by their latency."""

from dataclasses import replace

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, max_by, order_of, sum_by
from cutaway.model.profile import Contexts, Spans
from cutaway.model.tree import Tree, scrambled
from cutaway.store.keys import chained, of_paths

STEPS_IN_A_DOUBLING = 16
"""Latencies in one step differ by under 5%."""
SLOWEST_KEPT, SHORTEST_KEPT = 10, 10_000_000
_OLDEST_KEPT = 20


def step_of(latency: Array) -> Array:
    result: Array = (np.log2(np.maximum(latency, 1)) * STEPS_IN_A_DOUBLING).astype(np.int32)
    return result


def sum_spans(spans: Spans, contexts: Contexts, slice_begin: int) -> tuple[Spans, Array]:
    """Also gives the row that now owns each span's events.

    A summed span that is still open is counted by the slice in which it ends."""
    is_single = _is_kept_whole(spans, slice_begin)
    tree = Tree(spans.parent)
    likeness = chained(
        spans.span_name.astype(np.int64),
        spans.thread,
        spans.labels,
        inner_labels(spans, contexts),
        np.where(is_single, np.arange(len(spans)), NONE),
    )
    _, first, new = np.unique(of_paths(tree, likeness), return_index=True, return_inverse=True)
    owners, is_sum = spans.take(first), ~is_single[first]
    owners = replace(owners, parent=lookup(new, owners.parent).astype(np.int32))
    owners.begin_time[is_sum] = owners.end_time[is_sum] = slice_begin
    owners.is_open[is_sum], owners.count[is_sum] = False, 0

    is_counted = ~is_single & ~spans.is_open
    owner, latency = new[is_counted], spans.latency[is_counted]
    first, row = distinct(owner, step_of(latency))
    count = np.bincount(row, minlength=len(first))
    total, longest = sum_by(row, latency, len(first)), max_by(row, latency, len(first))
    return with_latencies(owners, owner[first], count, total, longest), new


def with_latencies(
    owners: Spans, owner: Array, count: Array, total: Array, longest: Array
) -> Spans:
    """Adds rows for spans of about one latency. Each owner's slowest keeps its own exactly."""
    is_slowest = longest == max_by(owner, longest, len(owners))[owner]
    is_slowest &= longest != NONE
    rest, rest_total = count - is_slowest, total - longest * is_slowest
    owner = np.append(owner, owner[is_slowest])
    latency = np.append(np.rint(rest_total / rest.clip(1)).astype(np.int64), longest[is_slowest])
    count = np.append(rest, np.ones(is_slowest.sum(), np.int64))
    rows = owners.take(owner)
    rows = replace(
        rows, end_time=rows.begin_time + latency, count=count, summed_in=owner.astype(np.int32)
    )
    return Spans.concatenate([owners, rows.take(count > 0)])


def inner_labels(spans: Spans, contexts: Contexts, label_keys: Array | None = None) -> Array:
    """A key for the other label sets that held within each span, as `--label` goes by those."""
    has_more = (contexts.span != NONE) & (contexts.labels != lookup(spans.labels, contexts.span))
    span, labels = contexts.span[has_more], contexts.labels[has_more]
    first, _ = distinct(span, labels)
    keys = labels[first] + 2 if label_keys is None else label_keys[labels[first]]
    own = sum_by(span[first], scrambled(keys.astype(np.uint64)).view(np.int64), len(spans))
    return Tree(spans.parent).subtree_sums(own)


def _is_kept_whole(spans: Spans, slice_begin: int) -> Array:
    """One that was kept while it was open must be kept when it ends, or it would count twice.
    The oldest that are open at one slice's end are the oldest that reach into the next."""
    is_kept = np.zeros(len(spans), bool)
    by_age = order_of(spans.begin_time, spans.thread)
    is_kept[by_age[spans.is_open[by_age]][:_OLDEST_KEPT]] = True
    is_kept[by_age[spans.begin_time[by_age] < slice_begin][:_OLDEST_KEPT]] = True

    slow = np.flatnonzero(~spans.is_open & (spans.latency >= SHORTEST_KEPT))
    slow = slow[np.argsort(-spans.latency[slow], kind="stable")]
    slowest_of_names = np.sort(distinct(spans.span_name[slow])[0])
    is_kept[slow[:SLOWEST_KEPT]] = is_kept[slow[slowest_of_names[:SLOWEST_KEPT]]] = True
    return is_kept
