"""What the summary says of contention: deadlocks, and the locks that cost most."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cutaway.model.profile import CONTENDED_KINDS, Outcome, Profile, ResourceKind
from cutaway.model.sites import site_frames
from cutaway.model.table import NONE, Array, distinct, sum_by
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.views.cells import Cells, line_cells, take
from cutaway.views.contention import resource_cells, wait_cells
from cutaway.views.events import thread_cells
from cutaway.views.finding import Finding, Severity
from cutaway.views.selection import Selection

_MOST_LOCKS = 4
_MOST_MOMENTS = 20
_SHORTEST_DEADLOCK = 100_000_000


def findings(selection: Selection) -> list[Finding]:
    profile = selection.profile
    found = [_describe_cycle(selection, cycle) for cycle in _cycles(profile)]
    found += list(_costliest(selection)) or [
        Finding("no_lock_waits", Severity.NOTE, "No thread had to wait for a lock.")
    ]
    is_work = ~np.isin(profile.resources.kind, CONTENDED_KINDS)[profile.waits.resource]
    filters = selection.query.filters
    if is_work.any() and filters.waits != "all" and not filters.resource:
        time = profile.waits.blocked_time[is_work].sum()
        text = f"Threads also waited {format_time(time)} for work: --waits all."
        found.append(
            Finding(
                "idle", Severity.NOTE, text, {"blocked_time": time}, "resources", {"waits": "all"}
            )
        )
    return found


def _label(row: dict[str, Any]) -> str:
    if row["resource_kind"] == ResourceKind.GIL:
        return "the GIL"
    place = row["resource_location"]
    return f"`{row['resource_name']}`" + (f" ({place})" if place else "")


def _first_row(cells: Cells) -> dict[str, Any]:
    return {name: values[0] for name, values in cells.items()}


def _costliest(selection: Selection) -> Iterator[Finding]:
    """Locks that one line makes, such as one for each instance, count together."""
    profile, table = selection.profile, selection.profile.resources
    names = np.unique(table.name, return_inverse=True)[1]
    first, family = distinct(names, table.source, table.line)
    waits, holds, site = (
        selection.events(),
        profile.holds.columns(),
        selection.recorded.remembered(site_frames),
    )
    if selection.query.filters.start or selection.query.filters.end:
        holds = selection.events("holds")
    blocked = sum_by(family[waits["resource"]], waits["blocked_time"], len(first))
    for each in np.argsort(-blocked)[:_MOST_LOCKS]:
        if blocked[each] <= blocked.max() / 200:
            return
        own = take(waits, family[waits["resource"]] == each)
        label = _label(_first_row(resource_cells(profile, first[[each]])))
        if (count := len(np.unique(own["resource"]))) > 1:
            label += f", {count:,} of them"
        text = (
            f"{label[0].upper()}{label[1:]}: {counted(len(np.unique(own['thread'])), 'thread')} "
            "waited "
            f"{format_time(blocked[each])} in {counted(own['contentions'].sum(), 'wait')}"
        )
        waiter, share = _heaviest_site(profile, site, own)
        text += (
            f"{' ' if share > 0.9 else ', most '}at {waiter['location'] or waiter['function_name']}"
        )
        held = take(holds, family[holds["resource"]] == each)
        if len(held["thread"]):
            holder, share = _heaviest_site(profile, site, held)
            who = (
                f"`{holder['thread_name']}`"
                if holder["thread_name"]
                else counted(holder["thread_count"], "thread")
            )
            verb = "held it" if table.kind[first[each]] in CONTENDED_KINDS else "ended the wait"
            text += f"; {who} {verb}{'' if share > 0.9 else f' for {share:.0%} of that'}"
            if holder["location"]:
                name = holder["function_name"].removeprefix(f"{holder['module_name']}.")
                text += f", in {name}{'' if name[-1] in ')>' else '()'} at {holder['location']}"
        yield Finding("lock", Severity.COST, f"{text}.", {"blocked_time": blocked[each]}, "holders")


def _heaviest_site(profile: Profile, site: Array, events: Cells) -> tuple[dict[str, Any], float]:
    frame, weight = site[events["stack"]], events["blocked_time"]
    first, row = distinct(profile.frames.function[frame], profile.frames.line[frame])
    sums = sum_by(row, weight, len(first))
    chosen = row == sums.argmax()
    cells = thread_cells(profile, row[chosen] * 0, events["thread"][chosen], weight[chosen], 1)
    cells |= line_cells(profile, frame[first[[sums.argmax()]]])
    return _first_row(cells), sums.max() / max(sums.sum(), 1)


def _cycles(profile: Profile) -> list[list[int]]:
    """Waits whose holders wait for each other. An interrupt that breaks one frees the rest, so it
    is the moments at which waits fail that are examined, and not only the end."""
    waits = profile.waits
    owned = [ResourceKind.LOCK, ResourceKind.GIL, ResourceKind.JOIN]
    may_block = np.isin(profile.resources.kind, owned)[waits.resource] & (waits.holder != NONE)
    rows = np.flatnonzero(may_block & (waits.blocked_time > _SHORTEST_DEADLOCK))
    failed = rows[np.isin(waits.outcome[rows], [Outcome.INTERRUPTED, Outcome.OPEN])]
    cycles: dict[frozenset[int], list[int]] = {}
    for moment in np.unique(waits.end_time[failed])[-_MOST_MOMENTS:]:
        active = rows[(waits.timestamp[rows] < moment) & (waits.end_time[rows] >= moment)]
        wait_of = dict(zip(waits.thread[active].tolist(), active.tolist(), strict=True))
        while wait_of:
            thread, path = next(iter(wait_of)), {}
            while thread in wait_of:
                path[thread] = wait_of.pop(thread)
                thread = int(waits.holder[path[thread]])
            if thread in path:
                cycle = list(path.values())[list(path).index(thread) :]
                cycles.setdefault(frozenset(cycle), cycle)
    return list(cycles.values())


def _describe_cycle(selection: Selection, cycle: list[int]) -> Finding:
    cells = wait_cells(selection, selection.profile.waits.take(np.array(cycle)).columns())
    steps = []
    for row in (_first_row(take(cells, np.array([index]))) for index in range(len(cycle))):
        step = f"`{row['thread_name']}` (thread {row['thread_id']}) waits at {row['location']} for "
        if row["resource_kind"] == ResourceKind.JOIN:
            steps.append(f"{step}`{row['holder_thread_name']}` to end")
        else:
            holder = (
                "it holds itself" if len(cycle) == 1 else f"`{row['holder_thread_name']}` holds"
            )
            steps.append(f"{step}{_label(row)}, which {holder}")
    duration = cells["duration"].min()
    text = f"Deadlock for {format_time(duration)}: {'; '.join(steps)}."
    return Finding("deadlock", Severity.FAILURE, text, {"duration": duration}, "waits")
