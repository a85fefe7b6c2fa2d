"""Columns for views that start from single events and not from the call tree."""

from functools import cache

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import ProfileData
from cutaway.query.no_match import some_of
from cutaway.query.owners import Owners
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells


def thread_cells(
    profile: ProfileData, row: Array, thread: Array, weight: Array, count: int
) -> Cells:
    """For rows that each merge some events."""
    first, pair = distinct(row, thread)
    order = first[np.lexsort((-sum_by(pair, weight, len(first)), row[first]))]
    row, thread = row[order], thread[order]
    owners = Owners(profile, thread)
    counts = np.bincount(row, minlength=count)
    names = np.split(profile.threads.name[thread], np.cumsum(counts)[:-1])[:count]
    return owners.columns(sum_by(row, owners.evidence(thread), count)) | {
        "thread_count": counts,
        "thread_names": np.array([some_of(each, 2) for each in names], object),
    }


def stack_text(selection: Selection, stack: Array) -> Array:
    shown, profile = selection.shown, selection.profile
    names = profile.functions.name[profile.frames.function[shown.frame]]

    @cache
    def text(node: int) -> str:
        path = []
        while node != NONE:
            path.append(names[node])
            node = shown.tree.parent[node]
        return ";".join(reversed(path))

    nodes = shown.node_of_stack[stack].tolist()
    return np.where(stack == NONE, np.array(None), np.array(list(map(text, nodes)), object))
