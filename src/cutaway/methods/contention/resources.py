"""The rows of resources. Each is named at the end, after its longest sleep.

In a recording without end, that is the end of its first slice, and the name then stays.
"""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.ingest.numbering import Numbering
from cutaway.methods.contention.futexes import behaves_as_lock, settle_uses
from cutaway.methods.contention.holders import parked_sleeps
from cutaway.methods.contention.resource_names import ResourceNamer
from cutaway.methods.contention.sleeps import Evidence, Sleeps
from cutaway.model.columnar import NONE, Array, Table, distinct, lookup, reference, sum_by
from cutaway.model.profile import Outcome, ResourceKind, Resources, Threads
from cutaway.spool.extents import FOREVER
from cutaway.spool.facts import NativeResource, PythonResource
from cutaway.spool.records import Primitive

MOST_REMEMBERED = 8192
_TOTALS = (
    *("parked", "woken", "acquisitions", "longest", "process", "last_seen"),
    *("key", "primitive", "stack", "joined", "is_sampled"),
    *("as_lock", "expected", "varies"),
)
_NAMING_FACTS: tuple[type[NativeResource | PythonResource], ...] = (NativeResource, PythonResource)


@dataclass(frozen=True, eq=False)
class _NamingStacks(Table):
    stack: Array = reference("stacks")


