"""The ways to collect, and what each one measures."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from cutaway.model.units import Unit


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    unit: Unit
    meaning: str
    scope: Literal["both", "inclusive", "own"] = "both"
    """Unless it is both, there is one column, under the bare name. What is a function's own does
    not pass to its caller when the function is hidden."""
    is_balance: bool = False
    """Its rows add up to something only over the whole run."""
    is_state: bool = False
    """It is one of several that add up to the method's time."""
    event: str | None = None
    formula: str | None = None
    """SQL for a row's value, if that is not the column of the same name."""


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
    combines: bool = False
    """With any other method."""
    brief: tuple[str, ...] = ()
    """Columns that a screen shows beside the ranking measure."""
    extremes: tuple[str, ...] = ()
    """Columns of the table that have a min_ and a max_ form."""


SAMPLES = Measure("samples", "Samples", Unit.COUNT, "Sampling periods")
TIME = Measure(
    "time",
    "Time",
    Unit.NANOSECONDS,
    "CPU time, user and system; or with the wall method, wall time",
)
BLOCKED_TIME = Measure("blocked_time", "Blocked Time", Unit.NANOSECONDS, "Time spent waiting")
CONTENTIONS = Measure("contentions", "Contentions", Unit.COUNT, "Acquisitions that had to wait")

_TIME = Unit.NANOSECONDS
CALL_COUNT = Measure("calls", "Number of Calls", Unit.COUNT, "Invocations", "own")
_CALL_MEASURES = (
    Measure("elapsed_time", "Elapsed Time", _TIME, "All intervals between probes"),
    Measure("application_time", "Application Time", _TIME, "Intervals without a transition"),
    Measure("cpu_time", "CPU Time", _TIME, "Elapsed time less the time off the processor"),
    Measure(
        "probe_overhead",
        "Probe Overhead",
        _TIME,
        "What the probes took, which no other time includes",
    ),
    Measure("transitions", "Transitions", Unit.COUNT, "Context switches"),
    CALL_COUNT,
    Measure("resumes", "Resumes", Unit.COUNT, "Later entries of generators and coroutines", "own"),
)
_CALL_EXTREMES = tuple(
    f"{scope}_{kind}_time"
    for kind in ("elapsed", "application")
    for scope in ("inclusive", "exclusive")
)

ALLOCATIONS = Measure("allocations", "Allocations", Unit.COUNT, "Blocks allocated")


class State(IntEnum):
    RUNNING = 0
    RUNNABLE = 1
    GIL = 2
    LOCK = 3
    IO = 4
    SLEEP = 5


STATE_MEASURES = tuple(
    Measure(
        f"{state.name.lower()}_time",
        f"{title} Time",
        _TIME,
        meaning,
        "inclusive",
        is_state=True,
        formula=f"if(state = {state}, time, 0)",
    )
    for state, title, meaning in (
        (State.RUNNING, "Running", "On a processor"),
        (State.RUNNABLE, "Runnable", "Waiting for a processor"),
        (State.GIL, "GIL", "Waiting for the GIL"),
        (State.LOCK, "Lock", "Waiting for a lock, a condition, a queue or a thread"),
        (State.IO, "I/O", "Waiting for a file, a pipe, a socket or a page"),
        (State.SLEEP, "Sleep", "Waiting for a timer, a signal or a child"),
    )
)


def event_measure(event: str, kind: str, formula: str | None = None) -> Measure:
    """`kind` is samples or events."""
    name = re.sub(r"[^a-z0-9]+", "_", event.lower()).strip("_") or "unnamed"
    title = f"{name.replace('_', ' ').title()} {kind.title()}"
    meaning = f"Samples of {event}" if kind == "samples" else f"The count of {event}"
    return Measure(f"{name}_{kind}", title, Unit.COUNT, meaning, event=event, formula=formula)


CPU = Method("cpu", "samples", (TIME, SAMPLES), SAMPLES, agent_flag=1)
WALL = Method(
    "wall",
    "states",
    (TIME, SAMPLES, *STATE_MEASURES),
    SAMPLES,
    agent_flag=16 | CPU.agent_flag,
)
CONTENTION = Method(
    "contention",
    "waits",
    (BLOCKED_TIME, CONTENTIONS),
    CONTENTIONS,
    agent_flag=2,
    hooks="locks",
    combines=True,
    brief=("inclusive_contentions",),
)
CALLS = Method(
    "calls",
    "calls",
    _CALL_MEASURES,
    CALL_COUNT,
    agent_flag=4,
    hooks="calls",
    brief=("calls", "avg_inclusive_elapsed_time"),
    extremes=_CALL_EXTREMES,
)

MEMORY = Method(
    "memory",
    "allocations",
    (
        Measure("bytes", "Bytes", Unit.BYTES, "Bytes asked for"),
        ALLOCATIONS,
        Measure(
            "live_bytes_at_peak",
            "Live Bytes at Peak",
            Unit.BYTES,
            "Not yet freed when their process had most",
            "inclusive",
            is_balance=True,
        ),
        Measure(
            "live_bytes_at_end",
            "Live Bytes at End",
            Unit.BYTES,
            "Not yet freed when the program ended",
            "inclusive",
            is_balance=True,
        ),
    ),
    ALLOCATIONS,
    agent_flag=8,
    hooks="memory",
    combines=True,
    brief=("inclusive_allocations", "live_bytes_at_peak"),
)
METHODS = {method.name: method for method in (CPU, WALL, CALLS, CONTENTION, MEMORY)}
