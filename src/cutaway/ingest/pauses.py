"""Takes out of a profile what happened while it was paused."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.ingest.clocks import spans_between
from cutaway.ingest.handover import events_of, with_events
from cutaway.ingest.spool_file import Record, Spool
from cutaway.ingest.tasks import Tasks
from cutaway.model.columnar import Array, Table
from cutaway.model.profile import Profile
from cutaway.model.spool import Session

_RECORDING, _PROCESS, _THREAD = range(3)
_FOREVER = 2**53
_AMOUNTS = {
    "samples": (),
    "states": ("time", "samples"),
    "waits": ("blocked_time",),
    "holds": ("blocked_time",),
    "stalls": (),
}


def _pauses(spool: Spool, session: Session, tasks: Tasks) -> Iterator[tuple[Array, Array, int]]:
    """For each scope: which threads it covers, and the times at which it goes off and on."""
    edges: dict[tuple[int, int], list[int]] = {(_RECORDING, 0): [-1]} if session.is_paused else {}
    for fact in spool.facts[Record.PAUSE]:
        edges.setdefault((fact.flags, fact.id * (fact.flags != _RECORDING)), []).append(
            fact.timestamp - session.monotonic_start
        )
    owners = {
        _RECORDING: tasks.thread_ids * 0,
        _PROCESS: tasks.process_ids[tasks.threads.process],
        _THREAD: tasks.thread_ids,
    }
    for (scope, owner), times in edges.items():
        yield owners[scope] == owner, np.array(times + [_FOREVER] * (len(times) % 2)), scope


def _paused_before(edges: Array, times: Array) -> Array:
    lengths = np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2)
    return np.interp(times, edges, np.cumsum(lengths))


def _without(table: Table, amounts: tuple[str, ...], is_covered: Array, edges: Array) -> Table:
    columns: dict[str, Any] = table.columns()
    begin, is_covered = columns["timestamp"], is_covered[columns["thread"]]
    end = np.maximum(columns.get("end_time", begin), begin + 1)
    kept = 1 - is_covered * (_paused_before(edges, end) - _paused_before(edges, begin)) / (
        end - begin
    )
    columns |= {name: np.rint(columns[name] * kept) for name in amounts}
    return table.of(**columns).take(kept > (1e-6 if amounts else 0.5))


def without_pauses(profile: Profile, spool: Spool, session: Session, tasks: Tasks) -> Profile:
    pauses = list(_pauses(spool, session, tasks))
    if not pauses:
        return profile
    run, sampled = replace(profile.run), profile.sampled_cpu_time
    spans: Any = spans_between(tasks.readings)[0]
    clocked = int(spans.time.sum())
    for is_covered, edges, scope in pauses:
        tables: dict[str, Any] = {
            name: _without(
                profile.stalls if name == "stalls" else events_of(profile, name),
                amounts,
                is_covered,
                edges,
            )
            for name, amounts in _AMOUNTS.items()
        }
        stalls = tables.pop("stalls")
        profile = replace(with_events(profile, **tables), stalls=stalls)
        spans = _without(spans, ("time",), is_covered, edges)
        if scope != _THREAD and is_covered[:1].any():
            run.paused_time += int(_paused_before(edges, np.array([run.wall_time]))[0])
    # Where there are no samples, the agent reads the clocks as each pause begins and ends.
    paused = sampled - profile.sampled_cpu_time if sampled else clocked - int(spans.time.sum())
    if run.kernel_cpu_time is not None:
        run.kernel_cpu_time = max(run.kernel_cpu_time - paused, 0)
    if sampled:
        run.estimated_cpu_time -= round(run.estimated_cpu_time * paused / sampled)
    return replace(profile, run=run)
