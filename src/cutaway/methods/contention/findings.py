"""What the summary says of contention: deadlocks, the locks that cost most, and what it missed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cutaway.methods.contention.deadlocks import MOST_IN_A_STORE, Deadlock, find_deadlocks
from cutaway.methods.contention.overlaps import time_after_signal, time_caused
from cutaway.methods.contention.single_waits import (
    IS_FOR_OWN_LOCK,
    MAY_BE_OWN,
    rare_waits,
    single_waits,
)
from cutaway.methods.contention.unseen import unseen_waiting
from cutaway.methods.contention.views import blocked_in, resource_cells, wait_cells
from cutaway.methods.starvation import who
from cutaway.methods.whereabouts import where
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import CONTENDED_KINDS, Outcome, ProfileData, ResourceKind, Waits
from cutaway.model.scan import Scan, most, total
from cutaway.model.sites import machinery_of, site_frames, site_lines
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.grouping import sums_of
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
    every_wait = selection.events(waits="all")
    deadlocks = _kept_deadlocks(selection, every_wait)
    profile = selection.recorded
    waits, with_work = (
        _with_deadlocks(profile, each, deadlocks).where("NOT is_deadlocked")
        for each in (selection.scan, every_wait)
    )
    found = [_describe_deadlock(selection, each) for each in deadlocks[:_MOST_DEADLOCKS]]
    if more := len(deadlocks[_MOST_DEADLOCKS:]):
        text = f"{counted(more, 'more deadlock')}."
        text = f"At least {text}" if len(deadlocks) >= MOST_IN_A_STORE else text
        found.append(Finding("more_deadlocks", Severity.FAILURE, text, {"count": more}, "waits"))
    may_be_own: Scan | None
    if not profile.run.slice_time:
        may_be_own = waits
    elif profile.remembered(rare_waits)["own"]:
        is_lock = np.isin(profile.resources.kind, MAY_BE_OWN)
        may_be_own = single_waits(profile, with_work.keeping("resource", is_lock))
    else:
        may_be_own = None
    found += _costliest(selection, waits.where(f"NOT {IS_FOR_OWN_LOCK}") if may_be_own else waits)
    found += _of_unknown_use(selection, every_wait)
    found += _own_locks(selection, may_be_own.where(IS_FOR_OWN_LOCK)) if may_be_own else []
    if unseen := unseen_waiting(selection, is_all=not found):
        found.append(unseen)
    found += _slow_waking(selection, every_wait)
    found = found or [_nothing_found(selection)]
    if filters.waits != "all" and not filters.resource:
        found += _waits_for_work(selection, every_wait)
    return found


def _nothing_found(selection: Selection) -> Finding:
    run = selection.recorded.run
    if not selection.query.filters.go_only_by():
        return Finding("no_match", Severity.NOTE, "No recorded wait matches these filters.")
    if run.is_imported or run.lost_records or run.unfollowed_processes:
        text = "No wait for a lock is in what was recorded, which may not be the whole run."
        return Finding("no_match", Severity.NOTE, text)
    text = "No thread waited for the GIL, or for a lock. This method does not see spin locks."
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


def _costliest(selection: Selection, scan: Scan) -> Iterator[Finding]:
    """Locks that one line makes, such as one for each instance, count together."""
    profile, table = selection.profile, selection.profile.resources
    waits = profile.store.group(
        scan,
        ["thread", "stack", "resource"],
        of_tasks=most("is_of_task"),
        **sums_of(selection.measures),
    )
    names = np.unique(table.name, return_inverse=True)[1]
    first, family = distinct(names, table.source, table.line, table.is_sampled)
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
        tasks = "goroutines" if table.is_sampled[first[each]] else "tasks"
        who = tasks if own["of_tasks"].all() else _threads(profile, own["thread"])
        amount = _amount(blocked[each], figures["contentions"], table.is_sampled[first[each]])
        text = (
            f"{label[0].upper()}{label[1:]}: {who} waited {amount}"
            + (" " if share > _NEARLY_ALL else f", {share:.0%} of it ")
            + _place(waiter)
            + _about_holder(selection, scan, own, table.kind[first[each]] in CONTENDED_KINDS)
        )
        is_slight = blocked[each] < (profile.run.wall_time or 0) * _SLIGHT_SHARE
        severity = Severity.NOTE if is_slight else Severity.COST
        view = "call-tree" if table.is_sampled[first[each]] else "holders"  # A poll sees no holder.
        yield Finding("lock", severity, f"{text}.", figures, view)


def _amount(time: int, count: int, is_sampled: bool) -> str:
    if is_sampled:
        return f"about {format_time(time)} (sampled)"
    # A wait is counted where it began, which may be before the stretch that is shown.
    return format_time(time) + (f" in {counted(count, 'wait')}" if count else "")


def _of_unknown_use(selection: Selection, waits: Scan) -> Iterator[Finding]:
    profile, filters = selection.recorded, selection.query.filters
    is_futex = profile.resources.kind == ResourceKind.FUTEX
    if not is_futex.any() or filters.waits == "all" or filters.resource:
        return
    sums = profile.store.group(
        waits.keeping("resource", is_futex),
        ["thread", "stack", "resource"],
        blocked_time=total("blocked_time"),
    )
    time = int(sums["blocked_time"].sum())
    if time <= (profile.run.wall_time or 0) * _SLIGHT_SHARE:
        return
    waiter, at_site = _heaviest_site(selection, sums)
    amount = _amount(time, 0, bool(profile.resources.is_sampled[sums["resource"]].any()))
    share = " " if at_site > time * _NEARLY_ALL else f", {at_site / time:.0%} of it "
    text = (
        f"{_threads(profile, sums['thread']).capitalize()} waited {amount} on futexes{share}"
        f"{_place(waiter)}. The recording cannot tell whether for a lock or for work: --waits all."
    )
    figures, options = {"blocked_time": time}, {"waits": "all"}
    yield Finding("unknown_waits", Severity.NOTE, text, figures, "resources", options)


def _threads(profile: ProfileData, threads: Array) -> str:
    """In a store, a row without an id stands for many."""
    is_more = profile.run.slice_time and (profile.threads.tid[threads] == NONE).any()
    return "at least " * bool(is_more) + counted(len(np.unique(threads)), "thread")


def _about_holder(selection: Selection, scan: Scan, waits: Cells, is_held: bool) -> str:
    holds, blocked = _holds_behind(selection, scan, waits)
    if not holds["blocked_time"].any():
        return ""
    holder, time = _heaviest_site(selection, holds)
    share = time / blocked
    name = holder["thread_name"]
    whose = f"`{name}`" if name else counted(holder["thread_count"], "thread")
    whose = who(selection.recorded, holder["threads"]) if holder["thread_count"] == 1 else whose
    whose = "another task" if waits["of_tasks"].all() else whose
    text = f"; {whose} {'held it' if is_held else 'ended the wait'}"
    if blocked * _NEARLY_ALL > waits["blocked_time"].sum():
        text += f" for {min(share, 1):.0%} of all {format_time(blocked)} of waiting for it"
    elif share <= _NEARLY_ALL:
        text += f" for {share:.0%} of that"
    if holder["is_machinery"]:  # A function that ends by unlocking may have left no frame.
        return text
    if holder["location"] and holder["line_number"] <= 0:
        text += f", {_place(holder)}"
    elif holder["location"]:
        name = holder["function_name"].removeprefix(f"{holder['module_name']}.")
        text += f", in {name}{'' if name.endswith((')', '>')) else '()'} at {holder['location']}"
    return text


def _holds_behind(selection: Selection, scan: Scan, waits: Cells) -> tuple[Cells, int]:
    """The holds of some locks, with the part of the scan's waits that they caused; and the time
    of those waits. `waits` has the scan's sums for those locks.

    A store's sums do not tell who held up whom, so it answers for all their waits."""
    profile = selection.recorded
    is_lock = np.isin(np.arange(len(profile.resources)), waits["resource"])
    holds = Scan("holds").keeping("resource", is_lock)
    kept = int(waits["blocked_time"].sum())
    whole = int(profile.remembered(_blocked_by_resource)[is_lock].sum())
    if kept == whole or profile.run.slice_time:
        sums = profile.store.group(holds, ["thread", "stack"], blocked_time=total("blocked_time"))
        return sums, whole
    window = selection.query.filters.window
    return time_caused(profile, scan.keeping("resource", is_lock), holds, window), kept


