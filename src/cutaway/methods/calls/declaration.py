"""What the calls method records and shows."""

from cutaway.model.methods import LONGEST_LATENCY, Column, Measure, Method
from cutaway.model.units import Unit

CALL_COUNT = Measure("calls", "Number of Calls", Unit.COUNT, "Invocations", "own")
ENDED_CALLS = Measure(
    "ended_calls", "Ended Calls", Unit.COUNT, "Calls that were seen to end", "own"
)
LATENCY_SUM = Measure(
    "latency_sum",
    "Latency Sum",
    Unit.NANOSECONDS,
    "Of those, each from its start to its end",
    "own",
)
_COLUMNS = (
    Column(
        "min_latency", "Min Latency", Unit.NANOSECONDS, "The shortest call, suspensions included"
    ),
    Column("avg_latency", "Avg Latency", Unit.NANOSECONDS, "The average, from start to end"),
    LONGEST_LATENCY,
)
_MEASURES = (
    Measure("elapsed_time", "Elapsed Time", Unit.NANOSECONDS, "All intervals between probes"),
    Measure(
        "application_time", "Application Time", Unit.NANOSECONDS, "Intervals without a transition"
    ),
    Measure(
        "cpu_time", "CPU Time", Unit.NANOSECONDS, "Elapsed time less the time off the processor"
    ),
    Measure(
        "probe_overhead",
        "Probe Overhead",
        Unit.NANOSECONDS,
        "What the probes took, which no other time includes",
    ),
    Measure("transitions", "Transitions", Unit.COUNT, "Context switches"),
    CALL_COUNT,
    Measure("resumes", "Resumes", Unit.COUNT, "Later entries of generators and coroutines", "own"),
    Measure(
        "suspended_time",
        "Suspended Time",
        Unit.NANOSECONDS,
        "While its task waited, which no other time includes",
        brings=("avg_latency",),
    ),
    ENDED_CALLS,
    LATENCY_SUM,
)
_EXTREMES = tuple(
    f"{scope}_{kind}_time"
    for kind in ("elapsed", "application")
    for scope in ("inclusive", "exclusive")
)


CALLS = Method(
    name="calls",
    title="Calls",
    table="calls",
    measures=_MEASURES,
    count=CALL_COUNT,
    ingest="cutaway.methods.calls.ingest:Ingest",
    analysis="cutaway.methods.calls.analysis:CallsAnalysis",
    sections=("functions", "hot-path", "lines"),
    agent_flag=4,
    hooks="calls",
    options=("include", "exclude", "max-paths"),
    perf_events="counted",
    extremes=(*_EXTREMES, "latency"),
    columns=_COLUMNS,
    screen_columns=("calls", "avg_inclusive_elapsed_time"),
    brief_measures=("elapsed_time", "calls"),
)
