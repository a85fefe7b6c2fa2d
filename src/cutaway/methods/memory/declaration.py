"""What the memory method records and shows."""

from cutaway.model.methods import (
    THREAD_COLUMNS,
    Column,
    Measure,
    Method,
    RowIdentity,
    ViewDeclaration,
)
from cutaway.model.units import Unit

ALLOCATIONS = Measure("allocations", "Allocations", Unit.COUNT, "Blocks allocated", is_choice=True)
_MEASURES = (
    Measure("bytes", "Bytes", Unit.BYTES, "Bytes asked for", is_choice=True),
    ALLOCATIONS,
    Measure(
        "live_bytes_at_peak",
        "Live Bytes at Peak",
        Unit.BYTES,
        "Not yet freed when their process had most",
        "inclusive",
        is_balance=True,
        is_in_stores=False,
        is_choice=True,
        is_judged=True,  # A leak allocates no more than before.
    ),
    Measure(
        "live_bytes_at_end",
        "Live Bytes at End",
        Unit.BYTES,
        "Not yet freed when the program ended, or in `lifetime` at --to",
        "inclusive",
        is_balance=True,
        is_choice=True,
    ),
    Measure(
        "resident_growth",
        "Resident Growth",
        Unit.BYTES,
        "RAM brought in by first touching pages, whatever allocator owns them",
        "inclusive",
        has_no_type=True,
        on_screen_if="cutaway.methods.memory.sums:has_unexplained_growth",
        is_choice=True,
    ),
)
_RETAINED = Measure("retained_bytes", "Retained Bytes", Unit.BYTES, "What dropping it would free")

_COLUMNS = (
    *THREAD_COLUMNS,
    Column("type_name", "Type Name", Unit.TEXT, "A Python type, or else the allocator"),
    Column("bytes", "Bytes", Unit.BYTES, "Bytes asked for"),
    Column("bytes_pct", "Bytes %", Unit.PERCENT, "As a share of all bytes"),
    Column("allocations", "Allocations", Unit.COUNT, "Blocks allocated"),
    Column("allocations_pct", "Allocations %", Unit.PERCENT, "As a share of all allocations"),
    Column("live_allocations_at_end", "Live Allocations at End", Unit.COUNT, "Blocks never freed"),
    Column(
        "untouched_bytes_at_peak",
        "Untouched at Peak",
        Unit.BYTES,
        "Of those live then, the bytes that never took memory",
    ),
    Column(
        "untouched_bytes_at_end",
        "Untouched at End",
        Unit.BYTES,
        "Of those live then, the bytes that never took memory",
    ),
    Column(
        "late_growth",
        "Late Growth",
        Unit.BYTES,
        "The rise in live bytes over the second half of the process's life",
    ),
    Column(
        "steady_growth",
        "Steady Growth",
        Unit.BYTES,
        "Live bytes that were added little by little until the work ended, even if then freed",
    ),
    Column("freed_allocations", "Freed Allocations", Unit.COUNT, "Blocks freed"),
    Column("avg_lifetime", "Avg Lifetime", Unit.NANOSECONDS, "Of the freed blocks"),
    Column("max_lifetime", "Max Lifetime", Unit.NANOSECONDS, "Of the freed blocks"),
    Column("live_bytes", "Live Bytes", Unit.BYTES, "The most that was allocated and not yet freed"),
    Column("live_chart", "Over Time", Unit.TEXT, "Live bytes, on a scale up to the row's most"),
    Column("resident_bytes", "Resident Bytes", Unit.BYTES, "The most anonymous memory in RAM"),
    Column("path", "Path", Unit.TEXT, "From a global, a thread's variable or a native owner"),
    Column(_RETAINED.name, _RETAINED.title, _RETAINED.unit, _RETAINED.meaning),
    Column("retained_bytes_pct", "Retained %", Unit.PERCENT, "As a share of all that is live"),
    Column("objects", "Objects", Unit.COUNT, "How many lie at the end of the path"),
    Column("also_held_by", "Also Held By", Unit.TEXT, "Another path that must let go of them too"),
    Column("line_bytes", "Line Bytes", Unit.BYTES, "The retained bytes that this line allocated"),
)

_VIEWS = (
    ViewDeclaration(
        "types",
        "cutaway.methods.memory.views:types",
        "A row for each type of object, or allocator",
        identity=RowIdentity(("type_name",), key=("type_name",)),
    ),
    ViewDeclaration(
        "lifetime",
        "cutaway.methods.memory.views:lifetime",
        "What each allocating line kept, and how long the rest lived",
        window_needs="cohort",
    ),
    ViewDeclaration(
        "history",
        "cutaway.methods.memory.views:history",
        "The live bytes of the heaviest allocating lines, over time",
        on_screen={"limit": 15},
        refuses=("split",),
    ),
    ViewDeclaration(
        "retainers",
        "cutaway.methods.memory.retainers.view:retainers",
        "What keeps the memory that is live at the end",
        ("depth",),
        refuses=("split", "top_threads"),
        takes_filter=lambda name: name == "process",
        identity=RowIdentity(
            ("path", "location"),
            ("type_name",),
            key=("path",),
            measures=(_RETAINED,),
            least_noise=100_000,
        ),
    ),
    ViewDeclaration(
        "footprint",
        "cutaway.methods.memory.views:footprint",
        "Live and resident bytes over time",
        on_screen={},
        refuses=("split", "top_threads"),
        takes_filter=lambda name: name in ("process", "start", "end"),
    ),
)

MEMORY = Method(
    name="memory",
    title="Memory",
    table="allocations",
    measures=_MEASURES,
    count=ALLOCATIONS,
    ingest="cutaway.methods.memory.ingest:ingest_for",
    analysis="cutaway.methods.memory.analysis:MemoryAnalysis",
    sections=("lines", "functions", "types"),
    agent_flag=8,
    hooks="memory",
    combines=True,
    options=("sample-bytes",),
    needs_ticks=True,
    reads_resident_memory=True,
    columns=_COLUMNS,
    screen_columns=("inclusive_allocations", "live_bytes_at_peak"),
    views=_VIEWS,
    own_filters=("type",),
)
