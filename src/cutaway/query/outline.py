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

_LEAST_STACKS = 20_000
_MOST_ROWS_FOR_A_JOIN = 0.5
"""For each stack. With more, looking up the events' rows takes longer than it saves."""


class Outline(NamedTuple):
    profile: ProfileData
    """With the outline for its stacks. Its events still refer to the old ones."""
    row_of_stack: Array
    stack_of_row: Array
    """One of those that the row joins."""


def is_worth_an_outline(profile: ProfileData) -> bool:
    """A costly store has its sums by stack at hand, and would read every row for others."""
    return len(profile.stacks) > _LEAST_STACKS and not profile.store.is_costly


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
    """What `summed` gives, in which one stack may stand for all of its row in the outline."""
    outline = profile.remembered(outline_of)
    if len(outline.stack_of_row) > len(profile.stacks) * _MOST_ROWS_FOR_A_JOIN:
        return summed(scan)
    rows = summed(scan.looking_up("stack", stack=outline.row_of_stack))
    return rows._replace(stack=outline.stack_of_row[rows.stack])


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
