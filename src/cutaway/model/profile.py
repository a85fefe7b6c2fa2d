"""A profile's tables. docs/file-format.md describes each column."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from cutaway.model.columnar import (
    NONE,
    Array,
    Table,
    blob,
    change,
    flag,
    number,
    real,
    reference,
    small_number,
    text,
)
from cutaway.model.event_names import CLOCK_EVENTS
from cutaway.model.methods import TIME, Measure, Method, State, event_measure
from cutaway.model.registry import METHODS
from cutaway.model.run import Run
from cutaway.model.scan import Scan, most, total
from cutaway.model.store import Store
from cutaway.model.tree import Tree
from cutaway.model.units import Unit

T = TypeVar("T")


class Kind(StrEnum):
    PYTHON = "python"
    NATIVE = "native"
    MARKER = "marker"
    OTHER = "other"


class Role(StrEnum):
    USER = "user"
    LIBRARY = "library"
    INTERPRETER = "interpreter"
    ENTRY = "entry"
    """The C library's way into a program or a thread."""


class Marker(StrEnum):
    """Frames that stand for something other than a function."""

    CUT = "[stack cut]"
    COLLECTION = "[garbage collection]"
    START = "[process start]"
    NOT_SAMPLED = "[not sampled]"
    INTERPRETER = "[interpreter]"
    NATIVE_CODE = "[native code]"
    PYTHON_CODE = "[Python code]"
    LIBRARY_CODE = "[library code]"
    PATH_LIMIT = "[path limit]"
    STILL_HOLDING = "[still holding]"
    ARENAS = "[allocators' arenas]"
    OTHER_THREAD = "[on another thread]"
    OTHER_PROCESS = "[in another process]"


HANDOVERS = [Marker.OTHER_THREAD, Marker.OTHER_PROCESS]
"""Above one is the stack that handed work to a pool, and below it the worker's own."""
NO_HANDLER = "[no handler]"
"""The name of a request that reached no function of the user's."""


class ResourceKind(StrEnum):
    GIL = "gil"
    LOCK = "lock"
    SEMAPHORE = "semaphore"
    CONDITION = "condition"
    EVENT = "event"
    QUEUE = "queue"
    JOIN = "join"
    FUTEX = "futex"
    """The recording cannot tell whether it is a lock, or brings work."""


CONTENDED_KINDS = [ResourceKind.GIL, ResourceKind.LOCK, ResourceKind.SEMAPHORE]
"""The others are waits for work, or may be."""
SHORTEST_DEADLOCK = 100_000_000


class Outcome(IntEnum):
    ACQUIRED = 0
    TIMED_OUT = 1
    INTERRUPTED = 2
    OPEN = 3


@dataclass(frozen=True, eq=False, repr=False)
class Processes(Table):
    pid: Array = number()
    name: Array = text()
    command: Array = text()
    host: Array = text(optional=True)
    parent: Array = reference("processes", optional=True)
    begin_time: Array = number()
    end_time: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Threads(Table):
    process: Array = reference("processes")
    tid: Array = number()
    name: Array = text()
    begin_time: Array = number()
    end_time: Array = number()
    kernel_cpu_time: Array = number()
    off_cpu_time: Array = number()
    runnable_time: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Tasks(Table):
    """A row for each kind of task."""

    name: Array = text()
    function: Array = reference("functions")
    count: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class LabelSets(Table):
    name: Array = text()


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Table):
    label_set: Array = reference("label_sets")
    key: Array = text()
    value: Array = text()


@dataclass(frozen=True, eq=False, repr=False)
class SpanNames(Table):
    name: Array = text()
    kind: Array = text()
    function: Array = reference("functions", optional=True)


@dataclass(frozen=True, eq=False, repr=False)
class Spans(Table):
    span_name: Array = reference("span_names")
    parent: Array = reference("spans", optional=True)
    thread: Array = reference("threads")
    labels: Array = reference("label_sets", optional=True)
    begin_time: Array = number()
    end_time: Array = number()
    is_open: Array = flag()
    count: Array = number()
    """Set where a store has summed spans. A row with 0 owns the events of all those that are
    alike, and each of the rows that are `summed_in` it stands for so many of about its latency."""
    summed_in: Array = reference("spans", optional=True)

    @property
    def is_single(self) -> Array:
        result: Array = self.count == NONE
        return result

    @property
    def weight(self) -> Array:
        """How many spans each row stands for."""
        return np.where(self.is_single, 1, self.count)

    @property
    def latency(self) -> Array:
        result: Array = self.end_time - self.begin_time
        return result


