"""What a method declares, and the measures that several methods share.

Each method's own declaration is methods/NAME/declaration.py. `record` reads them all before the
program starts, so they name their code ("module:name") and do not import it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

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
    is_in_stores: bool = True
    """It can be known from any stretch of slices."""
    has_no_type: bool = False
    """It is not known for the blocks of one type."""
    is_state: bool = False
    """It is one of several that add up to the method's time."""
    is_judged: bool = False
    """`diff` gives a verdict on it, beside the ranking measure."""
    is_choice: bool = False
    """The flame graph offers it for its widths, and callgrind files have it. If any measure is
    one, so is the method's first."""
    is_counted_at_start: bool = False
    """It belongs to the moment at which its event began, and is not spread over the event."""
    brings: tuple[str, ...] = ()
    """Columns that a screen shows only if there is some of this."""
    on_screen_if: str | None = None
    """module:function, which tells from a Selection whether a screen shows it."""
    event: str | None = None
    formula: str | None = None
    """SQL for a row's value, if that is not the column of the same name."""

    def column(self, scope: str) -> str:
        """Its name in a view's inclusive or exclusive sums, where there is one for that."""
        return f"{scope}_{self.name}" if self.scope == "both" else self.name


class Column(NamedTuple):
    name: str
    title: str
    unit: Unit
    meaning: str


class RowIdentity(NamedTuple):
    """The columns that say what a row of a comparison stands for."""

    on_screen: tuple[str, ...]
    """The first is the row's name."""
    others: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """Rows of different runs that agree in these are the same. Code is matched in other ways."""
    measures: tuple[Measure, ...] = ()
    """Those to compare, if the view has its own."""
    least_noise: int = 0


class ViewDeclaration(NamedTuple):
    name: str
    builder: str
    """module:function, which takes a Selection and returns a Draft."""
    meaning: str
    options: tuple[str, ...] = ()
    """Those that only some views take."""
    on_screen: Mapping[str, Any] = {"limit": 25}
    """Defaults for a table on a screen."""
    fixed: Mapping[str, Any] = {}
    """Options that it sets itself, whatever was asked."""
    refuses: tuple[str, ...] = ()
    """Options that most views take, and that mean nothing to this one."""
    takes_filter: Callable[[str], bool] = lambda _: True
    """By the filter's keyword. The viewer sets the others aside."""
    window_needs: str | None = None
    """A column of the events, without which it cannot take --from and --to."""
    cuts_rows: bool = False
    """It builds only the rows within the limit, and so differently for another order."""
    identity: RowIdentity | None = None
    """Set if `diff` can compare it."""
    method: str | None = None
    """The only method that has it. The registry fills this in."""


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    title: str
    table: str
    """The table of its events: (timestamp, thread, stack), and a column for each measure."""
    measures: tuple[Measure, ...]
    """The first one that a profile has ranks the rows."""
    count: Measure
    """The one that counts its events."""
    ingest: str
    """module:class, which turns the spool's records into its tables."""
    analysis: str
    """module:class, a methods.analysis.Analysis: its findings and its part of the self-check."""
    sections: tuple[str, ...]
    """Its summary's tables, by name: those of views/sections.py, and its analysis's own."""
    agent_flag: int
    """Its bit in the spool's header."""

    # Recording.
    hooks: str | None = None
    """The agent's optional hooks that it needs."""
    combines: bool = False
    """With any other method."""
    options: tuple[str, ...] = ()
    """The options of `record` that only some methods take."""
    is_sampled: bool = False
    """It looks at running threads at a rate."""
    needs_ticks: bool = False
    """The agent looks at running threads at the kernel's ticks, whatever the rate."""
    samples_waits: bool = False
    """Threads are polled for the waits that its hooks miss, where that is allowed."""
    polls_threads: bool = False
    """The recorder also looks at those that are not running."""
    reads_resident_memory: bool = False
    perf_events: Literal["sampled", "counted"] | None = None
    """What it does with the events of --event."""

    # Showing.
    extremes: tuple[str, ...] = ()
    """Columns of the table that have a min_ and a max_ form."""
    columns: tuple[Column, ...] = ()
    """Those of its own views. Its measures bring theirs."""
    screen_columns: tuple[str, ...] = ()
    """Those that a screen shows beside the ranking measure."""
    brief_measures: tuple[str, ...] = ()
    """If set, a screen's summary needs only these and the events' for each stack, and of the others
    only the totals; unless one of the others brings columns."""
    share_of_life: str | None = None
    """The column that sets the ranking measure against the threads' lives."""
    views: tuple[ViewDeclaration, ...] = ()
    own_filters: tuple[str, ...] = ()
    """They apply to no other method, and so choose this one."""
    takes_all_waits: bool = False
    """`--waits all` can apply."""


SAMPLES = Measure("samples", "Samples", Unit.COUNT, "Sampling periods")
TIME = Measure(
    "time",
    "Time",
    Unit.NANOSECONDS,
    "CPU time, user and system; or with the wall method, wall time",
)

THREAD_COLUMNS = (
    Column("thread_count", "Threads", Unit.COUNT, "How many threads the row merges"),
    Column("thread_names", "Thread Names", Unit.TEXT, "Their names, heaviest first"),
)
LONGEST_LATENCY = Column(
    "max_latency", "Max Latency", Unit.NANOSECONDS, "The longest, from start to end"
)
DURATION = Column("duration", "Duration", Unit.NANOSECONDS, "How long it lasted")


class State(IntEnum):
    RUNNING = 0
    RUNNABLE = 1
    GIL = 2
    LOCK = 3
    IO = 4
    SLEEP = 5
    AWAIT = 6
    """Of a task, while its thread does something else."""


def event_measure(event: str, kind: str, formula: str | None = None) -> Measure:
    """`kind` is samples or events."""
    name = re.sub(r"[^a-z0-9]+", "_", event.lower()).strip("_") or "unnamed"
    title = f"{name.replace('_', ' ').title()} {kind.title()}"
    meaning = f"Samples of {event}" if kind == "samples" else f"The count of {event}"
    return Measure(f"{name}_{kind}", title, Unit.COUNT, meaning, event=event, formula=formula)
