"""What the contention method records and shows."""

from cutaway.model.methods import (
    DURATION,
    THREAD_COLUMNS,
    Column,
    Measure,
    Method,
    RowIdentity,
    ViewDeclaration,
)
from cutaway.model.units import Unit

BLOCKED_TIME = Measure("blocked_time", "Blocked Time", Unit.NANOSECONDS, "Time spent waiting")
CONTENTIONS = Measure(
    "contentions",
    "Contentions",
    Unit.COUNT,
    "Acquisitions that had to wait",
    is_counted_at_start=True,
)

_COLUMNS = (
    Column("resource_id", "Resource ID", Unit.ID, "Tells apart locks with one name"),
    Column("resource_name", "Resource Name", Unit.TEXT, "The lock's variable, attribute or symbol"),
    Column(
        "resource_kind",
        "Resource Kind",
        Unit.TEXT,
        "gil, lock, semaphore, condition, event, queue, join, or futex for one of unknown use",
    ),
    Column("measured", "Measured", Unit.TEXT, "exact, or sampled where no hook sees its waits"),
    Column("resource_location", "Resource Location", Unit.TEXT, "Where it is made, or else used"),
    Column("blocked_time", "Blocked Time", Unit.NANOSECONDS, "The time that threads waited for it"),
    Column("blocked_time_pct", "Blocked Time %", Unit.PERCENT, "As a share of all blocked time"),
    Column(
        "blocked_life_pct",
        "Blocked % of Life",
        Unit.PERCENT,
        "As a share of its own threads' lives",
    ),
    Column("contentions", "Contentions", Unit.COUNT, "Acquisitions that had to wait"),
    Column("contentions_pct", "Contentions %", Unit.PERCENT, "As a share of all contentions"),
    Column("longest_wait", "Longest Wait", Unit.NANOSECONDS, "The longest of them"),
    *THREAD_COLUMNS,
    Column(
        "caused_blocked_time",
        "Caused Blocked Time",
        Unit.NANOSECONDS,
        "Others' waiting, while it held the lock",
    ),
    Column(
        "caused_blocked_time_pct",
        "Caused Blocked Time %",
        Unit.PERCENT,
        "As a share of all that has a holder",
    ),
    Column(
        "caused_contentions",
        "Caused Contentions",
        Unit.COUNT,
        "Waits for which it was the main holder",
    ),
    DURATION,
    Column("outcome", "Outcome", Unit.TEXT, "acquired, timed_out, interrupted or open"),
    Column(
        "holder_thread_id",
        "Holder Thread ID",
        Unit.ID,
        "The thread that held the lock longest meanwhile",
    ),
    Column("holder_thread_name", "Holder Thread Name", Unit.TEXT, "Its name"),
    Column("holder_function_name", "Holder Function Name", Unit.TEXT, "Where it let go"),
    Column("holder_location", "Holder Location", Unit.TEXT, "The file and line of that"),
    Column("stack", "Stack", Unit.TEXT, "Function names, outermost first"),
    Column("holder_stack", "Holder Stack", Unit.TEXT, "The same for the holder"),
)

_VIEWS = (
    ViewDeclaration(
        "resources",
        "cutaway.methods.contention.views:resources",
        "A row for each lock",
        identity=RowIdentity(
            ("resource_name", "resource_kind", "resource_location"),
            key=("resource_name", "resource_kind"),
        ),
    ),
    ViewDeclaration(
        "holders",
        "cutaway.methods.contention.views:holders",
        "Who made others wait, and where",
        refuses=("top_threads",),
    ),
    ViewDeclaration(
        "waits",
        "cutaway.methods.contention.views:waits",
        "Single waits, in time order",
        cuts_rows=True,
    ),
)

CONTENTION = Method(
    name="contention",
    title="Contention",
    table="waits",
    measures=(BLOCKED_TIME, CONTENTIONS),
    count=CONTENTIONS,
    ingest="cutaway.methods.contention.ingest:Ingest",
    analysis="cutaway.methods.contention.analysis:ContentionAnalysis",
    sections=("lines", "functions"),
    agent_flag=2,
    hooks="locks",
    combines=True,
    samples_waits=True,
    columns=_COLUMNS,
    screen_columns=("inclusive_contentions",),
    share_of_life="blocked_life_pct",
    views=_VIEWS,
    own_filters=("resource",),
    takes_all_waits=True,
)
