"""How hardware events are best asked for on each kind of core."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.model.event_names import CPI_EVENTS
from cutaway.recorder.cores import CoreKind, core_kinds
from cutaway.recorder.perf import Flag, Precision, refusal_of
from cutaway.recorder.perf_events import Event
from cutaway.spool.header import MOST_CORE_KINDS


class Group(NamedTuple):
    """Events that are on the counters at the same moments."""

    events: list[Event]
    precision: Precision = Precision.SKID


class SamplingPlan:
    """The groups to open on each processor."""

    def __init__(self, events: Sequence[Event], flags: Flag) -> None:
        self._software = [Group([event]) for event in events if not event.is_hardware]
        self._hardware = [event for event in events if event.is_hardware]
        self._kinds = core_kinds() if self._hardware else []
        self._groups = [_groups_on(kind, self._hardware, flags) for kind in self._kinds]
        self.kind_of = {cpu: index for index, kind in enumerate(self._kinds) for cpu in kind.cpus}
        """Empty without hardware events."""
        for event in self._hardware:
            if len(self._cpus_without(event)) == len(self.kind_of):
                raise CutawayError(f"cannot record {event.name}: no processor here can sample it")

    def groups_on(self, cpu: int) -> list[Group]:
        return self._software + (self._groups[self.kind_of[cpu]] if cpu in self.kind_of else [])

    def _cpus_without(self, event: Event) -> list[int]:
        return [
            cpu
            for cpu in self.kind_of
            if not any(
                each.name == event.name for group in self.groups_on(cpu) for each in group.events
            )
        ]

    def warnings(self) -> list[str]:
        return [
            f"{len(cpus)} of the {len(self.kind_of)} processors cannot count {event.name}, so "
            "what ran on those is missing from it."
            for event in self._hardware
            if (cpus := self._cpus_without(event))
        ]


def _groups_on(kind: CoreKind, events: list[Event], flags: Flag) -> list[Group]:
    """Only CPI needs a group. A larger one might never find enough free counters."""
    pair = [event for event in events if event.name in CPI_EVENTS]
    wanted = ([pair] if pair else []) + [[event] for event in events if event not in pair]
    # Intel's highest level has one or two counters, on which several groups would take turns.
    highest = Precision.UNBIASED if len(wanted) == 1 else Precision.EXACT
    groups: list[Group | None] = []
    for members in wanted:
        if group := _best_group(kind, members, flags, highest):
            groups.append(group)
        elif len(members) > 1:
            groups += [_best_group(kind, [event], flags, Precision.EXACT) for event in members]
    return [group for group in groups if group]


def _best_group(
    kind: CoreKind, events: list[Event], flags: Flag, highest: Precision
) -> Group | None:
    # Given a processor, Arm's kernel finds its unit by itself.
    forms = [dict.fromkeys([*kind.forms_of(event), event]) for event in events]
    for precision in reversed(Precision):
        for members in product(*forms) if precision <= highest else ():
            if not refusal_of(members, flags, kind.cpus[0], precision):
                return Group(list(members), precision)
    return None


def counted_forms(event: Event) -> list[Event]:
    """For a thread that may run anywhere: one for each kind of core that has the event."""
    forms = []
    for kind in core_kinds() if event.is_hardware else []:
        usable = (
            form
            for form in kind.forms_of(event)
            if not refusal_of([form._replace(period=0)], Flag.USER_ONLY, kind.cpus[0])
        )
        if form := next(usable, None):
            forms.append(form)
    return forms[:MOST_CORE_KINDS] or [event]
