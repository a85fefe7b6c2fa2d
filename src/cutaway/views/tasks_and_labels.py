"""The tasks and labels views."""

import numpy as np

from cutaway.model.columnar import NONE, sum_by
from cutaway.query.context_matching import ContextMatching
from cutaway.query.selection import Selection
from cutaway.tables.cells import constant, function_cells, take
from cutaway.tables.context_sums import sums_by_row, total_cells, total_columns
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import ranking


def tasks(selection: Selection) -> Draft:
    profile, filters = selection.profile, selection.query.filters
    table = profile.tasks
    sums = sums_by_row(selection, profile.contexts.task, len(table))
    cells = total_cells(selection, sums) | function_cells(profile, table.function)
    # Starts are counted for the whole run only.
    is_whole = filters.go_only_by() or filters == type(filters)(
        task=filters.task, waits=filters.waits
    )
    cells |= {
        "task_name": table.name,
        "count": table.count if is_whole else constant(NONE, len(table)),
    }
    is_shown = sums.any(axis=1) | (is_whole & (table.count > 0))
    is_shown &= ContextMatching(profile, filters).tasks()
    if not len(table):
        selection.warnings.append("This profile has no tasks or greenlets.")
    columns = [*total_columns(selection), "count", "task_name", "location"]
    return Draft(take(cells, is_shown), columns, ranking(selection, "inclusive"))


def labels(selection: Selection) -> Draft:
    profile, table = selection.profile, selection.profile.labels
    of_sets = sums_by_row(selection, profile.contexts.labels, len(profile.label_sets))
    texts = np.array(
        [f"{key}={value}" for key, value in zip(table.key, table.value, strict=True)], object
    )
    names, first, row = np.unique(texts, return_index=True, return_inverse=True)
    sums = sum_by(row, of_sets[table.label_set], len(names))
    cells = total_cells(selection, sums)
    cells |= {"label": names, "label_key": table.key[first], "label_value": table.value[first]}
    is_shown = np.logical_or(sums.any(axis=1), selection.query.filters.go_only_by())
    if not len(table):
        selection.warnings.append(
            "This profile has no labels; `record --label` and `cutaway.label` give some."
        )
    return Draft(
        take(cells, is_shown), [*total_columns(selection), "label"], ranking(selection, "inclusive")
    )
