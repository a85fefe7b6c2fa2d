"""What the summary says of contention: deadlocks, the locks that cost most, and what it missed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cutaway.methods.contention.deadlocks import Deadlock, find_deadlocks
from cutaway.methods.contention.views import resource_cells, wait_cells
from cutaway.methods.waiting_findings import unseen_waiting
from cutaway.model.columnar import Array, distinct, rows_by, sum_by
from cutaway.model.profile import CONTENDED_KINDS, Outcome, Profile, ResourceKind
from cutaway.model.sites import site_frames
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.query import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, take
from cutaway.tables.event_cells import thread_cells
from cutaway.tables.finding import Finding, Severity

_MOST_LOCKS, _MOST_DEADLOCKS = 4, 3
_NEARLY_ALL = 0.9
_FAINTEST_LOCK, _SLIGHT_SHARE = 1 / 200, 0.01
_SLOW_WAKING, _NOTICEABLE_WAKING = 1_000_000, 0.05


def findings(selection: Selection) -> list[Finding]:
    filters = selection.query.filters
    with_work = replace(selection.query, filters=replace(filters, waits="all"))
    every_wait, waits = replace(selection, query=with_work).events(), selection.events()
    deadlocks = [
        each
        for each in selection.recorded.remembered(find_deadlocks)
        if _is_kept(selection, each, every_wait)
    ]
    is_stuck = _are_among(waits, selection.recorded, [each.waits for each in deadlocks])
    is_own = (waits["holder"] == waits["thread"]) & (waits["outcome"] != Outcome.ACQUIRED)
    found = [_describe_deadlock(selection, each) for each in deadlocks[:_MOST_DEADLOCKS]]
    if more := len(deadlocks[_MOST_DEADLOCKS:]):
        text = f"{counted(more, 'more deadlock')}."
        found.append(Finding("more_deadlocks", Severity.FAILURE, text, {"count": more}, "waits"))
    found += _costliest(selection, take(waits, ~is_stuck & ~is_own))
    found += _own_locks(selection, take(waits, ~is_stuck & is_own))
    if unseen := unseen_waiting(selection, is_all=not found):
        found.append(unseen)
    found += _slow_waking(selection, every_wait)
    found = found or [_nothing_found(selection)]
    if filters.waits != "all" and not filters.resource:
        found += _waits_for_work(selection, every_wait)
    return found


def _nothing_found(selection: Selection) -> Finding:
    run = selection.recorded.run
    if selection.query.filters != Filters(waits=selection.query.filters.waits):
        return Finding("no_match", Severity.NOTE, "No recorded wait matches these filters.")
    if run.is_imported or run.lost_records or run.unfollowed_processes:
        text = "No wait for a lock is in what was recorded, which may not be the whole run."
        return Finding("no_match", Severity.NOTE, text)
    text = (
        "No thread waited for the GIL, or for a lock of Python's or of the C library's. "
        "This method does not see spin locks, or those of Rust, Go and OpenMP."
    )
    return Finding("no_lock_waits", Severity.NOTE, text)


def _label(row: dict[str, Any]) -> str:
    if row["resource_kind"] == ResourceKind.GIL:
        return "the GIL"
    place = row["resource_location"]
    return f"`{row['resource_name']}`" + (f" ({place})" if place else "")


def _place(row: dict[str, Any]) -> str:
    """A location without a line is only a binary's name."""
    return f"at {row['location']}" if row["line_number"] > 0 else f"in {row['function_name']}"


def _row(cells: Cells, index: int = 0) -> dict[str, Any]:
    return {name: values[index] for name, values in cells.items()}


def _costliest(selection: Selection, waits: Cells) -> Iterator[Finding]:
    """Locks that one line makes, such as one for each instance, count together."""
    profile, table = selection.profile, selection.profile.resources
    names = np.unique(table.name, return_inverse=True)[1]
    first, family = distinct(names, table.source, table.line)
    blocked = sum_by(family[waits["resource"]], waits["blocked_time"], len(first))
    for each in np.argsort(-blocked)[:_MOST_LOCKS]:
        if blocked[each] <= blocked.max() * _FAINTEST_LOCK:
            return
        own = take(waits, family[waits["resource"]] == each)
        label = _label(_row(resource_cells(profile, first[[each]])))
        if (count := len(np.unique(own["resource"]))) > 1:
            label += f", {count:,} of them"
        figures = {
            "blocked_time": blocked[each],
            "contentions": own["contentions"].sum(),
            "thread_count": len(np.unique(own["thread"])),
        }
        waiter, time = _heaviest_site(selection, own)
        share = time / blocked[each]
        text = (
            f"{label[0].upper()}{label[1:]}: {counted(figures['thread_count'], 'thread')} waited "
            f"{format_time(blocked[each])}"
            # A wait is counted where it began, which may be before the stretch that is shown.
            + (f" in {counted(figures['contentions'], 'wait')}" if figures["contentions"] else "")
            + (" " if share > _NEARLY_ALL else f", {share:.0%} of it ")
            + _place(waiter)
            + _about_holder(selection, own, table.kind[first[each]] in CONTENDED_KINDS)
        )
        is_slight = blocked[each] < (profile.run.wall_time or 0) * _SLIGHT_SHARE
        severity = Severity.NOTE if is_slight else Severity.COST
        yield Finding("lock", severity, f"{text}.", figures, "holders")


