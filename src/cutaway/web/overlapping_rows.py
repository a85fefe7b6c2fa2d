"""The cost of rows that may share events: spans lie within spans, and an event has many labels."""

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.query.context_matching import span_tree
from cutaway.query.selection import Selection
from cutaway.tables.context_sums import sums_by_row, total_cells
from cutaway.tables.result import ViewTable


def without_overlaps(
    selection: Selection, table: ViewTable, rows: Array, sums: dict[str, int]
) -> dict[str, int]:
    """From the plain sums of these rows, by column name."""
    if table.view not in _CONTEXTS_OF:
        return sums
    is_chosen = _CONTEXTS_OF[table.view](selection.recorded, table, rows)
    cells = total_cells(selection, sums_by_row(selection, np.where(is_chosen, 0, NONE), 1))
    return {name: int(cells[name][0]) for name in sums}


def _within(profile: ProfileData, is_chosen_span: Array) -> Array:
    within = profile.remembered(span_tree).along_paths(np.logical_or, is_chosen_span)
    return np.isin(profile.contexts.span, np.flatnonzero(within))


def _among(table: ViewTable, rows: Array, **columns: Array) -> Array:
    """Which rows of these columns the table's rows have too."""
    chosen = set(zip(*(table.values(name, rows) for name in columns), strict=True))
    return np.flatnonzero([each in chosen for each in zip(*columns.values(), strict=True)])


def _of_names(profile: ProfileData, table: ViewTable, rows: Array) -> Array:
    names = _among(
        table, rows, span_name=profile.span_names.name, span_kind=profile.span_names.kind
    )
    within = _within(profile, np.isin(profile.spans.span_name, names))
    result: Array = within | np.isin(profile.contexts.span_name, names)
    return result


def _of_spans(profile: ProfileData, table: ViewTable, rows: Array) -> Array:
    ids = np.arange(len(profile.spans)) + 1
    return _within(profile, np.isin(ids, table.column("span_id")[rows]))


def _of_labels(profile: ProfileData, table: ViewTable, rows: Array) -> Array:
    labels = profile.labels
    chosen = _among(table, rows, label_key=labels.key, label_value=labels.value)
    return np.isin(profile.contexts.labels, labels.label_set[chosen])


_CONTEXTS_OF = {"spans": _of_names, "span-list": _of_spans, "labels": _of_labels}
