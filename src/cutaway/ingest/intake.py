"""What each method's ingest is given, and what it must do.

In a recording without end, each slice becomes a profile of its own. A method then gets `take`, with
`Slice.cut` set, then `finish` and then `forget`; and in a busy slice, `take` without a cut and
`condensed` before that. All that it holds is pickled each time, so it must not hold `stacks.names`,
which is also made anew now and then.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cutaway.ingest.clocks import ThreadClocks, TickClock
from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.identities import Identities
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.lives import Lives, Signs
from cutaway.ingest.spans import SpanRows
from cutaway.ingest.stacks import StackRows
from cutaway.model.columnar import Array, Table
from cutaway.model.profile import ProfileData
from cutaway.spool.extents import FOREVER, SpoolReader
from cutaway.spool.records import Layout
from cutaway.spool.session import Session

_SHORTEST_LAG, _PERIODS_OF_LAG = 500_000_000, 10


@dataclass
class Intake:
    """What lasts from slice to slice. Whatever else a method remembers goes in the journal."""

    session: Session
    spool: SpoolReader
    journal: Journal
    facts: KnownFacts
    identities: Identities
    spans: SpanRows
    signs: Signs
    stacks: StackRows
    clocks: ThreadClocks
    ticks: TickClock
    judged_execs: range = range(-FOREVER, FOREVER)
    """The times of the attempts that have failed if their program has not been heard from."""
    told_losses: int = 0
    """The lost records that earlier profiles have counted."""

    @property
    def is_endless(self) -> bool:
        return bool(self.spool.header.settings.is_endless)

    @property
    def origin(self) -> int:
        return self.session.monotonic_start

    @property
    def longest_lag(self) -> int:
        """By so much the polls and samples of a thread may be behind."""
        return max(_SHORTEST_LAG, _PERIODS_OF_LAG * int(self.spool.header.settings.period))

    def for_each_thread(self, name: str) -> Array:
        """Totals to change in place."""
        return self.journal.for_each("threads", name, self.identities.thread_count)

    def for_each_process(self, name: str) -> Array:
        return self.journal.for_each("processes", name, len(self.identities.processes))


@dataclass
class Cut:
    """A slice is a profile of its own, so all that lies before its horizon must be settled now."""

    begin: int
    """The last slice's horizon. Rows that begin earlier are moved up to it, amounts unchanged."""
    lives: Lives
    """What is still alive ends at the horizon, and amounts are this slice's share."""
    is_over: Array
    """For each thread, whether nothing more will come of it. It is then forgotten, unless a carried
    row refers to it."""
    is_process_over: Array


@dataclass
class Slice:
    records: dict[Layout, Array]
    """Those from before the horizon that no earlier slice had."""
    horizon: int
    """Since the start of the recording."""
    settled: Array
    """For each process, whether nothing more will come of it."""
    ending: Lives | None
    """Set for the last slice."""
    cut: Cut | None = None
    """Set for every slice of a recording without end."""

    @property
    def lives(self) -> Lives | None:
        return self.cut.lives if self.cut else self.ending


class MethodIngest(ABC):
    reads_clocks = False
    """Whether the agent reads each thread's CPU clock now and then for this method."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake

    @abstractmethod
    def take(self, piece: Slice) -> dict[str, Table]:
        """The rows that this slice settles, by table. They are written at once, and for good."""

    def condensed(self, tables: dict[str, Table]) -> dict[str, Table]:
        """In fewer rows, what it gave for a stretch that is to be summed anyway."""
        return tables

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        """Adds the method's small tables and warnings."""
        return profile

    def forget(self, forgetting: Forgetting) -> None:  # noqa: B027
        """Drops what no later slice needs, such as facts of its own (`facts.keep`), and renumbers
        the rows that it holds outside the journal. The journal has renumbered its own."""
