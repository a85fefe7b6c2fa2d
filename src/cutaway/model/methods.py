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
    agent_flag: int
    """Its bit in the spool's header."""
    table: str
    """The table of its events: (timestamp, thread, stack), and a column for each measure."""
    measures: tuple[Measure, ...]
    """The first one that a profile has ranks the rows."""


SAMPLES = Measure("samples", "Samples", Unit.COUNT, "Sampling periods")
TIME = Measure("time", "Time", Unit.NANOSECONDS, "CPU time, user and system")

CPU = Method("cpu", 1, "samples", (TIME, SAMPLES))

METHODS = {method.name: method for method in (CPU,)}
