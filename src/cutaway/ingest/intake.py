"""What each method's ingest is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cutaway.ingest.clocks import ThreadClocks, TickClock
from cutaway.ingest.identities import Identities
from cutaway.ingest.journal import Journal
from cutaway.ingest.known_facts import KnownFacts
from cutaway.ingest.lives import Lives, Signs
from cutaway.ingest.spans import SpanRows
from cutaway.ingest.stacks import StackRows
from cutaway.model.columnar import Array, Table
from cutaway.model.profile import ProfileData
from cutaway.spool.extents import SpoolReader
from cutaway.spool.records import Layout
from cutaway.spool.session import Session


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

    @property
    def origin(self) -> int:
        return self.session.monotonic_start

    def for_each_thread(self, name: str) -> Array:
        """Totals to change in place."""
        return self.journal.totals(name, self.identities.thread_count)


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


class MethodIngest(ABC):
    reads_clocks = False
    """Whether the agent reads each thread's CPU clock now and then for this method."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake

    @abstractmethod
    def take(self, piece: Slice) -> dict[str, Table]:
        """The rows that this slice settles, by table. They are written at once, and for good."""

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        """Adds the method's small tables and warnings."""
        return profile
