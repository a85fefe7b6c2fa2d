"""Keeps a busy slice small, by drawing once more from its light stacks.

A stack is drawn as often as its amount makes likely, so sums over slices stay unbiased. Each
context's totals stay exact, and so do the live bytes of each of its lines."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cutaway.ingest.stack_marks import ancestors_of
from cutaway.methods.memory.growth import may_grow
from cutaway.model.columnar import Array, distinct, order_of, sum_by
from cutaway.model.profile import Allocations, ProfileData
from cutaway.model.sites import site_lines
from cutaway.model.tree import Tree

_MOST_OF_BYTES, _MOST_OF_LIVE, _MOST_OF_PAGES = 140, 30, 30
"""About how many rows a slice keeps for each."""


class _Drawn(NamedTuple):
    amount: Array
    blocks: Array
    step: int
    """What one draw stands for, or 0 if there was no need to draw."""


def thinned(profile: ProfileData, rows: Allocations, seed: int) -> tuple[Allocations, int]:
    """Also gives the allocated bytes that one draw stands for, or 0."""
    random, can_grow = np.random.default_rng(seed), may_grow(profile)[rows.stack]
    rows = replace(rows, early_rise=rows.early_rise * can_grow, late_rise=rows.late_rise * can_grow)
    place = profile.tree.preorder()[rows.stack]
    line = distinct(rows.context, site_lines(profile)[rows.stack])[1]
    order = _free_rows(rows, line, place)
    live = _draw(
        rows.live_bytes_at_end, rows.live_allocations_at_end, line, order, _MOST_OF_LIVE, random
    )
    rows = replace(rows, live_bytes_at_end=live.amount, live_allocations_at_end=live.blocks)
    return _with_fewer_allocating(rows, place, 1, random)


def thinned_unnamed(parent: Array, rows: Allocations, seed: int) -> tuple[Allocations, int]:
    """A first and milder draw, which spares the naming of most frames."""
    is_used = np.zeros(len(parent), bool)
    is_used[rows.stack] = True
    tree, node = Tree(parent).pruned(ancestors_of(parent, is_used))
    place = tree.preorder()[node[rows.stack]]
    return _with_fewer_allocating(rows, place, 2, np.random.default_rng(seed))


def _free_rows(rows: Allocations, stratum: Array, place: Array) -> Array:
    """Growth is judged by the others, so those stay as they are."""
    order = order_of(stratum, place, rows.type)
    result: Array = order[((rows.early_rise == 0) & (rows.late_rise == 0))[order]]
    return result


def _with_fewer_allocating(
    rows: Allocations, place: Array, room: int, random: np.random.Generator
) -> tuple[Allocations, int]:
    order, growth = _free_rows(rows, rows.context, place), rows.resident_growth
    drawn = _draw(rows.bytes, rows.allocations, rows.context, order, room * _MOST_OF_BYTES, random)
    growth = _draw(growth, growth, rows.context, order, room * _MOST_OF_PAGES, random).amount
    rows = replace(rows, bytes=drawn.amount, allocations=drawn.blocks, resident_growth=growth)
    amounts = [rows.bytes, rows.allocations, rows.live_bytes_at_end, rows.live_allocations_at_end]
    amounts += [rows.early_rise, rows.late_rise, growth, rows.resident_bytes.clip(0)]
    return rows.take(np.any(amounts, axis=0)), drawn.step


def _draw(
    amount: Array,
    count: Array,
    stratum: Array,
    order: Array,
    most: int,
    random: np.random.Generator,
) -> _Drawn:
    """From the rows in `order`, which has each stratum's together. The draws are evenly spaced, so
    any run of neighbours, such as all that a function calls, is right to within one of them."""
    order = order[amount[order] > 0]
    if len(order) <= most:
        return _Drawn(amount, count, 0)
    step = 1
    while np.minimum(amount[order] / step, 1).sum() > most:
        step *= 2
    light = order[amount[order] < step]
    first, group = distinct(stratum[light])
    total, total_count = (sum_by(group, each[light], len(first)) for each in (amount, count))
    draws = np.maximum(np.rint(total / step), 1).astype(np.int64)
    hits = _shared_out(draws, amount[light], group, random.random(len(first)))
    amount, blocks, count = amount.copy(), hits * count[light] / amount[light], count.copy()
    half = np.full(len(first), 0.5)
    amount[light] = _shared_out(total, hits, group, half)
    # A part of a mapping has no count, and may be all that is drawn.
    has_blocks = (sum_by(group, blocks, len(first)) > 0)[group]
    count[light] = _shared_out(total_count, np.where(has_blocks, blocks, hits), group, half)
    return _Drawn(amount, count, step)


def _shared_out(totals: Array, weight: Array, group: Array, phase: Array) -> Array:
    """Each group's total in whole parts, by its rows' weights. Groups are in rising order."""
    running = np.cumsum(weight, dtype=float)
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    running -= np.append(0, running)[starts][group]
    share = running / running[np.append(starts[1:], [len(group)]) - 1][group]
    reached = np.floor(share * totals[group] + phase[group]).astype(np.int64)
    parts: Array = np.diff(reached, prepend=0)
    parts[starts] = reached[starts]
    return parts
