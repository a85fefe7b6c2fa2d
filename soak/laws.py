"""The laws that every recording obeys. The tests and the soak check them on all that they record.

They are written in terms of the documented tables and of views as `report --format json` gives
them, so that they hold whatever ingest and the store become. Only `_report` and `_query` know how
to get those. docs/architecture.md lists the laws.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cutaway.model.profile import ProfileData
from cutaway.query.query import Query
from cutaway.store.database import small_database
from cutaway.store.tables import expose
from cutaway.views.engine import Views

Row = dict[str, Any]
Report = dict[str, Any]

# Two clocks are never read at the same moment, and samples come in whole periods.
SLACK_SHARE, SLACK_TIME = 0.02, 20_000_000
STATES = ("running", "runnable", "gil", "lock", "io", "sleep", "await")

_VIEWS = {"memory": ("lifetime", "types"), "contention": ("resources",)}
_CPU_MEASURES = {
    "cpu": ("time",),
    "wall": ("running_time",),
    "calls": ("cpu_time", "probe_overhead"),
}
_ROWS = 200
_TRIM_PERCENT = 1


def _ordered(report: Report, *pairs: tuple[str, str]) -> Iterator[str]:
    """In each pair of columns, the first is at most the second."""
    for row in report["rows"]:
        for small, large in pairs:
            if None not in (row.get(small), row.get(large)) and row[small] > row[large]:
                yield f"{_name(row)} has {small} {row[small]:,} and {large} {row[large]:,}"


def _name(row: Row) -> str:
    names = ("name", "function_name", "type_name", "resource_name", "thread_name")
    return next((str(row[name]) for name in names if row.get(name)), "the whole")


def _columns(report: Report, prefix: str) -> list[str]:
    """What follows the prefix, in the columns that have it."""
    first = report["rows"][0] if report["rows"] else {}
    return [name.removeprefix(prefix) for name in first if name.startswith(prefix)]


def _nothing_negative(report: Report) -> Iterator[str]:
    for row in (*report["rows"], report["totals"], report.get("self_check", {})):
        for column, value in row.items():
            if isinstance(value, int | float) and not value >= 0:
                yield f"{_name(row)} has {column} {value:,}"


def _shares_within_whole(report: Report) -> Iterator[str]:
    shares = [name for name in _columns(report, "") if name.endswith("_pct")]
    for row in report["rows"]:
        for share in shares:
            if round(row[share] or 0, 6) > 100:
                yield f"{_name(row)} has {share} {row[share]}"


def _exclusive_within_inclusive(report: Report) -> Iterator[str]:
    measures = _columns(report, "exclusive_")
    return _ordered(report, *((f"exclusive_{name}", f"inclusive_{name}") for name in measures))


def _children_within_parent(report: Report) -> Iterator[str]:
    if report["view"] != "call-tree":
        return
    for measure, total in report["totals"].items():
        column = f"inclusive_{measure}" if measure in _columns(report, "inclusive_") else measure
        if column == measure and not measure.startswith(("live_bytes", "resident_growth")):
            continue
        # What the whole, and each row on the path to this one, has left for further children.
        left = [total]
        for row in report["rows"]:
            del left[row["level"] + 1 :]
            left[-1] -= row[column]
            if left[-1] < 0:
                yield f"{_name(row)} and its siblings exceed their parent's {column}"
            left.append(row[column] - row.get(f"exclusive_{measure}", 0))


def _rows_add_up(report: Report) -> Iterator[str]:
    if report["view"] != "threads" or len(report["rows"]) == _ROWS:
        return
    for measure in report["totals"].keys() & _columns(report, "inclusive_"):
        total = sum(row[f"inclusive_{measure}"] for row in report["rows"])
        if total != report["totals"][measure]:
            yield f"the threads have {measure} {total:,} of {report['totals'][measure]:,}"


def _states_add_up(report: Report) -> Iterator[str]:
    for row in (*report["rows"], report["totals"]):
        if row.get("running_time") is not None:
            states = sum(row[f"{state}_time"] for state in STATES)
            time = row.get("inclusive_time", row.get("time"))
            if states != time:
                yield f"{_name(row)} has {states:,} in states, and the time {time:,}"


def _kinds_of_time_nest(report: Report) -> Iterator[str]:
    for scope in ("inclusive", "exclusive"):
        application, cpu, elapsed = (f"{scope}_{k}_time" for k in ("application", "cpu", "elapsed"))
        yield from _ordered(report, (application, cpu), (cpu, elapsed))


def _extremes_in_order(report: Report) -> Iterator[str]:
    measures = _columns(report, "min_")
    yield from _ordered(report, *((f"min_{name}", f"max_{name}") for name in measures))
    yield from _ordered(report, ("longest_wait", "blocked_time"))


def _live_within_allocated(report: Report) -> Iterator[str]:
    return _ordered(
        report,
        *(
            (f"live_bytes_at_{moment}", allocated)
            for moment in ("peak", "end")
            for allocated in ("bytes", "inclusive_bytes")
        ),
        ("live_allocations_at_end", "allocations"),
    )


def _untouched_within_live(report: Report) -> Iterator[str]:
    moments = ("peak", "end")
    return _ordered(report, *((f"untouched_bytes_at_{m}", f"live_bytes_at_{m}") for m in moments))


def _observed_within_kernel(report: Report) -> Iterator[str]:
    check = report.get("self_check", {})
    if (kernel := check.get("kernel_cpu_time")) and (check["recorded_cpu_time"] or 0) > kernel:
        yield f"{check['recorded_cpu_time']:,} was recorded of the kernel's {kernel:,}"


def _shown_within_kernel(report: Report) -> Iterator[str]:
    kernel = report.get("self_check", {}).get("kernel_cpu_time")
    measures = _CPU_MEASURES.get(report["method"], ())
    shown = sum(report["totals"].get(measure, 0) for measure in measures)
    if kernel and shown > kernel * (1 + SLACK_SHARE) + SLACK_TIME:
        yield f"{' + '.join(measures)} is {shown:,} of the kernel's {kernel:,}"


def _overhead_within_cpu_time(report: Report) -> Iterator[str]:
    kernel = report.get("self_check", {}).get("kernel_cpu_time")
    overhead = report["totals"].get("probe_overhead", 0)
    if kernel and overhead > kernel:
        yield f"the probes took {overhead:,} of the kernel's {kernel:,}"


VIEW_LAWS: dict[str, Callable[[Report], Iterator[str]]] = {
    "nothing is negative": _nothing_negative,
    "a share is at most 100%": _shares_within_whole,
    "exclusive <= inclusive": _exclusive_within_inclusive,
    "children <= parent": _children_within_parent,
    "threads add up to the total": _rows_add_up,
    "states add up to the time": _states_add_up,
    "application <= CPU <= elapsed time": _kinds_of_time_nest,
    "shortest <= longest": _extremes_in_order,
    "live <= allocated": _live_within_allocated,
    "untouched <= live": _untouched_within_live,
    "the observed share is at most 100%": _observed_within_kernel,
    "CPU time <= the kernel's": _shown_within_kernel,
    "overhead <= CPU time": _overhead_within_cpu_time,
}


@dataclass(frozen=True)
class TableLaw:
    method: str | None
    """It applies to recordings of this method, or to all."""
    breaches: str
    """SQL for the rows that break it. {slack} stands for a time that clocks may differ by."""


def _beyond_life(table: str, time: str, of_threads: str = "true") -> str:
    """Tasks wait beside their thread, so `of_threads` leaves their rows out."""
    return f"""
        SELECT tid, total, end_time - begin_time AS life
        FROM (SELECT thread, sum({time}) AS total FROM {table} WHERE {of_threads} GROUP BY thread)
        JOIN threads ON thread = threads.id WHERE total > life * {1 + SLACK_SHARE} + {{slack}}"""


TABLE_LAWS = {
    "nothing ends before it begins": TableLaw(
        None,
        """SELECT 'thread' AS kind, tid AS id FROM threads WHERE end_time < begin_time
        UNION ALL SELECT 'process', pid FROM processes WHERE end_time < begin_time""",
    ),
    "a thread lives within its process": TableLaw(
        None,
        """SELECT tid, t.begin_time - p.begin_time AS after_begin, p.end_time - t.end_time AS to_end
        FROM threads t JOIN processes p ON process = p.id
        WHERE least(after_begin, to_end) < -{slack}""",
    ),
    "CPU time <= the thread's life": TableLaw("cpu", _beyond_life("samples", "time")),
    "wall time <= the thread's life": TableLaw(
        "wall", _beyond_life("states", "time", "state != 6")
    ),
    "time in calls <= the thread's life": TableLaw(
        "calls", _beyond_life("calls", "elapsed_time + probe_overhead")
    ),
    "blocked time <= the thread's life": TableLaw(
        "contention", _beyond_life("waits", "blocked_time", "NOT is_of_task")
    ),
    "blocked time <= the wait's length": TableLaw(
        "contention",
        """SELECT thread, blocked_time, end_time - timestamp AS length FROM waits
        WHERE blocked_time > length""",
    ),
    "blame <= waiting": TableLaw(
        "contention",
        f"""SELECT resource, caused, waited
        FROM (SELECT resource, sum(blocked_time) AS caused FROM holds GROUP BY resource)
        LEFT JOIN (SELECT resource, sum(blocked_time) AS waited FROM waits GROUP BY resource)
        USING (resource) WHERE caused > coalesce(waited, 0) * {1 + SLACK_SHARE}""",
    ),
    "a stack's balances are possible": TableLaw(
        "memory",
        """SELECT process, stack, sum(bytes) AS allocated,
            sum(live_bytes_at_peak) AS at_peak, sum(untouched_bytes_at_peak) AS untouched_at_peak,
            sum(live_bytes_at_end) AS at_end, sum(untouched_bytes_at_end) AS untouched_at_end
        FROM allocations JOIN threads ON thread = threads.id GROUP BY process, stack
        HAVING NOT (untouched_at_peak BETWEEN 0 AND at_peak AND at_peak <= allocated
            AND untouched_at_end BETWEEN 0 AND at_end AND at_end <= allocated)""",
    ),
    "peak >= end": TableLaw(
        "memory",
        """SELECT process, sum(live_bytes_at_peak) AS at_peak, sum(live_bytes_at_end) AS at_end
        FROM allocations JOIN threads ON thread = threads.id GROUP BY process
        HAVING at_peak < at_end""",
    ),
    "peak >= every footprint": TableLaw(
        "memory",
        """SELECT process, live_bytes, at_peak FROM footprints JOIN (
            SELECT process, sum(live_bytes_at_peak) AS at_peak
            FROM allocations JOIN threads ON thread = threads.id GROUP BY process
        ) USING (process) WHERE live_bytes > at_peak""",
    ),
}


def _report(views: Views, view: str, method: str, **options: Any) -> Report:
    table = views.table(Query(view, method, **options))
    head = {"view": view, "method": method, "totals": table.totals}
    return head | table.facts | {"rows": table.rows}


def _query(profile: ProfileData, sql: str) -> list[tuple[Any, ...]]:
    """On the tables of `cutaway sql`. Setting them all up would take longer than the query."""
    with small_database() as database:
        expose(database, profile, set(re.findall(r"\w+", sql)))
        return database.execute(sql).fetchall()


def reports(profile: ProfileData) -> Iterator[Report]:
    """The views that the laws are checked on: their heaviest rows, which keeps it cheap."""
    views = Views(profile)
    for method in profile.run.methods:
        yield _report(views, "summary", method) | {"rows": []}
        yield _report(views, "call-tree", method, trim=_TRIM_PERCENT)
        for view in ("functions", "threads", *_VIEWS.get(method, ())):
            yield _report(views, view, method, limit=_ROWS)


def broken_in_view(report: Report) -> dict[str, str]:
    """For each law that is broken, a first example."""
    examples = {law: next(breaches(report), None) for law, breaches in VIEW_LAWS.items()}
    place = f"{report['method']} {report['view']}"
    return {law: f"{place}: {example}" for law, example in examples.items() if example}


def broken_in_tables(profile: ProfileData) -> dict[str, str]:
    slack = SLACK_TIME + 2 * profile.run.resolution
    laws = [name for name, law in TABLE_LAWS.items() if law.method in (None, *profile.run.methods)]
    firsts = (
        f"(SELECT breach::VARCHAR FROM ({TABLE_LAWS[name].breaches}) breach LIMIT 1)"
        for name in laws
    )
    (examples,) = _query(profile, f"SELECT {', '.join(firsts)}".format(slack=slack))
    return {law: example for law, example in zip(laws, examples, strict=True) if example}


def broken_laws(profile: ProfileData) -> list[str]:
    """A line for each law that one of Cutaway's own recordings breaks."""
    broken = broken_in_tables(profile)
    for report in reports(profile):
        broken = broken_in_view(report) | broken
    return [f'breaks the law "{law}": {example}' for law, example in broken.items()]
