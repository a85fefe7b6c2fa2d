"""The one pass over a method's events: filter them, and sum them by stack and thread."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutaway.model.database import connect
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Measure
from cutaway.model.profile import Profile
from cutaway.model.table import NONE, Array
from cutaway.model.units import Unit
from cutaway.views.filters import chosen_resources
from cutaway.views.query import Filters


class Grouped(NamedTuple):
    stack: Array
    thread: Array
    values: Array
    """A column for each measure."""

    def take(self, rows: Array) -> "Grouped":
        return Grouped(self.stack[rows], self.thread[rows], self.values[rows])


def group_events(
    profile: Profile, table: str, measures: Sequence[Measure], filters: Filters
) -> Grouped:
    sums = ", ".join(f'sum("{measure.name}")::BIGINT AS "{measure.name}"' for measure in measures)
    result = _ask(
        profile, table, measures, filters, f"SELECT stack, thread, {sums} FROM kept GROUP BY ALL"
    )
    stack, thread, *values = (np.asarray(column, np.int64) for column in result.values())
    return Grouped(stack, thread, np.column_stack(values))


def list_events(
    profile: Profile, table: str, measures: Sequence[Measure], filters: Filters
) -> dict[str, Array]:
    return _ask(profile, table, measures, filters, "FROM kept")


def _ask(
    profile: Profile, table: str, measures: Sequence[Measure], filters: Filters, statement: str
) -> dict[str, Array]:
    events = profile.tables()[table].columns()
    conditions, columns = ["true"], "*"
    if filters.start is not None or filters.end is not None:
        _require(events, "timestamp", "--from and --to")
        start, end = _window(filters)
        conditions.append(f"timestamp < {end}")
        if "end_time" in events:
            # What lasts counts by the part inside, and is counted where it began.
            conditions.append(f"greatest(end_time, timestamp + 1) > {start}")
            part = (
                f"(least(end_time, {end}) - greatest(timestamp, {start}) + 1e-3) / (end_time - "
                "timestamp + 1e-3)"
            )
            scales = {
                m.name: part if m.unit == Unit.NANOSECONDS else f"(timestamp >= {start})::INT"
                for m in measures
            }
            columns += (
                " REPLACE "
                f"({', '.join(f'({n} * {by})::BIGINT AS {n}' for n, by in scales.items())})"
            )
        else:
            conditions.append(f"timestamp >= {start}")
    if filters.cpu:
        _require(events, "cpu", "--cpu")
        conditions.append(f"cpu IN {tuple(map(int, filters.cpu))}")
    with connect() as database:
        database.register("events", events)
        if filters.resource:
            _require(events, "resource", "--resource")
        if "resource" in events:
            database.register(
                "resources", {"id": np.flatnonzero(chosen_resources(profile, filters))}
            )
            conditions.append("resource IN (FROM resources)")
        kept = f"WITH kept AS (SELECT {columns} FROM events WHERE {' AND '.join(conditions)})"
        result = database.execute(f"{kept} {statement}").fetchnumpy()
    return {name: np.asarray(values) for name, values in result.items()}


def _window(filters: Filters) -> tuple[int, int]:
    start, end = filters.start or 0, 1e9 if filters.end is None else filters.end
    if not start <= end:
        raise CutawayError("--from is after --to; both are seconds since the start")
    return round(min(max(start, 0), 1e9) * 1e9), round(min(max(end, 0), 1e9) * 1e9)


def _require(events: dict[str, Array], column: str, option: str) -> None:
    if column not in events or (len(events[column]) and np.all(events[column] == NONE)):
        raise CutawayError(f"these events have no {column}, so {option} cannot apply; drop that")