@dataclass(frozen=True, eq=False, repr=False)
class Contexts(Table):
    thread: Array = reference("threads")
    task: Array = reference("tasks", optional=True)
    span_name: Array = reference("span_names", optional=True)
    span: Array = reference("spans", optional=True)
    labels: Array = reference("label_sets", optional=True)

    @classmethod
    def plain(cls, threads: int) -> "Contexts":
        """One for each thread, with that thread's id."""
        return cls.of(thread=np.arange(threads))


@dataclass(frozen=True, eq=False, repr=False)
class Modules(Table):
    name: Array = text()
    path: Array = text(optional=True)
    package: Array = text()
    identity: Array = text(optional=True)


@dataclass(frozen=True, eq=False, repr=False)
class Sources(Table):
    path: Array = text()
    digest: Array = text(optional=True)
    content: Array = blob()


@dataclass(frozen=True, eq=False, repr=False)
class Functions(Table):
    name: Array = text()
    module: Array = reference("modules")
    kind: Array = text()
    role: Array = text()
    is_unnamed: Array = flag()
    source: Array = reference("sources", optional=True)
    first_line: Array = small_number()
    last_line: Array = small_number()
    address: Array = number()
    python_minor: Array = small_number()
    bytecode: Array = blob()
    line_table: Array = blob()


@dataclass(frozen=True, eq=False, repr=False)
class Frames(Table):
    function: Array = reference("functions")
    source: Array = reference("sources", optional=True)
    line: Array = small_number()
    address: Array = number()
    code_start: Array = number()
    inline_depth: Array = small_number()


@dataclass(frozen=True, eq=False, repr=False)
class Stacks(Table):
    parent: Array = reference("stacks", optional=True)
    frame: Array = reference("frames")


@dataclass(frozen=True, eq=False, repr=False)
class PerfEvents(Table):
    """What --event or another tool counts, such as cycles. Elsewhere, an event is a row of one of
    the event tables."""

    name: Array = text()
    period: Array = number()
    unit: Array = text(optional=True)


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Table):
    timestamp: Array = number()
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    cpu: Array = small_number()
    samples: Array = number()
    time: Array = number()
    event: Array = reference("events", optional=True)
    events: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class States(Table):
    timestamp: Array = number()
    end_time: Array = number()
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    cpu: Array = small_number()
    samples: Array = number()
    time: Array = number()
    state: Array = small_number()


@dataclass(frozen=True, eq=False, repr=False)
class Stalls(Table):
    timestamp: Array = number()
    end_time: Array = number()
    thread: Array = reference("threads")


@dataclass(frozen=True, eq=False, repr=False)
class Cpus(Table):
    cpu: Array = small_number()
    busy_time: Array = number()
    idle_time: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Resources(Table):
    name: Array = text()
    kind: Array = text()
    source: Array = reference("sources", optional=True)
    line: Array = small_number()
    is_sampled: Array = flag()


@dataclass(frozen=True, eq=False, repr=False)
class Holds(Table):
    timestamp: Array = number()
    end_time: Array = number()
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    resource: Array = reference("resources")
    blocked_time: Array = number()
    contentions: Array = small_number()


@dataclass(frozen=True, eq=False, repr=False)
class Waits(Holds):
    outcome: Array = small_number()
    holder: Array = reference("threads", optional=True)
    holder_stack: Array = reference("stacks", optional=True)
    is_owned: Array = flag()
    is_of_task: Array = flag()
    longest_wait: Array = number()
    deadlocked_time: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Calls(Table):
    timestamp: Array = number()
    end_time: Array = number()
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    calls: Array = number()
    resumes: Array = number()
    elapsed_time: Array = number()
    application_time: Array = number()
    cpu_time: Array = number()
    probe_overhead: Array = number()
    transitions: Array = number()
    event: Array = reference("events", optional=True)
    events: Array = number()
    min_inclusive_elapsed_time: Array = number()
    max_inclusive_elapsed_time: Array = number()
    min_exclusive_elapsed_time: Array = number()
    max_exclusive_elapsed_time: Array = number()
    min_inclusive_application_time: Array = number()
    max_inclusive_application_time: Array = number()
    min_exclusive_application_time: Array = number()
    max_exclusive_application_time: Array = number()
    suspended_time: Array = number()
    ended_calls: Array = number()
    latency_sum: Array = number()
    min_latency: Array = number()
    max_latency: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Table):
    thread: Array = reference("threads")
    caller: Array = reference("functions", optional=True)
    callee: Array = reference("functions")
    column: Array = text()
    value: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Types(Table):
    name: Array = text()