def _about_holder(selection: Selection, waits: Cells, is_held: bool) -> str:
    holds = _holds_behind(selection, waits)
    if not holds["blocked_time"].any():
        return ""
    holder, time = _heaviest_site(selection, holds)
    share = time / waits["blocked_time"].sum()
    name = holder["thread_name"]
    who = f"`{name}`" if name else counted(holder["thread_count"], "thread")
    text = f"; {who} {'held it' if is_held else 'ended the wait'}"
    if share <= _NEARLY_ALL:
        text += f" for {share:.0%} of that"
    if holder["location"] and holder["line_number"] <= 0:
        text += f", {_place(holder)}"
    elif holder["location"]:
        name = holder["function_name"].removeprefix(f"{holder['module_name']}.")
        text += f", in {name}{'' if name.endswith((')', '>')) else '()'} at {holder['location']}"
    return text


def _holds_behind(selection: Selection, waits: Cells) -> Cells:
    """The holds of these waits' locks, each with the part of these waits that it caused."""
    profile = selection.recorded
    holds: Cells = (
        profile.whole("holds")
        .take(np.isin(profile.whole("holds").resource, waits["resource"]))
        .columns()
    )
    every = profile.whole("waits").blocked_time[
        np.isin(profile.whole("waits").resource, waits["resource"])
    ]
    if waits["blocked_time"].sum() == every.sum():
        return holds
    caused, of_lock = np.zeros(len(holds["thread"]), np.int64), rows_by(waits["resource"])
    for resource, rows in rows_by(holds["resource"]).items():
        begin, end = (
            np.clip(waits[edge][of_lock[resource]], *selection.query.filters.window)
            for edge in ("timestamp", "end_time")
        )
        caused[rows] = _waited_until(begin, end, holds["end_time"][rows])
        caused[rows] -= _waited_until(begin, end, holds["timestamp"][rows])
    return holds | {"blocked_time": caused}


def _waited_until(begin: Array, end: Array, moments: Array) -> Array:
    """For each moment, the time that all the waits together had lasted by then."""

    def elapsed_since(edges: Array) -> Array:
        edges = np.sort(edges)
        passed = np.searchsorted(edges, moments)
        result: Array = passed * moments - np.append(0, np.cumsum(edges))[passed]
        return result

    result: Array = elapsed_since(begin) - elapsed_since(end)
    return result


def _heaviest_site(selection: Selection, events: Cells) -> tuple[dict[str, Any], int]:
    profile = selection.profile
    frame = selection.recorded.remembered(site_frames)[events["stack"]]
    weight = events["blocked_time"]
    first, row = distinct(profile.frames.function[frame], profile.frames.line[frame])
    sums = sum_by(row, weight, len(first))
    chosen = (row == sums.argmax()) & (weight > 0)
    cells = thread_cells(profile, row[chosen] * 0, events["thread"][chosen], weight[chosen], 1)
    cells |= line_cells(profile, frame[first[[sums.argmax()]]])
    return _row(cells), int(sums.max())


def _own_locks(selection: Selection, waits: Cells) -> Iterator[Finding]:
    """Waits for a lock that the waiter had taken itself, and that are not proved a deadlock."""
    if not waits["blocked_time"].any():
        return
    longest = waits["blocked_time"].argmax()
    row = _row(wait_cells(selection, take(waits, np.array([longest]))))
    text = (
        f"`{row['thread_name']}` waited {format_time(row['duration'])} {_place(row)} for "
        f"{_label(row)}, which it had taken itself. "
    )
    if waits["outcome"][longest] == Outcome.TIMED_OUT:
        text += "The wait timed out."
    else:
        text += "Idle threads park in this way; nothing here shows that it was stuck."
    yield Finding("own_lock", Severity.NOTE, text, {"blocked_time": row["duration"]}, "waits")