def _blocked_by_resource(profile: ProfileData) -> Array:
    found = profile.store.group(Scan("waits"), ["resource"], time=total("blocked_time"))
    return sum_by(found["resource"], found["time"], len(profile.resources))


def _heaviest_site(selection: Selection, events: Cells) -> tuple[dict[str, Any], int]:
    profile = selection.profile
    frame, line = (
        selection.recorded.remembered(each)[events["stack"]] for each in (site_frames, site_lines)
    )
    weight = events["blocked_time"]
    first, row = distinct(line)
    sums = sum_by(row, weight, len(first))
    chosen = (row == sums.argmax()) & (weight > 0)
    cells = thread_cells(profile, row[chosen] * 0, events["thread"][chosen], weight[chosen], 1)
    site = frame[[(weight * chosen).argmax()]]
    cells |= line_cells(profile, site)
    cells["is_machinery"] = profile.remembered(machinery_of)[profile.frames.function[site]]
    return _row(cells) | {"threads": np.unique(events["thread"][chosen])}, int(sums.max())


def _own_locks(selection: Selection, scan: Scan) -> Iterator[Finding]:
    """Waits for a lock that the waiter had taken itself, and that are not proved a deadlock."""
    longest = selection.recorded.store.rows(scan, order="blocked_time DESC, timestamp", limit=1)
    if not longest["blocked_time"].any():
        return
    row = _row(wait_cells(selection, longest))
    text = (
        f"`{row['thread_name']}` waited {format_time(row['duration'])} {_place(row)} for "
        f"{_label(row)}, which it had taken itself. "
    )
    if longest["outcome"][0] == Outcome.TIMED_OUT:
        text += "The wait timed out."
    else:
        text += "Idle threads park in this way; nothing here shows that it was stuck."
    yield Finding("own_lock", Severity.NOTE, text, {"blocked_time": row["duration"]}, "waits")


