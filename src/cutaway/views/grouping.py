"""The one pass over a method's events: filter them, and sum them by stack and thread."""

from typing import NamedTuple

import numpy as np

from cutaway.model.database import connect
from cutaway.model.errors import CutawayError
from cutaway.model.methods import CONTENTIONS, Measure, Method
from cutaway.model.profile import Profile
from cutaway.model.table import NONE, Array
from cutaway.views.filters import chosen_resources, chosen_types
from cutaway.views.query import Filters

# A minimum is kept as this less the value, so that maximum combines both kinds, and 0 is none.
CEILING = 2**62


class Grouped(NamedTuple):
    stack: Array
    thread: Array
    values: Array
    """A column for each measure."""
    extremes: Array
    """Two for each of the method's extremes: the minimum, and the maximum."""

    def take(self, rows: Array) -> "Grouped":
        """Matrices stay in columns, which is how they are summed."""
        return Grouped(*(part.T.compress(rows, -1).T for part in self))


def measures_of(profile: Profile, method: Method, filters: Filters) -> list[Measure]:
    return [
        each for each in profile.measures(method) if not (each.is_balance and filters.has_window)
    ]


def group_events(profile: Profile, method: Method, filters: Filters) -> Grouped:
    sums = [f'sum("{measure.name}")' for measure in measures_of(profile, method, filters)]
    extremes = [
        each
        for name in method.extremes
        for each in (
            f"max(if(min_{name} < 0, 0, {CEILING} - min_{name}))",
            f"max(greatest(max_{name}, 0))",
        )
    ]
    columns = ", ".join(f"{value}::BIGINT AS c{n}" for n, value in enumerate(sums + extremes))
    result = _ask(
        profile,
        method,
        method.table,
        filters,
        f"SELECT stack, thread, {columns} FROM kept GROUP BY ALL",
    )
    stack, thread, *others = (column.astype(np.int64, copy=False) for column in result.values())
    values = np.array(others).T
    grouped = Grouped(stack, thread, values[:, : len(sums)], values[:, len(sums) :])
    return grouped.take(np.asarray(grouped.values.any(axis=1)))


def list_events(profile: Profile, method: Method, table: str, filters: Filters) -> dict[str, Array]:
    events = profile.tables()[table].columns()
    if not (
        filters.has_window
        or filters.cpu
        or filters.type
        or "resource" in events
        or filters.resource
    ):
        return events
    return _ask(profile, method, table, filters, "FROM kept")


def _ask(
    profile: Profile, method: Method, table: str, filters: Filters, statement: str
) -> dict[str, Array]:
    events = profile.tables()[table].columns()
    conditions, columns = ["true"], "*"
    if filters.has_window:
        _require(events, "timestamp", "--from and --to")
        start, end = _window(filters)
        last = "greatest(end_time - 1, timestamp)" if "end_time" in events else "timestamp"
        conditions.append(f"timestamp < {end} AND {last} >= {start}")
        if "end_time" in events:
            parts = [
                f'{_part_before(measure, end)} - {_part_before(measure, start)} AS "{measure.name}"'
                for measure in profile.measures(method)
            ]
            columns += f" REPLACE ({', '.join(parts)})"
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
        if filters.type:
            _require(events, "type", "--type")
            database.register("types", {"id": np.flatnonzero(chosen_types(profile, filters))})
            conditions.append("type IN (FROM types)")
        kept = f"WITH kept AS (SELECT {columns} FROM events WHERE {' AND '.join(conditions)})"
        result = database.execute(f"{kept} {statement}").fetchnumpy()
    return {name: np.asarray(values) for name, values in result.items()}


def _part_before(measure: Measure, moment: int) -> str:
    """A row that lasts is spread evenly over its time, but a wait is counted where it began."""
    length = 1 if measure is CONTENTIONS else "greatest(end_time - timestamp, 1)"
    return f'("{measure.name}" * least(greatest(({moment} - timestamp) / {length}, 0), 1))::BIGINT'


def _window(filters: Filters) -> tuple[int, int]:
    start, end = filters.start or 0, 1e9 if filters.end is None else filters.end
    if not start <= end:
        raise CutawayError("--from is after --to; both are seconds since the start")
    return round(min(max(start, 0), 1e9) * 1e9), round(min(max(end, 0), 1e9) * 1e9)


def _require(events: dict[str, Array], column: str, option: str) -> None:
    if column not in events or (len(events[column]) and np.all(events[column] == NONE)):
        raise CutawayError(f"these events have no {column}, so {option} cannot apply; drop that")
