"""What must be decided of a slice's waits while each lock and each wait is still known."""

from dataclasses import replace

import numpy as np

from cutaway.methods.contention.deadlocks import mark_deadlocks
from cutaway.methods.contention.resource_names import ResourceNamer
from cutaway.methods.contention.resources import ResourceRows, as_events
from cutaway.methods.contention.summing import (
    may_be_deadlocked,
    summed_events,
    summed_holds,
    summed_waits,
)
from cutaway.model.columnar import NONE, Array, Table, sum_by
from cutaway.model.profile import CONTENDED_KINDS, Holds, Outcome, ProfileData, Waits
from cutaway.store.memory import MemoryStore


def _events_in(tables: dict[str, Table]) -> tuple[Waits, Holds]:
    waits, holds = tables.get("waits", Waits.of()), tables.get("holds", Holds.of())
    assert isinstance(waits, Waits)
    assert isinstance(holds, Holds)
    return waits, holds


def condensed(
    tables: dict[str, Table], locks: ResourceRows, namer: ResourceNamer
) -> dict[str, Table]:
    """Before the slice is over, so all that could prove a deadlock stays."""
    waits, holds = _events_in(tables)
    used = np.flatnonzero(is_contended := np.bincount(waits.resource) > 0)
    resources, new = locks.table_of(used, namer)
    is_contended[used] = np.isin(resources.kind, CONTENDED_KINDS)[new]
    waits = summed_waits(waits, is_contended, may_be_deadlocked(waits))
    return tables | {"waits": waits, "holds": summed_holds(holds)}


def settled(
    profile: ProfileData, locks: ResourceRows, namer: ResourceNamer, begin: int
) -> ProfileData:
    """With its resources, and with its waits and holds summed."""
    assert isinstance(profile.store, MemoryStore)
    tables = profile.store.tables
    waits, holds = _events_in(tables)
    used = np.flatnonzero(np.bincount(np.append(waits.resource, holds.resource)))
    resources, new = locks.table_of(used, namer)
    for each in (waits, holds):
        each.resource[:] = new[np.searchsorted(used, each.resource)]
    profile = replace(profile, resources=resources)
    mark_deadlocks(profile, waits)
    profile = replace(profile, resources=as_events(resources, _is_parked_on(waits, len(resources))))
    return replace(profile, store=MemoryStore(tables | summed_events(profile, waits, holds, begin)))


def _is_parked_on(waits: Waits, count: int) -> Array:
    """For each resource. It is only when a parked thread is woken that a recording learns that
    its lock serves as an event, and that may be hours after this slice."""
    is_parked = (waits.holder == waits.thread) & (waits.outcome == Outcome.OPEN)
    parked = waits.blocked_time * (is_parked & ~waits.is_of_task & ~waits.is_owned)
    result: Array = (
        sum_by(waits.resource, parked, count)
        > sum_by(waits.resource, waits.blocked_time, count) / 2
    )
    result[waits.resource[waits.deadlocked_time != NONE]] = False
    return result
