"""The spool's waits and releases, as the tables of contention."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.ingest.moments import Moments
from cutaway.ingest.stacks import marker_stack
from cutaway.methods.contention.blame import Blame, share_out
from cutaway.methods.contention.holders import parked_sleeps, unreleased
from cutaway.methods.contention.resource_names import ResourceNamer
from cutaway.methods.contention.resources import ResourceRows
from cutaway.methods.contention.sleeps import Sleeps, gather
from cutaway.model.columnar import NONE, Array, Table, lookup, sum_by
from cutaway.model.profile import SHORTEST_DEADLOCK, Holds, Marker, Outcome, ProfileData, Waits
from cutaway.spool.records import Primitive

_OWNED_PRIMITIVES = [Primitive.MUTEX, Primitive.RWLOCK, Primitive.GIL, Primitive.JOIN]


class Ingest(MethodIngest):
    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._resources = ResourceRows(intake)

    @cached_property
    def _namer(self) -> ResourceNamer:
        return ResourceNamer(self.intake.facts, self.intake.stacks)

    def take(self, piece: Slice) -> dict[str, Table]:
        evidence = gather(self.intake, piece)
        sleeps, supposed = evidence.sleeps, unreleased(evidence)
        supposed.stack[supposed.stack == NONE] = marker_stack(Marker.STILL_HOLDING)
        supposed.context[:] = self.intake.identities.own_context(supposed.thread)
        releases = Moments.concatenate([evidence.releases, supposed]).in_order()
        was_woken = sleeps.outcome == Outcome.ACQUIRED
        blame = share_out(releases, sleeps.channel, sleeps.start, sleeps.end, was_woken)
        holder = lookup(releases.thread, blame.culprit)
        resource = self._resources.rows(sleeps, holder, parked_sleeps(evidence), self._namer)
        waits, culprit = self._waits(sleeps, resource, releases, blame)
        return {
            "waits": waits,
            "holds": _holds(sleeps, resource, releases, blame, culprit[waits.contentions > 0]),
        }

    def _waits(
        self, sleeps: Sleeps, resource: Array, releases: Moments, blame: Blame
    ) -> tuple[Waits, Array]:
        """One for each acquisition. Also gives the release that each is put down to."""
        order = np.lexsort((resource, sleeps.thread))  # It is stable, so times stay in order.
        is_new = ~sleeps.continues[order] | (np.diff(sleeps.thread[order], prepend=NONE) != 0)
        is_new |= np.diff(resource[order], prepend=NONE) != 0
        wait = np.cumsum(is_new) - 1
        first, last = order[is_new], order[np.roll(is_new, -1)]
        by_share = order if is_new.all() else order[np.lexsort((-blame.share[order], wait))]
        culprit = blame.culprit[by_share[is_new]]
        # Whoever has the lock when the wait fails matters more than whoever had it longest.
        has_failed = sleeps.outcome[last] != Outcome.ACQUIRED
        failed = last[has_failed]
        culprit[has_failed] = releases.last_until(sleeps.channel[failed], sleeps.end[failed])
        culprit[lookup(releases.time, culprit) < sleeps.start[first]] = NONE
        waits = Waits.of(
            timestamp=sleeps.start[first],
            end_time=sleeps.end[last],
            context=sleeps.context[first],
            stack=sleeps.stack[first],
            resource=resource[first],
            blocked_time=sum_by(wait, (sleeps.end - sleeps.start)[order], len(first)),
            contentions=~sleeps.is_rest[first],
            outcome=sleeps.outcome[last],
            holder=lookup(releases.thread, culprit),
            holder_stack=lookup(releases.stack, culprit),
            is_owned=np.isin(sleeps.primitive[first], _OWNED_PRIMITIVES),
            is_of_task=(sleeps.sleeper != sleeps.thread)[first],
        )
        # Source is read only for long waits, since a deadlock needs no others.
        is_held_in_section = cache(self._namer.is_held_in_section)
        for row in np.flatnonzero(~waits.is_owned & (waits.blocked_time > SHORTEST_DEADLOCK)):
            waits.is_owned[row] = is_held_in_section(
                int(waits.stack[row]), int(waits.holder_stack[row])
            )
        return waits, culprit

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        # The names of the whole run may be other than those that the slices used.
        namer = ResourceNamer(self.intake.facts, self.intake.stacks)
        return replace(profile, resources=self._resources.table(ending.threads, namer))


def _holds(
    sleeps: Sleeps, resource: Array, releases: Moments, blame: Blame, culprit: Array
) -> Holds:
    blamed = np.flatnonzero(blame.caused)
    by_channel = np.lexsort((sleeps.start, sleeps.channel))
    starts = Moments.of(channel=sleeps.channel[by_channel], time=sleeps.start[by_channel])
    waiter = by_channel[starts.last_until(releases.channel[blamed], releases.time[blamed])]
    since_previous = np.diff(releases.time, prepend=0)
    is_first = np.diff(releases.channel, prepend=0) != 0
    length = np.where(is_first, blame.caused, np.minimum(blame.caused, since_previous))
    return Holds.of(
        timestamp=np.maximum(releases.time - length, 0)[blamed],
        end_time=releases.time[blamed],
        context=releases.context[blamed],
        stack=releases.stack[blamed],
        resource=resource[waiter],
        blocked_time=blame.caused[blamed],
        contentions=np.bincount(culprit[culprit != NONE], minlength=len(releases))[blamed],
    )
