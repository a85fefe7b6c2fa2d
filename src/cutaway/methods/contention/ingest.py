"""The spool's waits and releases, as the tables of contention."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.intake import Intake, MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.ingest.moments import Moments
from cutaway.ingest.stacks import marker_stack
from cutaway.methods.contention.blame import Blame, share_out
from cutaway.methods.contention.cuts import condensed, settled
from cutaway.methods.contention.holders import unreleased
from cutaway.methods.contention.planning import delays_by_planning, planning_time
from cutaway.methods.contention.resource_names import ResourceNamer
from cutaway.methods.contention.resources import ResourceRows
from cutaway.methods.contention.sleeps import Sleeps, gather
from cutaway.methods.contention.summing import whole_length
from cutaway.model.columnar import NONE, Array, Table, lookup, sum_by
from cutaway.model.profile import (
    SHORTEST_DEADLOCK,
    Holds,
    Marker,
    Outcome,
    ProfileData,
    Threads,
    Waits,
)
from cutaway.spool.records import Primitive

_DELAYED = "contention.delayed_by_planning"
_OWNED_PRIMITIVES = [Primitive.MUTEX, Primitive.RWLOCK, Primitive.GIL, Primitive.JOIN]
_OWNED_PRIMITIVES += [Primitive.OMP_CRITICAL]


class Ingest(MethodIngest):
    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._resources = ResourceRows(intake)
        self._known_namer: ResourceNamer | None = None
        self._cut_begin: int | None = None
        """Of the latest slice, in a recording without end."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known_namer": None}

    @property
    def _namer(self) -> ResourceNamer:
        """The names of the whole run may be other than those that the slices used."""
        if not self._known_namer or self._known_namer.names is not self.intake.stacks.names:
            self._known_namer = ResourceNamer(self.intake.facts, self.intake.stacks)
        return self._known_namer

    def take(self, piece: Slice) -> dict[str, Table]:
        evidence = gather(self.intake, piece)
        sleeps, supposed = evidence.sleeps, unreleased(evidence)
        supposed.stack[supposed.stack == NONE] = marker_stack(Marker.STILL_HOLDING)
        supposed.context[:] = self.intake.identities.own_context(supposed.thread)
        releases = Moments.concatenate([evidence.releases, supposed]).in_order()
        was_woken = sleeps.outcome == Outcome.ACQUIRED
        blame = share_out(releases, sleeps.channel, sleeps.start, sleeps.end, was_woken)
        delays = delays_by_planning(self.intake, sleeps, releases)
        blame.caused[:] -= delays.of_releases
        self.intake.for_each_thread(_DELAYED)[:] += sum_by(
            sleeps.thread,
            delays.of_sleeps * ~sleeps.is_of_task,
            self.intake.identities.thread_count,
        )
        holder = lookup(releases.thread, blame.culprit)
        resource = self._resources.rows(evidence, holder, self._namer)
        waits, first, culprit = self._waits(sleeps, resource, releases, blame, delays.of_sleeps)
        is_blamed = ~sleeps.is_rest[first]
        if piece.cut and (is_later := evidence.is_unblamed) is not None:
            self._cut_begin, later = piece.cut.begin, sleeps.take(is_later)
            self._resources.choose_whom_to_keep()
            theirs = share_out(releases, later.channel, later.start, later.end, was_woken[is_later])
            blame.caused[:] -= theirs.caused
            is_blamed &= ~is_later[first]
        if self.intake.is_endless:  # A wait that might have gone on leaves an empty rest.
            waits = waits.take((waits.blocked_time > 0) | (waits.contentions > 0))
        holds = _holds(sleeps, resource, releases, blame, culprit[is_blamed])
        return {"waits": waits, "holds": holds}

    def _waits(
        self, sleeps: Sleeps, resource: Array, releases: Moments, blame: Blame, delay: Array
    ) -> tuple[Waits, Array, Array]:
        """One for each acquisition. Also gives its first sleep, and the release that it is put
        down to."""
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
            blocked_time=sum_by(wait, (sleeps.uncounted - delay)[order], len(first)),
            contentions=sleeps.is_seen_first[first],
            outcome=sleeps.outcome[last],
            holder=lookup(releases.thread, culprit),
            holder_stack=lookup(releases.stack, culprit),
            is_owned=np.isin(sleeps.primitive[first], _OWNED_PRIMITIVES),
            is_of_task=sleeps.is_of_task[first],
        )
        if not sleeps.is_seen_first.all():
            length = sleeps.end - sleeps.start - delay + sleeps.earlier.clip(0)
            whole = sum_by(wait, length[order], len(first))
            waits.longest_wait[:] = np.where(whole > waits.blocked_time, whole, NONE)
        # Source is read only for the waits that a deadlock needs, or that may grow into one.
        is_wanted = (waits.outcome == Outcome.OPEN) & (waits.holder == sleeps.thread[first])
        is_wanted |= whole_length(waits) > SHORTEST_DEADLOCK
        is_held_in_section = cache(self._namer.is_held_in_section)
        for row in np.flatnonzero(~waits.is_owned & is_wanted):
            waits.is_owned[row] = is_held_in_section(
                int(waits.stack[row]), int(waits.holder_stack[row])
            )
        return waits, first, culprit

    def condensed(self, tables: dict[str, Table]) -> dict[str, Table]:
        return condensed(tables, self._resources, self._namer)

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        if self._cut_begin is not None:
            return settled(profile, self._resources, self._namer, self._cut_begin)
        namer = ResourceNamer(self.intake.facts, self.intake.stacks)
        resources = self._resources.table(ending.threads, namer)
        return replace(
            profile, resources=resources, threads=self._without_planning(profile.threads)
        )

    def _without_planning(self, threads: Threads) -> Threads:
        """Or that time would pass for waiting which no hook has seen."""
        delayed = self.intake.for_each_thread(_DELAYED) + planning_time(self.intake, len(threads))
        off_cpu = threads.off_cpu_time
        return replace(threads, off_cpu_time=off_cpu - np.minimum(delayed, off_cpu.clip(0)))

    def forget(self, forgetting: Forgetting) -> None:
        self._resources.forget(since=self.intake.origin + (self._cut_begin or 0))
        if self._known_namer and not forgetting.is_kept["stacks"].all():
            self._known_namer.forget_stacks()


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