class ResourceRows:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._numbering = intake, Numbering(intake.journal, "resource_keys")
        self._is_kept = np.zeros(0, bool)

    def _totals(self, name: str) -> Array:
        return self._intake.journal.totals(f"resources.{name}", len(self._numbering))

    def rows(self, evidence: Evidence, holder: Array, namer: ResourceNamer) -> Array:
        """Each sleep's. It also marks the sleeps that only continue a join, and settles what
        futexes are used for."""
        sleeps, is_parked = evidence.sleeps, parked_sleeps(evidence)
        identity = settle_uses(sleeps, namer)
        first, use = distinct(sleeps.primitive, sleeps.stack)
        uses = zip(sleeps.primitive[first].tolist(), sleeps.stack[first].tolist(), strict=True)
        is_join = np.array([namer.by_use(*each).kind == ResourceKind.JOIN for each in uses], bool)[
            use
        ]
        # From 3.13, Python's join waits twice, on things whose addresses are reused.
        is_join &= holder != NONE
        sleeps.continues[is_join & (sleeps.primitive == Primitive.JOIN)] = True
        identities, journal = self._intake.identities, self._intake.journal
        stacks = journal.with_carried("resource_stacks", _NamingStacks.of()).stack
        self._totals("stack")[: len(stacks)] = stacks
        resource = self._numbering.rows(
            np.where(is_join, lookup(identities.births.id, holder), identity)
        )
        self._note_habits(sleeps, resource, behaves_as_lock(sleeps, evidence.releases))

        length, count = sleeps.uncounted, len(self._numbering)
        self._totals("parked")[:] += sum_by(resource, length * is_parked, count)
        self._totals("woken")[:] += sum_by(
            resource, length * (sleeps.outcome == Outcome.ACQUIRED), count
        )
        is_acquisition = ~sleeps.continues & sleeps.is_seen_first
        # Earlier slices have taken it for a wait for work.
        is_acquisition |= is_parked & ~sleeps.is_seen_first & (length > 0)
        self._totals("acquisitions")[:] += np.bincount(resource[is_acquisition], minlength=count)
        np.maximum.at(self._totals("longest"), resource, length)
        longest = np.flatnonzero(length == self._totals("longest")[resource])
        for name, values in {
            "key": sleeps.key,
            "primitive": sleeps.primitive,
            "stack": sleeps.stack,
            "is_sampled": sleeps.is_sampled,
            "joined": np.where(is_join, holder, NONE),
        }.items():
            self._totals(name)[resource[longest]] = values[longest]
        self._totals("process")[resource] = self._process_ids()[
            identities.births.process[sleeps.thread]
        ]
        self._totals("last_seen")[resource] = sleeps.end
        return resource

    def _note_habits(self, sleeps: Sleeps, resource: Array, is_like_lock: Array) -> None:
        """Of futexes whose use is not known."""
        is_futex = sleeps.primitive == Primitive.FUTEX
        rows, value = resource[is_futex], sleeps.expected[is_futex] + 1  # 0 is for none so far.
        known = self._totals("expected")
        known[rows] = np.where(known[rows] == 0, value, known[rows])
        self._totals("varies")[rows[known[rows] != value]] = True
        self._totals("as_lock")[resource[is_like_lock]] = True

    def _primitives(self) -> Array:
        """Waiters for a lock always sleep on the same value. A condition's or a barrier's moves."""
        is_lock = (self._totals("as_lock") != 0) & (self._totals("varies") == 0)
        return np.where(is_lock, Primitive.FUTEX_LOCK, self._totals("primitive"))

    def _process_ids(self) -> Array:
        return np.array([fact.id for fact in self._intake.identities.processes], np.int64)

    def choose_whom_to_keep(self) -> None:
        """At a cut. Nothing says when a lock is gone, so those stay that most likely are not."""
        has_name = self._has_name(self._totals("key"))
        is_alive = np.isin(self._totals("process"), self._process_ids())
        is_reused = self._totals("acquisitions") > 1
        order = np.lexsort((self._totals("last_seen"), is_reused, has_name, is_alive))
        # The agent tells a variable's name only once, even if a forked child uses the lock.
        self._is_kept = is_alive | has_name
        self._is_kept[order[:-MOST_REMEMBERED]] = False
        self._totals("longest")[:] = FOREVER
        stacks = _NamingStacks.of(stack=self._totals("stack")[self._is_kept])
        self._intake.journal.carry("resource_stacks", stacks)

    def _has_name(self, keys: Array) -> Array:
        named = [fact.resource for kind in _NAMING_FACTS for fact in self._intake.facts.of(kind)]
        return np.isin(keys, np.array(named, np.uint64).view(np.int64))

    def forget(self, since: int) -> None:
        """A fact from `since` or later may be of a wait that no slice has had yet."""
        for name in _TOTALS:
            self._intake.journal.arrays[f"resources.{name}"] = self._totals(name)[self._is_kept]
        self._numbering.keep(self._is_kept)
        keys = set(self._totals("key").view(np.uint64).tolist())
        for kind in _NAMING_FACTS:
            self._intake.facts.keep(
                kind, lambda fact: fact.resource in keys or fact.timestamp >= since
            )

    def table_of(self, rows: Array, namer: ResourceNamer) -> tuple[Resources, Array]:
        """For a slice that uses these rows, which may be many locks that one line makes. Those
        that are sure to get the same name share a row; it also gives that of each.

        A join goes by its line, since there is no end to the names of threads."""
        key, stack, is_sampled = (
            self._totals(name)[rows] for name in ("key", "stack", "is_sampled")
        )
        primitive, is_signal = self._primitives()[rows], self._is_signal()[rows]
        first, new = distinct(primitive, stack, is_signal, is_sampled, key * self._has_name(key))
        uses = (each[first].tolist() for each in (key.view(np.uint64), primitive, stack))
        named = [namer.name(*use)._asdict() for use in zip(*uses, strict=True)]
        resources = Resources.from_rows(named)
        resources.is_sampled[:] = is_sampled[first]
        return as_events(resources, is_signal[first]), new

    def table(self, threads: Threads, namer: ResourceNamer) -> Resources:
        columns = (
            self._totals("key").view(np.uint64),
            self._primitives(),
            *map(self._totals, ("stack", "joined")),
        )
        rows = []
        for key, primitive, stack, joined in zip(*(each.tolist() for each in columns), strict=True):
            named = namer.name(key, primitive, stack)
            if joined != NONE:
                named = named._replace(name=f"thread {threads.name[joined]}")
            rows.append(named._asdict())
        resources = Resources.from_rows(rows)
        resources.is_sampled[:] = self._totals("is_sampled")
        return as_events(resources, self._is_signal())

    def _is_signal(self) -> Array:
        """A lock on which a thread parks again and again serves as an event. An owner can be a
        moment out of date, so a few such waits prove nothing."""
        is_mostly_parked = self._totals("parked") > self._totals("woken") / 2
        result: Array = (self._totals("acquisitions") > 1) & is_mostly_parked
        return result


def as_events(resources: Resources, is_signal: Array) -> Resources:
    resources.kind[is_signal & (resources.kind == ResourceKind.LOCK)] = ResourceKind.EVENT.value
    return resources
