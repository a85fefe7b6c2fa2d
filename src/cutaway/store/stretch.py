"""The part of a recording that belongs to one of several blocks that were recorded at once."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.methods import State
from cutaway.model.profile import EVENT_TABLES, MOMENT_COLUMNS, ProfileData, Threads
from cutaway.model.scan import Scan, total
from cutaway.model.store import Store
from cutaway.store.blame import without_blame_for_others
from cutaway.store.derived import DerivedStore, Member

_MILLION = 1_000_000
_SPREAD_AMOUNTS = {
    "states": ("samples", "time"),
    "waits": ("blocked_time",),
    "holds": ("blocked_time",),
}


def stretch_of(
    profile: ProfileData, start: int, end: int, without_tids: Collection[int]
) -> ProfileData:
    """Its times are from `start`."""
    is_kept = ~np.isin(profile.threads.tid, list(without_tids))

    def change(scan: Scan) -> Scan:
        scan = _inside(scan.keeping("thread", is_kept), start, end)
        names = MOMENT_COLUMNS & {column.name for column in EVENT_TABLES[scan.table].schema()}
        return scan.adding(
            **{name: f"greatest(least({name}, {end}) - {start}, 0)" for name in names}
        )

    spans, marks, stalls = profile.spans, profile.marks, profile.stalls
    has_span = is_kept[spans.thread] & (spans.begin_time >= start) & (spans.begin_time < end)
    new_span = np.append(np.where(has_span, np.cumsum(has_span) - 1, NONE), NONE)
    tables: dict[str, Any] = {
        "processes": profile.processes,
        "threads": profile.threads,
        "spans": replace(spans, parent=new_span[spans.parent].astype(np.int32)).take(has_span),
        "marks": marks.take(is_kept[marks.thread] & (marks.timestamp >= start)),
        "stalls": stalls.take(is_kept[stalls.thread] & (stalls.timestamp >= start)),
    }
    for name, table in tables.items():
        times = {key: each for key, each in table.columns().items() if key in MOMENT_COLUMNS}
        tables[name] = replace(
            table, **{key: each.clip(start, end) - start for key, each in times.items()}
        )
    # The clocks are of whole threads, and of the whole process.
    unknown = np.full(len(profile.threads), NONE)
    tables["threads"] = replace(
        tables["threads"], kernel_cpu_time=unknown, off_cpu_time=unknown, runnable_time=unknown
    )
    warning = "A block on another thread was recorded at the same time, so that thread is left out."
    run = replace(
        profile.run,
        wall_time=end - start,
        kernel_cpu_time=None,
        unfollowed_cpu_time=None,
        estimated_cpu_time=0,
        paused_time=min(profile.run.paused_time, end - start),
        warnings=[*profile.run.warnings, warning],
    )
    contexts = replace(profile.contexts, span=new_span[profile.contexts.span].astype(np.int32))
    store = without_blame_for_others(DerivedStore(Member(profile.store, change)), profile.store)
    return replace(
        profile,
        run=run,
        contexts=contexts,
        store=_within_lives(store, tables["threads"]),
        **tables,
    )


def _inside(scan: Scan, start: int, end: int) -> Scan:
    """A row that reaches over an edge keeps only its time on this side."""
    lasts = scan.table == "calls" or scan.table in _SPREAD_AMOUNTS
    scan = scan.where(f"{'end_time' if lasts else 'timestamp'} >= {start} AND timestamp < {end}")
    inside = f"(least(end_time, {end}) - greatest(timestamp, {start}))"
    if scan.table == "calls":
        # The counters of a path begin with the interval that was running at the start.
        before = f"greatest({start} - timestamp, 0)"
        rest = f"elapsed_time - if(elapsed_time + probe_overhead >= {before}, {before}, 0)"
        return scan.adding(elapsed_time=f"least(greatest({rest}, 0), {inside})").adding(
            **{name: f"least({name}, elapsed_time)" for name in ("cpu_time", "application_time")}
        )
    share = f"coalesce({inside} / nullif(end_time - timestamp, 0), 1)"
    amounts = _SPREAD_AMOUNTS.get(scan.table, ())
    return scan.adding(**{name: f"({name} * {share})::BIGINT" for name in amounts})


def _within_lives(store: Store, threads: Threads) -> Store:
    """Polls were stretched to make up for those that were missed, which may have been outside."""
    is_polled = f"state NOT IN ({State.RUNNING:d}, {State.AWAIT:d})"
    sums = store.group(
        Scan("states"),
        ["thread"],
        polled=total(f"if({is_polled}, time, 0)"),
        running=total(f"if(state = {State.RUNNING:d}, time, 0)"),
    )
    room = (threads.end_time - threads.begin_time)[sums["thread"]] - sums["running"]
    kept = np.full(len(threads), _MILLION, np.int32)
    kept[sums["thread"]] = (room / np.maximum(sums["polled"], 1)).clip(0, 1) * _MILLION

    def change(scan: Scan) -> Scan:
        if scan.table != "states":
            return scan
        share = f"if({is_polled}, kept / {_MILLION}, 1)"
        return scan.looking_up("thread", kept=kept).adding(
            **{name: f"({name} * {share})::BIGINT" for name in ("samples", "time")}
        )

    return DerivedStore(Member(store, change))
