"""The one pass over a method's events: filter them, and sum them by stack and thread."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutaway.model.database import connect
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Measure, Method
from cutaway.model.profile import Profile
from cutaway.model.table import NONE, Array
from cutaway.views.query import Filters


class Grouped(NamedTuple):
    stack: Array
    thread: Array
    values: Array
    """A column for each measure."""

    def take(self, rows: Array) -> "Grouped":
        return Grouped(self.stack[rows], self.thread[rows], self.values[rows])


def group_events(
    profile: Profile, method: Method, measures: Sequence[Measure], filters: Filters
) -> Grouped:
    events = profile.tables()[method.table].columns()
    conditions, parameters = _conditions(events, filters)
    sums = ", ".join(f'sum("{measure.name}")::BIGINT AS "{measure.name}"' for measure in measures)
    with connect() as database:
        database.register("events", events)
        result = database.execute(
            f"SELECT stack, thread, {sums} FROM events WHERE {conditions} GROUP BY stack, thread",
            parameters,
        ).fetchnumpy()
    stack, thread, *values = (np.asarray(column, np.int64) for column in result.values())
    return Grouped(stack, thread, np.column_stack(values))


def _conditions(events: dict[str, Array], filters: Filters) -> tuple[str, list[object]]:
    if None not in (filters.start, filters.end) and (filters.start or 0) > (filters.end or 0):
        raise CutawayError("--from is after --to; both are seconds since the start")
    conditions: list[str] = ["true"]
    parameters: list[object] = []
    for option, column, condition, value in (
        ("--from", "timestamp", "timestamp >= ? * 1e9", filters.start),
        ("--to", "timestamp", "timestamp < ? * 1e9", filters.end),
        ("--cpu", "cpu", "list_contains(?, cpu)", list(filters.cpu) or None),
    ):
        if value is None:
            continue
        if column not in events or (len(events[column]) and np.all(events[column] == NONE)):
            raise CutawayError(f"these events have no {column}, so {option} cannot apply; drop it")
        conditions.append(condition)
        parameters.append(value)
    return " AND ".join(conditions), parameters
