"""The stacks without the lines of libraries, which is all that a summary needs.

`import torch` has six times as many stacks with those lines as without.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.profile import ProfileData, Role, Stacks
from cutaway.model.scan import Scan
from cutaway.query.frame_modes import ShownStacks, shown_stacks
from cutaway.query.grouping import Grouped
from cutaway.query.query import FrameMode

_STACKS_AT_ONCE = 400_000


class Outline(NamedTuple):
    profile: ProfileData
    """With the outline for its stacks. Its events still refer to the old ones."""
    row_of_stack: Array
    stack_of_row: Array
    """One of those that the row joins."""


def outline_of(profile: ProfileData) -> Outline:
    stacks, frames = profile.stacks, profile.frames
    is_users = (profile.functions.role == Role.USER)[frames.function]
    _, label = distinct(frames.function, np.where(is_users, np.arange(len(frames)), NONE))
    row = np.full(len(stacks) + 1, NONE, np.int32)  # The last is that of the roots' parent.
    firsts, count = [], 0
    for level in profile.tree.levels:
        first, number = distinct(row[stacks.parent[level]], label[stacks.frame[level]])
        row[level] = count + number
        firsts.append(level[first])
        count += len(first)
    stack = np.concatenate(firsts)
    joined = Stacks.of(parent=row[stacks.parent[stack]], frame=stacks.frame[stack])
    return Outline(replace(profile, stacks=joined), row[:-1], stack)


def summed_in_outline(
    profile: ProfileData, scan: Scan, summed: Callable[[Scan], Grouped]
) -> Grouped:
    """What `summed` gives for unsplit rows, with one stack to stand for each row of the outline.

    It is asked about a range of stacks at a time, so that the sums of all are never in memory."""
    outline = profile.remembered(outline_of)
    count = len(outline.stack_of_row)
    values, evidence, extremes = list[Array](), list[Array](), list[Array]()
    has_cost = np.zeros(count, bool)
    for start in range(0, len(profile.stacks), _STACKS_AT_ONCE):
        part = summed(scan.where(f"stack >= {start} AND stack < {start + _STACKS_AT_ONCE}"))
        row = outline.row_of_stack[part.stack]
        has_cost[row] = True
        for combine, results, columns in (
            (np.add, values, part.values),
            (np.add, evidence, part.evidence),
            (np.maximum, extremes, part.extremes),
        ):
            results += [np.zeros(count, np.int64) for _ in columns[len(results) :]]
            for result, column in zip(results, columns, strict=True):
                combine.at(result, row, column)
    for results in (values, evidence, extremes):
        results[:] = [each[has_cost] for each in results]
    stack = outline.stack_of_row[has_cost]
    return Grouped(stack, np.broadcast_to(0, len(stack)), values, evidence, extremes)


def shown_outline(profile: ProfileData, mode: FrameMode) -> ShownStacks:
    """Like `shown_stacks`, but a library's frame may be any of its function's."""
    outline = profile.remembered(outline_of)
    shown = shown_stacks(outline.profile, mode)
    return replace(
        shown,
        profile=replace(shown.profile, stacks=profile.stacks),
        node_of_stack=shown.node_of_stack[outline.row_of_stack],
        is_shown=shown.is_shown[outline.row_of_stack],
    )
