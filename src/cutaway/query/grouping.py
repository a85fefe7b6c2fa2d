"""The one pass over a method's events: filter them, and sum them by stack and thread."""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Measure, Method
from cutaway.model.profile import Profile
from cutaway.query.filters import chosen_events, chosen_resources, chosen_types
from cutaway.query.query import Filters
from cutaway.store.database import connect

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
    events = {None, *profile.events.name[chosen_events(profile, filters)]}
    measures = [
        each
        for each in profile.measures(method)
        if each.event in events and not (each.is_balance and filters.has_window)
    ]
    if not filters.event:
        return measures
    of_events = [each for each in measures if each.event]
    # Where several events share a row's other amounts, only the first event's row has them.
    has_own_rows = len(profile.events) == 1 or any(m.name.endswith("_samples") for m in of_events)
    return of_events + [each for each in measures if not each.event and has_own_rows] or measures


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
    if not profile.run.has_stacks:  # A function with no cost of its own has no callee to keep it.
        return grouped
    return grouped.take(np.asarray(grouped.values.any(axis=1)))


def list_events(profile: Profile, method: Method, table: str, filters: Filters) -> dict[str, Array]:
    events: dict[str, Array] = profile.whole(table).columns()
    has_formulas = any(measure.formula for measure in profile.measures(method))
    if filters.of_rows() == Filters() and not has_formulas and "resource" not in events:
        return events
    return _ask(profile, method, table, filters, "FROM kept")


def _ask(
    profile: Profile, method: Method, table: str, filters: Filters, statement: str
) -> dict[str, Array]:
    events, measures = profile.whole(table).columns(), profile.measures(method)
    conditions, columns = ["true"], "*"
    if filters.has_window:
        _require(events, "timestamp", "--from and --to")
        start, end = filters.window
        last = "greatest(end_time - 1, timestamp)" if "end_time" in events else "timestamp"
        conditions.append(f"timestamp < {end} AND {last} >= {start}")
        if "end_time" in events:
            parts = [
                f'{_part_before(each, end)} - {_part_before(each, start)} AS "{each.name}"'
                for each in measures
            ]
            columns += f" REPLACE ({', '.join(parts)})"
    if filters.cpu:
        _require(events, "cpu", "--cpu")
        conditions.append(f"cpu IN {tuple(map(int, filters.cpu))}")
    with connect() as database:
        database.register("events", events)
        for column, choose in (
            ("resource", chosen_resources),
            ("type", chosen_types),
            ("event", chosen_events),
        ):
            if getattr(filters, column):
                _require(events, column, f"--{column}")
            elif (
                column != "resource" or column not in events
            ):  # Some waits are left out by default.
                continue
            database.register(f"chosen_{column}", {"id": np.flatnonzero(choose(profile, filters))})
            conditions.append(f"{column} IN (FROM chosen_{column})")
        formulas = "".join(
            f', {each.formula} AS "{each.name}"' for each in measures if each.formula
        )
        kept = (
            f"SELECT {columns} FROM (SELECT *{formulas} FROM events) WHERE "
            f"{' AND '.join(conditions)}"
        )
        result = database.execute(f"WITH kept AS ({kept}) {statement}").fetchnumpy()
    return {name: np.asarray(values) for name, values in result.items()}


def _part_before(measure: Measure, moment: int) -> str:
    """A row that lasts is spread evenly over its time, but a wait is counted where it began."""
    length = 1 if measure.is_counted_at_start else "greatest(end_time - timestamp, 1)"
    return f'("{measure.name}" * least(greatest(({moment} - timestamp) / {length}, 0), 1))::BIGINT'


def _require(events: dict[str, Array], column: str, option: str) -> None:
    if column not in events or (len(events[column]) and np.all(events[column] == NONE)):
        raise CutawayError(f"these events have no {column}, so {option} cannot apply; drop that")
