"""A selection's totals for each context, for the views of tasks, spans and labels."""

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, measured
from cutaway.tables.screen_columns import detail_columns, ranking


def sums_by_context(selection: Selection) -> tuple[Array, Array]:
    """The contexts that have events, and for each a row like those of `selection.own`."""

    def compute() -> tuple[Array, Array]:
        found = selection.sums(["context"])
        evidence = selection.owners.evidence(selection.recorded.contexts.thread[found["context"]])
        values = [found[each.name] for each in selection.measures]
        return found["context"], np.column_stack([*values, evidence])

    return selection.remembered("sums_by_context", compute)


def sums_by_row(selection: Selection, row_of_context: Array, count: int) -> Array:
    """A context with NONE is in no row."""
    context, sums = sums_by_context(selection)
    row = row_of_context[context]
    return sum_by(row[row != NONE], sums[row != NONE], count)


def total_cells(selection: Selection, sums: Array) -> Cells:
    """Such rows have no callees, so the inclusive columns are all that they need."""
    cells = measured(selection, sums, sums)
    return {name: values for name, values in cells.items() if not name.startswith("exclusive_")}


def total_columns(selection: Selection) -> list[str]:
    amount = ranking(selection, "inclusive")
    return [f"{amount}_pct", amount, *detail_columns(selection, "inclusive")]