def _waits_for_work(selection: Selection, waits: Cells) -> Iterator[Finding]:
    profile, options = selection.recorded, {"waits": "all"}
    kind = profile.resources.kind
    is_work = ~np.isin(kind, CONTENDED_KINDS)[waits["resource"]]
    time = waits["blocked_time"][is_work].sum()
    if time <= (profile.run.wall_time or 0) * _SLIGHT_SHARE:
        return
    text = f"Threads waited {format_time(time)} for work (events, queues, joins): --waits all."
    yield Finding("idle", Severity.NOTE, text, {"blocked_time": time}, "resources", options)


def _slow_waking(selection: Selection, waits: Cells) -> Iterator[Finding]:
    profile, options = selection.recorded, {"waits": "all"}
    is_woken = (profile.resources.kind == ResourceKind.CONDITION)[waits["resource"]]
    is_woken &= waits["outcome"] == Outcome.ACQUIRED
    waking = _time_after_signal(profile, take(waits, is_woken), selection.query.filters.window)
    time = waking[waking > _SLOW_WAKING].sum()
    if time > max((profile.run.wall_time or 0) * _NOTICEABLE_WAKING, 20 * _SLOW_WAKING):
        text = (
            f"After a condition was signalled, its waiters took {format_time(time)} more to get "
            "their mutex back, or a processor. That counts as the condition's: --waits all."
        )
        yield Finding("slow_waking", Severity.NOTE, text, {"blocked_time": time}, "waits", options)


def _time_after_signal(profile: Profile, waits: Cells, window: tuple[int, int]) -> Array:
    """The C library takes a condition's mutex back where no hook sees it."""
    after, signals_of = (
        np.zeros(len(waits["thread"]), np.int64),
        rows_by(profile.whole("holds").resource),
    )
    for resource, rows in rows_by(waits["resource"]).items():
        if resource in signals_of:
            times, end = (
                np.sort(profile.whole("holds").end_time[signals_of[resource]]),
                waits["end_time"][rows],
            )
            signal = np.append(-1, times)[np.searchsorted(times, end, "right")]
            length = np.clip(end, *window) - np.clip(signal, *window)
            after[rows] = np.where(signal >= waits["timestamp"][rows], length, 0)
    return after


def _are_among(waits: Cells, profile: Profile, cycles: list[Array]) -> Array:
    """Which of some listed waits are rows of these cycles."""
    is_among = np.zeros(len(waits["thread"]), bool)
    if cycles:
        rows = np.concatenate(cycles)
        known = set(
            zip(
                profile.whole("waits").thread[rows],
                profile.whole("waits").timestamp[rows],
                strict=True,
            )
        )
        for at in np.flatnonzero(
            np.isin(waits["timestamp"], profile.whole("waits").timestamp[rows])
        ):
            is_among[at] = (waits["thread"][at], waits["timestamp"][at]) in known
    return is_among


def _is_kept(selection: Selection, deadlock: Deadlock, waits: Cells) -> bool:
    start, end = selection.query.filters.window
    is_in_window = deadlock.begin_time < end and deadlock.end_time > start
    return is_in_window and bool(_are_among(waits, selection.recorded, [deadlock.waits]).any())


def _describe_deadlock(selection: Selection, deadlock: Deadlock) -> Finding:
    cells = wait_cells(selection, selection.recorded.whole("waits").take(deadlock.waits).columns())
    steps = []
    for row in (_row(cells, index) for index in range(len(deadlock.waits))):
        step = f"`{row['thread_name']}` (thread {row['thread_id']}) waits {_place(row)} for "
        holder = f"`{row['holder_thread_name']}`"
        if row["resource_kind"] == ResourceKind.JOIN:
            steps.append(f"{step}{holder} to end")
        elif len(deadlock.waits) == 1:
            steps.append(f"{step}{_label(row)}, which it holds itself")
        else:
            steps.append(f"{step}{_label(row)}, which {holder} holds")
    duration = deadlock.end_time - deadlock.begin_time
    return Finding(
        "deadlock",
        Severity.FAILURE,
        f"Deadlock for {format_time(duration)}: {'; '.join(steps)}.",
        {"begin_time": deadlock.begin_time, "duration": duration, "thread_count": len(steps)},
        "waits",
        {"waits": "all", "sort": "duration"},
    )