ARENA_PREFIX = "arena of "
"""Before a library's name, it makes the type of what that library's allocator maps."""
PAGES_TYPE = "[pages]"
"""The type of the rows that have resident growth, and no blocks."""


@dataclass(frozen=True, eq=False, repr=False)
class Allocations(Table):
    timestamp: Array = number()
    end_time: Array = number()
    thread: Array = reference("threads")
    context: Array = reference("contexts")
    stack: Array = reference("stacks")
    type: Array = reference("types")
    allocations: Array = change()
    bytes: Array = change()
    live_bytes_at_peak: Array = change()
    live_bytes_at_end: Array = change()
    live_allocations_at_end: Array = change()
    untouched_bytes_at_peak: Array = change()
    untouched_bytes_at_end: Array = change()
    lifetime_sum: Array = real()
    max_lifetime: Array = number()
    cohort: Array = number()
    resident_growth: Array = number()
    live_bytes: Array = number()
    early_rise: Array = number()
    late_rise: Array = number()
    resident_bytes: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Footprints(Table):
    timestamp: Array = number()
    process: Array = reference("processes")
    live_bytes: Array = number()
    resident_bytes: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Residences(Table):
    """What a process's resident memory consisted of, at its peak or at its end."""

    timestamp: Array = number()
    process: Array = reference("processes")
    is_at_end: Array = flag()
    resident_bytes: Array = number()
    live_bytes: Array = number()
    arena_bytes: Array = number()
    freed_bytes: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Retainers(Table):
    process: Array = reference("processes")
    parent: Array = reference("retainers", optional=True)
    path: Array = text()
    holder: Array = text(optional=True)
    also_held_by: Array = text(optional=True)
    type_name: Array = text(optional=True)
    objects: Array = number()
    retained_bytes: Array = number()
    stack: Array = reference("stacks", optional=True)
    line_bytes: Array = number()


@dataclass(frozen=True, eq=False, repr=False)
class Marks(Table):
    timestamp: Array = number()
    thread: Array = reference("threads", optional=True)
    name: Array = text()


@dataclass(frozen=True, eq=False, repr=False)
class ProfileData:
    """The small tables are in memory, and the events are behind `store`."""

    run: Run
    processes: Processes
    threads: Threads
    modules: Modules
    sources: Sources
    functions: Functions
    frames: Frames
    stacks: Stacks
    """In any order. Two rows may be the same path, and some may be unused."""
    tasks: Tasks = field(default_factory=Tasks.of, kw_only=True)
    label_sets: LabelSets = field(default_factory=LabelSets.of, kw_only=True)
    labels: Labels = field(default_factory=Labels.of, kw_only=True)
    span_names: SpanNames = field(default_factory=SpanNames.of, kw_only=True)
    spans: Spans = field(default_factory=Spans.of, kw_only=True)
    contexts: Contexts = field(kw_only=True)
    store: Store = field(kw_only=True)
    events: PerfEvents = field(default_factory=PerfEvents.of)
    stalls: Stalls = field(default_factory=Stalls.of)
    cpus: Cpus = field(default_factory=Cpus.of)
    resources: Resources = field(default_factory=Resources.of)
    pairs: Pairs = field(default_factory=Pairs.of)
    types: Types = field(default_factory=Types.of)
    footprints: Footprints = field(default_factory=Footprints.of)
    residences: Residences = field(default_factory=Residences.of)
    retainers: Retainers = field(default_factory=Retainers.of)
    marks: Marks = field(default_factory=Marks.of)

    def tables(self) -> dict[str, Table]:
        """Those that are in memory."""
        return {name: getattr(self, name) for name in TABLE_TYPES}

    def remembered(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """derive(self, *arguments), worked out once."""
        known = self.__dict__.setdefault("_known", {})
        if (derive, arguments) not in known:
            known[derive, arguments] = derive(self, *arguments)
        return cast(T, known[derive, arguments])

    def remember(self, derive: Callable[..., T], value: T) -> None:
        """What `remembered` is to give, for a profile that was made from another."""
        self.__dict__.setdefault("_known", {})[derive, ()] = value

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.stacks.parent)

    @property
    def methods(self) -> list[Method]:
        return [METHODS[name] for name in self.run.methods]

    @cached_property
    def sampled_cpu_time(self) -> int:
        """With what stands as `[not sampled]`."""
        running = Scan("states").where(f"state = {State.RUNNING}")
        return sum(
            self.store.totals(scan, time=total("greatest(time, 0)"))["time"]
            for scan in (Scan("samples"), running)
        )

    @cached_property
    def probed_cpu_time(self) -> int:
        return self.store.totals(Scan("calls"), time=total("cpu_time + probe_overhead"))["time"]

    def measures(self, method: Method) -> list[Measure]:
        return self.remembered(_measures, method)


