"""Which changes fail a build."""

import math
from typing import NamedTuple

from cutaway.compare.comparison import IDENTITIES, MORE, judged
from cutaway.model.errors import CutawayError
from cutaway.tables.result import ViewTable

MARGIN = 0.025
"""Of the total, as a further error: a small row may mislead in a list, but not fail a build."""


class Regression(NamedTuple):
    name: str
    base: int
    new: int


def regressions(table: ViewTable, percent: float) -> list[Regression]:
    """The rows, and the totals, that grew beyond noise and by more than `percent`."""
    if IDENTITIES[table.view].measures:
        raise CutawayError(f"{table.view} overlap, so they cannot fail a build; use another --by")
    found = _of_rows(table, percent)
    for measure in (each.name for each in judged(table.measures)):
        before, after = table.facts["base_totals"][measure], table.totals[measure]
        if table.facts["verdict"][measure] == MORE and after - before > before * percent / 100:
            found.append(Regression(f"total {measure.replace('_', ' ')}", before, after))
    return found


def _of_rows(table: ViewTable, percent: float) -> list[Regression]:
    """By the ranking measure only: which lines hold memory at the peak changes with its moment."""
    cells, measure = table.draft.cells, table.measures[0].name
    before, after = table.facts["base_totals"][measure], table.totals[measure]
    names = [
        n for n in (f"exclusive_{measure}", f"inclusive_{measure}", measure) if f"new_{n}" in cells
    ]
    # Cost that left a function which is gone has moved: to a new name, or else into another.
    gone, come = (
        sum(cost or 0 for cost in cells[f"{side}_{names[0]}"][cells[f"{other}_{names[-1]}"] == 0])
        for side, other in (("base", "new"), ("new", "base"))
    )
    found: dict[int, Regression] = {}
    for name in names:
        columns = (cells[each] for each in (f"base_{name}", f"new_{name}", f"{name}_noise"))
        for row, (base, new, noise) in enumerate(zip(*columns, strict=True)):
            if base is None:
                continue
            moved = gone if base == 0 else max(gone - come, 0)
            growth = min(new - base, max(new - base - moved, after - before))
            if growth > max(math.hypot(noise, before * MARGIN), base * percent / 100):
                label = cells[IDENTITIES[table.view].on_screen[0]][row]
                found.setdefault(row, Regression(label, base, new))
    return [found[row] for row in sorted(found)]
