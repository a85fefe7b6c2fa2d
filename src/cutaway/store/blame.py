"""When waits are left out of a recording, the blame for them goes too."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import Array, distinct, sum_by
from cutaway.model.scan import Scan, total
from cutaway.model.store import Attach, Store
from cutaway.store.sql import SqlStore


class Blocking(NamedTuple):
    """Columns of the two tables. Rows that agree in their resource and holder may be summed."""

    waits: Mapping[str, Array]
    holds: Mapping[str, Array]


def kept_shares(whole: Blocking, rest: Blocking) -> Array:
    """For each hold of the rest, the share of its blame that the rest's waits bear out."""
    parts = [(each.waits, "holder_stack") for each in (whole, rest)]
    parts += [(each.holds, "stack") for each in (whole, rest)]
    resource = np.concatenate([table["resource"] for table, _ in parts])
    stack = np.concatenate([table[name] for table, name in parts])
    first, place = distinct(resource, stack)
    places_of_parts = np.split(place, np.cumsum([len(table[name]) for table, name in parts[:-1]]))
    waited, waited_in_rest, caused, caused_in_rest = (
        sum_by(rows, table["blocked_time"], len(first))
        for rows, (table, _) in zip(places_of_parts, parts, strict=True)
    )
    due = np.clip(caused - (waited - waited_in_rest), 0, caused_in_rest)

    # A wait names only its main holder, so the others share what is then still too much.
    resource = resource[first]
    # In a slice, there may be blame for waits that an earlier one had.
    for_earlier = np.bincount(resource, caused - waited).clip(0)
    most = np.bincount(resource, waited_in_rest) + for_earlier
    due = due * _share(most, np.bincount(resource, due))[resource]
    shares: Array = _share(due, caused_in_rest)[places_of_parts[-1]]
    return shares


def _share(part: Array, whole: Array) -> Array:
    return np.where(part < whole, part / np.maximum(whole, 1), 1)


def without_blame_for_others(rest: Store, whole: Store) -> Store:
    """`rest` has some of the rows of `whole`, under the same ids."""
    if not rest.size("holds"):
        return rest
    kept = _blocking(rest)
    shares = kept_shares(_blocking(whole), kept)
    if (shares == 1).all():
        return rest
    places = {name: kept.holds[name] for name in ("resource", "stack")}
    return _LessBlame(rest, places | {"share": shares})


def _blocking(store: Store) -> Blocking:
    time = total("blocked_time")
    return Blocking(
        waits=store.group(Scan("waits"), ["resource", "holder_stack"], blocked_time=time),
        holds=store.group(Scan("holds"), ["resource", "stack"], blocked_time=time),
    )


class _LessBlame(SqlStore):
    def __init__(self, store: Store, shares: Mapping[str, Array]) -> None:
        self._store, self._shares = store, shares

    def size(self, table: str) -> int:
        return self._store.size(table)

    def source(self, table: str, attach: Attach) -> str:
        rows = self._store.source(table, attach)
        if table != "holds":
            return rows
        return f"""
            SELECT holds.* REPLACE (
                floor(blocked_time * share)::BIGINT AS blocked_time,
                (contentions * share)::INTEGER AS contentions)
            FROM ({rows}) AS holds JOIN {attach(self._shares)} USING (resource, stack)
            WHERE share > 0"""
