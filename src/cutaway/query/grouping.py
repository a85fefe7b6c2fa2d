"""From a query to a scan of its events, and their sums by stack."""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Measure, Method
from cutaway.model.profile import EVENT_TABLES, ProfileData
from cutaway.model.scan import Aggregate, Keep, Scan, Where, least, most, total, with_any_of
from cutaway.query.filters import FILTERS, Filter, Filters
from cutaway.query.matching import Matching
from cutaway.query.owners import Owners
from cutaway.query.query import Query, Split

# A minimum is kept as this less the value, so that maximum combines both kinds, and 0 is none.
CEILING = 2**62


class Grouped(NamedTuple):
    """A row for each stack that has any cost, in each group."""

    stack: Array
    group: Array
    values: list[Array]
    """For each measure."""
    evidence: list[Array]
    """As `Owners` takes it."""
    extremes: list[Array]
    """Two for each of the method's extremes: the minimum, and the maximum."""

    def with_own_lists(self) -> "Grouped":
        """Which may be changed. The arrays are shared."""
        return Grouped(self.stack, self.group, [*self.values], [*self.evidence], [*self.extremes])


def measures_of(profile: ProfileData, method: Method, query: Query) -> list[Measure]:
    filters = query.filters
    events = {None, *profile.events.name[Matching(profile, query).events()]}
    measures = [
        each
        for each in profile.measures(method)
        if each.event in events
        and not (each.is_balance and filters.has_window)
        and not (each.has_no_type and filters.type)
    ]
    if not filters.event:
        return measures
    of_events = [each for each in measures if each.event]
    # Where several events share a row's other amounts, only the first event's row has them.
    has_own_rows = len(profile.events) == 1 or any(m.name.endswith("_samples") for m in of_events)
    return of_events + [each for each in measures if not each.event and has_own_rows] or measures


def sums_of(measures: list[Measure]) -> dict[str, Aggregate]:
    return {each.name: total(f'"{each.name}"') for each in measures}


def filtered(profile: ProfileData, method: Method, query: Query, table: str) -> Scan:
    """The rows that the filters keep, with a column for each of the method's measures."""
    filters, scan, match = query.filters, Scan(table), Matching(profile, query, table)
    for name, declared in FILTERS.items():
        value = getattr(filters, name)
        if value in ((), None):
            continue
        _require_column(profile, table, declared)
        kept = declared.keeps(match, value)
        if isinstance(kept, Keep):
            scan = scan.keeping(*kept)
        elif not isinstance(kept, str):
            scan = scan.keeping(declared.column, kept)
        elif kept != "true":
            scan = scan.where(kept)
    measures = profile.measures(method)
    scan = scan.adding(**{each.name: each.formula for each in measures if each.formula})
    if filters.has_window and "end_time" in match.columns:
        amounts = [each for each in measures if not each.is_balance]
        scan = scan.adding(**{each.name: _part_within(each, filters) for each in amounts})
    return scan


def has_column(profile: ProfileData, table: str, name: str) -> bool:
    return profile.remembered(_has_values, table, name)


def _require_column(profile: ProfileData, table: str, declared: Filter) -> None:
    if not has_column(profile, table, declared.column):
        raise CutawayError(
            f"these events have no {declared.column}, so {declared.option} cannot apply; drop that"
        )


def _has_values(profile: ProfileData, table: str, name: str) -> bool:
    column = next((each for each in EVENT_TABLES[table].schema() if each.name == name), None)
    if column is None:
        return False
    if column.metadata.get("optional") is False or not profile.store.size(table):
        return True
    known = Scan(table).where(f'"{name}" IS NOT NULL')
    return len(profile.store.rows(known, [name], limit=1)[name]) > 0


def _part_within(measure: Measure, filters: Filters) -> str:
    """A row that lasts is spread evenly over its time, but a wait is counted where it began."""
    length = 1 if measure.is_counted_at_start else "greatest(end_time - timestamp, 1)"
    before_start, before_end = (
        f'("{measure.name}" * least(greatest(({moment} - timestamp) / {length}, 0), 1))::BIGINT'
        for moment in filters.window
    )
    return f"{before_end} - {before_start}"


def with_groups(profile: ProfileData, scan: Scan, split: Split | None) -> Scan:
    """Adds `group`: the thread or the process when rows are split, and otherwise 0."""
    if split == "process":
        return scan.looking_up("thread", group=profile.threads.process)
    return scan.adding(group="thread" if split else "0")


def group_by_stack(
    profile: ProfileData,
    scan: Scan,
    measures: list[Measure],
    with_extremes: tuple[str, ...],
    owners: Owners,
    split: Split | None,
) -> Grouped:
    extremes: dict[str, Aggregate] = {}
    for name in with_extremes:
        extremes |= {f"min_{name}": least(f"min_{name}"), f"max_{name}": most(f"max_{name}")}
    # Without stacks, a function with no cost of its own has no callee to keep it.
    has_cost = with_any_of([each.name for each in measures])
    counts = has_cost if profile.run.has_stacks else Where("true")
    scan, bounds = owners.bounds(with_groups(profile, scan, split))
    found = profile.store.group(
        scan.where(counts) if bounds or extremes else scan,  # Empty rows do sums no harm.
        ["stack", "group"] if split else ["stack"],
        counts.condition,
        **sums_of(measures),
        **bounds,
        **extremes,
    )
    for name in with_extremes:
        shortest = found[f"min_{name}"]
        found[f"min_{name}"] = np.where(shortest == NONE, 0, CEILING - shortest)
        found[f"max_{name}"] = np.maximum(found[f"max_{name}"], 0)
    count = len(found["stack"])
    return Grouped(
        found["stack"],
        found["group"].astype(np.int64) if split else np.broadcast_to(0, count),
        [found[each.name] for each in measures],
        owners.evidence_from_bounds(found, count),
        [found[name] for name in extremes],
    )


def sums_by_thread(profile: ProfileData, scan: Scan, **sums: Aggregate) -> dict[str, Array]:
    """Each for every thread of the profile."""
    found = profile.store.group(scan, ["thread"], **sums)
    result = {name: np.zeros(len(profile.threads), np.int64) for name in sums}
    for name, values in result.items():
        values[found["thread"]] = found[name]
    return result
