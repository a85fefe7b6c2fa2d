"""Takes out of each slice what happened while the recording was paused."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.model.columnar import Array, Table
from cutaway.model.methods import State
from cutaway.model.profile import Holds, Samples, States
from cutaway.model.run import Run
from cutaway.spool.facts import Pause, PauseScope
from cutaway.store.blame import Blocking, kept_shares

_FOREVER = 2**53
# Rows with amounts shrink by their paused share. Others go or stay whole.
_AMOUNTS = {
    "samples": (),
    "states": ("time", "samples"),
    "waits": ("blocked_time",),
    "holds": ("blocked_time",),
    "stalls": (),
}


class _Pauses(NamedTuple):
    """Those of one thread, one process or the whole recording."""

    scope: int
    is_covered: Array
    """For each thread."""
    edges: Array
    """The times at which recording goes off and on, in turn."""

    def paused_before(self, times: Array) -> Array:
        lengths = np.diff(self.edges, prepend=self.edges[0]) * (np.arange(len(self.edges)) % 2)
        return np.interp(times, self.edges, np.cumsum(lengths))

    def left_of(self, table: Table, amounts: tuple[str, ...]) -> Table:
        columns: dict[str, Any] = table.columns()
        begin = columns["timestamp"]
        end = np.maximum(columns.get("end_time", begin), begin + 1)
        paused = (self.paused_before(end) - self.paused_before(begin)) / (end - begin)
        kept = 1 - self.is_covered[columns["thread"]] * paused
        columns |= {name: np.rint(columns[name] * kept) for name in amounts}
        return table.of(**columns).take(kept > (1e-6 if amounts else 0.5))


def _pauses(intake: Intake) -> Iterator[_Pauses]:
    whole = (PauseScope.RECORDING, 0)
    edges: dict[tuple[int, int], list[int]] = {whole: [-1]} if intake.session.is_paused else {}
    for fact in intake.facts.in_time_order(Pause):
        key = whole if fact.scope == PauseScope.RECORDING else (fact.scope, fact.owner)
        edges.setdefault(key, []).append(fact.timestamp - intake.origin)
    if not edges:
        return
    births = intake.identities.births
    process_ids = np.array([fact.id for fact in intake.identities.processes], np.int64)
    owners: dict[int, Array] = {
        PauseScope.RECORDING: np.zeros(len(births)),
        PauseScope.PROCESS: process_ids[births.process],
        PauseScope.THREAD: births.id,
    }
    for (scope, owner), times in edges.items():
        yield _Pauses(
            scope, owners[scope] == owner, np.array(times + [_FOREVER] * (len(times) % 2))
        )


def without_pauses(intake: Intake, tables: dict[str, Table]) -> dict[str, Table]:
    if not (pauses := list(_pauses(intake))):
        return tables
    sampled, spans = _sampled_time(tables), intake.clocks.spans()[0]
    unpaused: Any = spans
    whole = tables
    for each in pauses:
        tables = {
            name: each.left_of(table, _AMOUNTS[name]) if name in _AMOUNTS else table
            for name, table in tables.items()
        }
        unpaused = each.left_of(unpaused, ("time",))
    intake.journal.add("paused.sampled", sampled - _sampled_time(tables))
    intake.journal.add("paused.clocked", spans.time.sum() - unpaused.time.sum())
    if "holds" in tables:
        tables["holds"] = _holds_for_waits(tables, whole)
    return tables


def _holds_for_waits(rest: dict[str, Table], whole: dict[str, Table]) -> Table:
    """A thread that was not paused may have held up one that was."""
    before, after = (
        Blocking(waits=each["waits"].columns(), holds=each["holds"].columns())
        for each in (whole, rest)
    )
    shares, holds = kept_shares(before, after), after.holds
    less: dict[str, Any] = {
        "blocked_time": np.floor(holds["blocked_time"] * shares),
        "contentions": np.rint(holds["contentions"] * shares),
    }
    return Holds.of(**{**holds, **less}).take(shares > 0)


def _sampled_time(tables: dict[str, Table]) -> int:
    total = 0
    for table in tables.values():
        if isinstance(table, Samples):
            total += np.maximum(table.time, 0).sum()
        elif isinstance(table, States):
            total += table.time[table.state == State.RUNNING].sum()
    return int(total)


def with_paused_time(intake: Intake, run: Run, begin: int = 0) -> Run:
    run, count = replace(run), intake.journal.count
    for each in _pauses(intake):
        if each.scope != PauseScope.THREAD and each.is_covered[:1].any():
            paused = each.paused_before(np.array([begin, begin + (run.wall_time or 0)]))
            run.paused_time += int(paused[1] - paused[0])
    # Where there are no samples, the agent reads the clocks as each pause begins and ends.
    sampled = count("sampled_time")
    left_out = count("paused.sampled" if sampled else "paused.clocked")
    return run.without_cpu_time(left_out, sampled)
