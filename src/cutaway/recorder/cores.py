"""The kinds of core of a hybrid processor. Each kind has its own unit of counters, a PMU."""

import errno
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cutaway.recorder.perf import Flag, refusal_of
from cutaway.recorder.perf_events import HARDWARE, KNOWN, RAW, Event
from cutaway.recorder.processors import processor_times

UNITS = Path("/sys/bus/event_source/devices")
_UNIT_SHIFT = 32
_TYPES_OF_LATER_UNITS = range(6, 256)
_ARM_NAMES = {
    "cycles": "cpu_cycles",
    "instructions": "inst_retired",
    "cache-references": "l1d_cache",
    "cache-misses": "l1d_cache_refill",
    "branches": "br_retired",
    "branch-misses": "br_mis_pred",
}


class CoreKind(NamedTuple):
    cpus: list[int]
    unit_type: int | None = None
    """None for the unit that the kernel takes when none is named."""
    folder: Path | None = None

    def forms_of(self, event: Event) -> Iterator[Event]:
        """The ways to ask this unit for an event, best first."""
        if self.unit_type is None:
            yield event
        elif event.type == RAW:
            yield event._replace(type=self.unit_type)
        elif event.type == HARDWARE:
            yield event._replace(config=event.config | self.unit_type << _UNIT_SHIFT)
            # Before Linux 6.6, one of Arm's units can be named only along with its own code.
            if (code := self._code_of(event)) is not None:
                yield event._replace(type=self.unit_type, config=code)

    def _code_of(self, event: Event) -> int | None:
        with suppress(OSError):
            if self.folder:
                text = (self.folder / "events" / _ARM_NAMES[event.name]).read_text()
                if match := re.fullmatch(r"event=(0x[0-9a-f]+)\s*", text):
                    return int(match[1], 16)
        return None


def core_kinds() -> list[CoreKind]:
    """Every processor that is online is in one of them."""
    cpus = [int(cpu) for cpu in processor_times()]
    listed = _listed_kinds(cpus)
    if len(listed) < 2:
        return _tried_kinds(cpus)
    others = [cpu for cpu in cpus if not any(cpu in kind.cpus for kind in listed)]
    return listed + ([CoreKind(others)] if others else [])


def _listed_kinds(online: list[int]) -> list[CoreKind]:
    """Units outside the cores have a `cpumask` instead."""
    kinds = []
    for path in sorted(UNITS.glob("*/cpus")):
        with suppress(OSError, ValueError):
            if cpus := sorted(_cpus_in(path.read_text()).intersection(online)):
                kinds.append(CoreKind(cpus, int(path.with_name("type").read_text()), path.parent))
    return sorted(kinds, key=lambda kind: kind.cpus)


def _cpus_in(text: str) -> set[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _tried_kinds(cpus: list[int]) -> list[CoreKind]:
    """A sandbox may hide /sys. The kernel still tells, by ENOENT, whose a processor is not."""

    def is_on(cpu: int, unit_type: int | None) -> bool:
        event = next(CoreKind([cpu], unit_type).forms_of(KNOWN["instructions"]))
        return refusal_of([event], Flag.USER_ONLY, cpu) != errno.ENOENT

    kinds = []
    for unit_type in (None, *_TYPES_OF_LATER_UNITS):
        if cpus and (own := [cpu for cpu in cpus if is_on(cpu, unit_type)]):
            kinds.append(CoreKind(own, unit_type))
            cpus = [cpu for cpu in cpus if cpu not in own]
    return kinds + ([CoreKind(cpus)] if cpus else [])