def _waits_for_work(selection: Selection, waits: Scan) -> Iterator[Finding]:
    profile, options = selection.recorded, {"waits": "all"}
    is_work = ~np.isin(profile.resources.kind, [*CONTENDED_KINDS, ResourceKind.FUTEX])
    time = blocked_in(profile, waits.keeping("resource", is_work))
    if time <= (profile.run.wall_time or 0) * _SLIGHT_SHARE:
        return
    text = f"Threads waited {format_time(time)} for work (events, queues, joins): --waits all."
    yield Finding("idle", Severity.NOTE, text, {"blocked_time": time}, "resources", options)


def _slow_waking(selection: Selection, waits: Scan) -> Iterator[Finding]:
    profile, options = selection.recorded, {"waits": "all"}
    is_condition = profile.resources.kind == ResourceKind.CONDITION
    # It takes single waits and signals, which a store does not keep.
    if not is_condition.any() or profile.run.slice_time:
        return
    time = time_after_signal(
        profile,
        waits.keeping("resource", is_condition).where(f"outcome = {Outcome.ACQUIRED}"),
        Scan("holds").keeping("resource", is_condition),
        selection.query.filters.window,
        _SLOW_WAKING,
    )
    if time > max((profile.run.wall_time or 0) * _NOTICEABLE_WAKING, 20 * _SLOW_WAKING):
        text = (
            f"After a condition was signalled, its waiters took {format_time(time)} more to get "
            "their mutex back, or a processor. That counts as the condition's: --waits all."
        )
        yield Finding("slow_waking", Severity.NOTE, text, {"blocked_time": time}, "waits", options)


def _identities(waits: Cells) -> set[str]:
    pairs = zip(waits["thread"], waits["end_time"], strict=True)
    return {f"{thread}@{end}" for thread, end in pairs}


def _with_deadlocks(profile: ProfileData, scan: Scan, deadlocks: list[Deadlock]) -> Scan:
    """Adds `is_deadlocked`. The condition's first half spares nearly every row the second."""
    if not deadlocks:
        return scan.adding(is_deadlocked="false")
    waits = Waits.concatenate([each.waits for each in deadlocks])
    is_one = (
        f"(end_time >= {waits.end_time.min()} AND "
        f"concat(thread, '@', end_time) IN {tuple(_identities(waits.columns()))})"
    )
    if not profile.run.slice_time:
        return scan.adding(is_deadlocked=is_one)
    # The earlier parts of a wait are the thread's open rows since it began.
    since, until = np.full((2, len(profile.threads)), NONE)
    since[waits.thread], until[waits.thread] = waits.timestamp, waits.end_time
    is_part = f"coalesce(outcome = {Outcome.OPEN} AND end_time BETWEEN since AND until, false)"
    scan = scan.looking_up("thread", since=since, until=until)
    return scan.adding(is_deadlocked=f"{is_one} OR {is_part}")


def _kept_deadlocks(selection: Selection, waits: Scan) -> list[Deadlock]:
    """Those of which the filters keep a wait."""
    profile, (start, end) = selection.recorded, selection.query.filters.window
    deadlocks = [
        each
        for each in profile.remembered(find_deadlocks)
        if each.begin_time < end and each.end_time > start
    ]
    if not deadlocks:
        return []
    found = profile.store.group(
        _with_deadlocks(profile, waits, deadlocks).where("is_deadlocked"),
        ["thread", "resource", "stack"],
    )
    kept = _places(found)
    return [each for each in deadlocks if kept & _places(each.waits.columns())]


def _places(waits: Cells) -> set[tuple[int, ...]]:
    return set(
        zip(*(waits[name].tolist() for name in ("thread", "resource", "stack")), strict=True)
    )


def _describe_deadlock(selection: Selection, deadlock: Deadlock) -> Finding:
    cells = wait_cells(selection, deadlock.waits.columns())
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
    duration, begin = deadlock.end_time - deadlock.begin_time, max(deadlock.begin_time, 0)
    process = where(selection.recorded, deadlock.waits.thread[0])
    return Finding(
        "deadlock",
        Severity.FAILURE,
        f"Deadlock for {format_time(duration)}{process}: {'; '.join(steps)}.",
        {"begin_time": begin, "duration": duration, "thread_count": len(steps)},
        "waits",
        {"waits": "all", "sort": "duration"},
    )