def _measures(profile: ProfileData, method: Method) -> list[Measure]:
    """Those that every row has a value for."""
    measures = _event_measures(profile, method.table)
    measures.sort(key=lambda each: each.name.endswith("_samples"))
    lacking = _lacking_columns(profile, method)
    usual = [each for each in method.measures if each.name not in lacking]
    usual = [each for each in usual if each.is_in_stores or not profile.run.slice_time]
    is_clock = TIME in usual and (
        set(profile.events.name[:1]) <= set(CLOCK_EVENTS) or profile.run.is_imported
    )
    if profile.run.times_are_ticks:
        usual = [replace(m, unit=Unit.TICKS) if m.unit == Unit.NANOSECONDS else m for m in usual]
    return usual + measures if is_clock else measures + usual


def _lacking_columns(profile: ProfileData, method: Method) -> set[str]:
    names = {each.name for each in method.measures} - profile.store.full_columns(method.table)
    may_lack = [
        column.name
        for column in EVENT_TABLES[method.table].schema()
        if column.name in names and column.metadata["blank"] == NONE
    ]
    if not may_lack:
        return set()
    blanks = Scan(method.table).where(" OR ".join(f'"{name}" IS NULL' for name in may_lack))
    lacks = profile.store.totals(blanks, **{name: most(f'"{name}" IS NULL') for name in may_lack})
    return {name for name in may_lack if lacks[name] == 1}


def _event_measures(profile: ProfileData, table: str) -> list[Measure]:
    columns = {column.name for column in EVENT_TABLES[table].schema()}
    if "event" not in columns or not len(profile.events):
        return []
    kinds = sorted(columns & {"events", "samples"})
    found = profile.store.group(
        Scan(table),
        ["event"],
        **{f"lacks_{kind}": most(f"{kind} IS NULL") for kind in kinds},
        **{f"has_{kind}": most(f"{kind} != 0") for kind in kinds},
    )
    measures = []
    for name, ids in _events_by_name(profile).items():
        is_its = np.isin(found["event"], ids)
        for kind in kinds:
            # A file with several amounts for each sample counts the sample under the first.
            is_shared = (
                kind == "samples" and is_its.any() and not found["has_samples"][is_its].any()
            )
            if not is_shared and not found[f"lacks_{kind}"][is_its].any():
                measure = event_measure(name, kind, f"if(event IN {tuple(ids)}, {kind}, 0)")
                unit = profile.events.unit[ids[0]] if kind == "events" else None
                measures.append(replace(measure, unit=Unit(unit or measure.unit)))
    return measures


def _events_by_name(profile: ProfileData) -> dict[str, list[int]]:
    return {
        name: np.flatnonzero(profile.events.name == name).tolist() for name in profile.events.name
    }


MOMENT_COLUMNS = frozenset({"timestamp", "begin_time", "end_time"})
"""In any table, these are times since the start."""
EVENT_TABLES: dict[str, type[Table]] = {
    "samples": Samples,
    "states": States,
    "waits": Waits,
    "holds": Holds,
    "calls": Calls,
    "allocations": Allocations,
}
"""Those that are in the store."""
TABLE_TYPES: dict[str, type[Table]] = {
    part.name: part.type
    for part in fields(ProfileData)
    if isinstance(part.type, type) and issubclass(part.type, Table)
}
