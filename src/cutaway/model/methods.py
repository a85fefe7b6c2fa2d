"""The ways to collect, and what each one measures."""

from dataclasses import dataclass

from cutaway.model.units import Unit


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    unit: Unit
    meaning: str


@dataclass(frozen=True)
class Method:
    name: str
    table: str
    """The table of its events: (timestamp, thread, stack), and a column for each measure."""
    measures: tuple[Measure, ...]
    """The first one that a profile has ranks the rows."""
    count: Measure
    """The one that counts its events."""
    agent_flag: int
    """Its bit in the spool's header."""
    hooks: str | None = None
    """The agent's optional hooks that it needs."""


SAMPLES = Measure("samples", "Samples", Unit.COUNT, "Sampling periods")
TIME = Measure("time", "Time", Unit.NANOSECONDS, "CPU time, user and system")
BLOCKED_TIME = Measure("blocked_time", "Blocked Time", Unit.NANOSECONDS, "Time spent waiting")
CONTENTIONS = Measure("contentions", "Contentions", Unit.COUNT, "Acquisitions that had to wait")

CPU = Method("cpu", "samples", (TIME, SAMPLES), SAMPLES, 1)
CONTENTION = Method("contention", "waits", (BLOCKED_TIME, CONTENTIONS), CONTENTIONS, 2, "locks")

METHODS = {method.name: method for method in (CPU, CONTENTION)}
