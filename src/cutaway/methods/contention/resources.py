"""The rows of resources. Each is named at the end, after its longest sleep."""

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.ingest.numbering import Numbering
from cutaway.methods.contention.resource_names import ResourceNamer
from cutaway.methods.contention.sleeps import Sleeps
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import Outcome, ResourceKind, Resources, Threads
from cutaway.spool.records import Primitive


class ResourceRows:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._numbering = intake, Numbering(intake.journal, "resource_keys")

    def _totals(self, name: str) -> Array:
        return self._intake.journal.totals(f"resources.{name}", len(self._numbering))

    def rows(self, sleeps: Sleeps, holder: Array, is_parked: Array, namer: ResourceNamer) -> Array:
        """Each sleep's. It also marks the sleeps that only continue a join."""
        first, use = distinct(sleeps.primitive, sleeps.stack)
        uses = zip(sleeps.primitive[first].tolist(), sleeps.stack[first].tolist(), strict=True)
        is_join = np.array([namer.by_use(*each).kind == ResourceKind.JOIN for each in uses], bool)[
            use
        ]
        # From 3.13, Python's join waits twice, on things whose addresses are reused.
        is_join &= holder != NONE
        sleeps.continues[is_join & (sleeps.primitive == Primitive.JOIN)] = True
        resource = self._numbering.rows(np.where(is_join, holder, sleeps.key))

        length, count = sleeps.end - sleeps.start, len(self._numbering)
        self._totals("parked")[:] += sum_by(resource, length * is_parked, count)
        self._totals("woken")[:] += sum_by(
            resource, length * (sleeps.outcome == Outcome.ACQUIRED), count
        )
        self._totals("acquisitions")[:] += np.bincount(resource[~sleeps.continues], minlength=count)
        np.maximum.at(self._totals("longest"), resource, length)
        longest = np.flatnonzero(length == self._totals("longest")[resource])
        for name, values in {
            "key": sleeps.key,
            "primitive": sleeps.primitive,
            "stack": sleeps.stack,
            "joined": np.where(is_join, holder, NONE),
        }.items():
            self._totals(name)[resource[longest]] = values[longest]
        return resource

    def table(self, threads: Threads, namer: ResourceNamer) -> Resources:
        columns = (
            self._totals("key").view(np.uint64),
            *map(self._totals, ("primitive", "stack", "joined")),
        )
        rows = []
        for key, primitive, stack, joined in zip(*(each.tolist() for each in columns), strict=True):
            named = namer.name(key, primitive, stack)
            if joined != NONE:
                named = named._replace(name=f"thread {threads.name[joined]}")
            rows.append(named._asdict())
        resources = Resources.from_rows(rows)
        # A lock on which a thread parks again and again serves as an event. An owner can be a
        # moment out of date, so a few such waits prove nothing.
        is_signal = (self._totals("acquisitions") > 1) & (
            self._totals("parked") > self._totals("woken") / 2
        )
        resources.kind[is_signal & (resources.kind == ResourceKind.LOCK)] = ResourceKind.EVENT.value
        return resources
