"""What the summary says of wall time: the states, and the stalls of an event loop."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cutaway.methods.pool_findings import pool_findings
from cutaway.methods.starvation import starvation, who
from cutaway.methods.wall.causes import STATE_WORDS, shortened, span_causes, task_causes
from cutaway.methods.wall.stalls import in_stalls
from cutaway.methods.whereabouts import when, where
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.methods import State
from cutaway.model.profile import Marker, ProfileData, Role
from cutaway.model.scan import Scan, total
from cutaway.model.sites import site_frames, site_lines
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.idle import BLOCKED_STATES, idle_stacks
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, take
from cutaway.tables.finding import Finding, Severity
from cutaway.tables.source_text import SourceText

_UNOBSERVED = len(State)
_WORDS = {**STATE_WORDS, _UNOBSERVED: "not observed"}
_MOST_STALLS, _MOST_LINES = 200, 3
_NOTICEABLE_SHARE = 0.01
_LONG_STALL = 100_000_000


class _Stall(NamedTuple):
    length: int
    begin_time: int
    thread: int
    frame: int
    """The line that took most of it."""
    share: float
    state: int


def findings(selection: Selection) -> list[Finding]:
    profile = selection.recorded
    is_unseen = (profile.functions.name == Marker.NOT_SAMPLED)[profile.frames.function]
    unseen = (NONE, *np.flatnonzero(is_unseen[profile.stacks.frame]).tolist())
    state = f"if(state = {State.RUNNABLE} AND stack IN {unseen}, {_UNOBSERVED}, state)"
    with_idle = selection.events(waits="all").adding(state=state)
    events, every = (
        profile.store.group(scan, ["thread", "state"], time=total("time"))
        for scan in (selection.scan.adding(state=state), with_idle)
    )
    idle = _idle(selection, every["time"].sum())
    if not selection.totals[0]:
        return idle
    runnable, life = (
        sum_by(every["thread"], every["time"] * is_counted, len(profile.threads))
        for is_counted in (every["state"] == State.RUNNABLE, every["state"] != State.AWAIT)
    )
    threads = np.unique(events["thread"])
    everyone = "All threads and tasks" if selection.totals_by_name["await_time"] else "All threads"
    stalls = list(_stalls(selection, with_idle.where(f"state != {State.AWAIT}")))
    of_spans = span_causes(selection)
    # Beside the latencies themselves, short stalls are a detail. Most come as a server starts.
    is_minor = bool(of_spans) and all(each.severity != Severity.PROBLEM for each in stalls)
    found = [
        *([] if is_minor else stalls),
        *starvation(profile, runnable, life),
        *of_spans,
        *(stalls[:1] if is_minor else []),
        *task_causes(selection),
        *pool_findings(selection, selection.scan.where(f"state = {State.RUNNING}")),
        _states(everyone if len(threads) > 1 else "Time", events),
    ]
    if len(threads) > 1:
        of_process = profile.processes.begin_time[profile.threads.process[threads]]
        eldest = threads[np.lexsort((profile.threads.begin_time[threads], of_process))[0]]
        first, name = take(events, events["thread"] == eldest), who(profile, np.array([eldest]))
        name += " of the first process" * (len(set(profile.threads.process[threads])) > 1)
        if first["time"].sum() < events["time"].sum() * (1 - _NOTICEABLE_SHARE):
            own = take(first, first["state"] != State.AWAIT)
            found += (
                [_states(name, own, " Use --thread to look at one.")] if len(own["time"]) else []
            )
    return found + idle


def _idle(selection: Selection, whole: int) -> list[Finding]:
    profile, time = selection.recorded, whole - selection.totals[0]
    if time <= whole * _NOTICEABLE_SHARE:
        return []
    text = f"{format_time(time)} of waiting for work or for workers is left out"
    if time > whole / 2:  # It may then be what the user came to see.
        scan = selection.events(waits="all").where(f"state IN {BLOCKED_STATES}")
        scan = scan.keeping("stack", profile.remembered(idle_stacks))
        events = profile.store.group(scan, ["stack"], time=total("time"))
        times = np.bincount(profile.remembered(site_lines)[events["stack"]], events["time"], 1)
        frame = np.array([times.argmax()])
        if (
            times.max() > time / 2
            and profile.functions.role[profile.frames.function[frame[0]]] == Role.USER
        ):
            text += f", most at {line_cells(profile, frame)['location'][0]}"
    text += "; --waits all shows it."
    return [Finding("idle", Severity.NOTE, text, {"time": time}, "call-tree", {"waits": "all"})]


def _states(title: str, events: Cells, advice: str = "") -> Finding:
    times = sum_by(events["state"], events["time"], len(_WORDS))
    shares = times / times.sum()
    parts = [
        f"{shares[each]:.0%} {_WORDS[each]}"
        for each in np.argsort(-shares)
        if shares[each] >= 0.005
    ]
    figures = {f"{state.name.lower()}_time": times[state] for state in State}
    figures["unobserved_time"] = times[_UNOBSERVED]
    text = f"{title}: {', '.join(parts)}.{advice}"
    return Finding("states", Severity.NOTE, text, figures, "threads")


def _stalls(selection: Selection, scan: Scan) -> Iterator[Finding]:
    stalls, frames = selection.profile.stalls, selection.profile.frames
    window = selection.query.filters.window
    begin, end = np.clip(stalls.timestamp, *window), np.clip(stalls.end_time, *window)
    rows = np.flatnonzero(selection.is_kept_thread[stalls.thread] & (end > begin))
    at_line: dict[tuple[int, int], list[_Stall]] = {}
    longest = rows[np.argsort((begin - end)[rows])][:_MOST_STALLS]
    if not len(longest):
        return
    events = _within_stalls(selection.recorded, scan, longest)
    known, is_summed = end - begin, bool(selection.recorded.run.slice_time)
    if is_summed:  # A slice may have been summed before its part of a stall was known.
        awake = Scan("states").where(f"state != {State.AWAIT}")
        every = _within_stalls(selection.recorded, awake, longest)
        known = np.minimum(known, sum_by(every["stall"], every["time"], len(stalls)))
    for row in longest:
        own = take(events, events["stall"] == row)
        # Where the filters keep little of a stall, what they keep did not cause it.
        if own["time"].sum() > known[row] / 2:
            stall = _examine(selection.recorded, own, begin[row], end[row], stalls.thread[row])
            line = frames.function[stall.frame], frames.line[stall.frame]
            at_line.setdefault(line, []).append(stall)
    for group in list(at_line.values())[:_MOST_LINES]:
        yield _describe(
            selection.profile, group, is_all=len(rows) <= _MOST_STALLS and not is_summed
        )


def _within_stalls(profile: ProfileData, scan: Scan, rows: Array) -> Cells:
    stalls = profile.stalls
    scan = scan.keeping("thread", np.isin(np.arange(len(profile.threads)), stalls.thread[rows]))
    stall = in_stalls(stalls, rows, is_summed=bool(profile.run.slice_time))
    scan = scan.adding(stall=stall).where("stall IS NOT NULL")
    return profile.store.group(scan, ["stall", "stack", "state"], time=total("time"))


def _examine(profile: ProfileData, events: Cells, begin: int, end: int, thread: int) -> _Stall:
    frame, time = profile.remembered(site_frames)[events["stack"]], events["time"]
    first, line = distinct(profile.remembered(site_lines)[events["stack"]])
    times: Array = sum_by(line, time, len(first))
    state = sum_by(events["state"], time * (line == times.argmax()), len(_WORDS)).argmax()
    share = times.max() / time.sum()
    return _Stall(end - begin, begin, thread, frame[first[times.argmax()]], share, int(state))


def _describe(profile: ProfileData, stalls: list[_Stall], is_all: bool) -> Finding:
    """The stalls of one line, longest first."""
    longest, in_all = stalls[0], sum(each.length for each in stalls)
    cells = line_cells(profile, np.array([longest.frame]))
    (code,) = SourceText(profile).of_frames(np.array([longest.frame]))
    text = (
        f"The event loop stalled for {format_time(longest.length)} from "
        f"{when(profile, longest.begin_time)}{where(profile, longest.thread)}, "
        + (f"{longest.share:.0%} of it " if longest.share < 0.8 else "")
        + f"{_WORDS[longest.state]} in {cells['function_name'][0]}"
        + (f" at {cells['location'][0]}" if cells["location"][0] else "")
        + (f" `{shortened(code)}`" if code else "")
    )
    if len(stalls) > 1:
        count = f"{'' if is_all else 'at least '}{counted(len(stalls), 'stall')}"
        text += f" ({count} there, {format_time(in_all)} in all)"
    options = {
        "from": f"{longest.begin_time / 1e9:.4f}",
        "to": f"{(longest.begin_time + longest.length) / 1e9:.4f}",
    }
    if profile.run.slice_time:  # Those would choose whole slices.
        options = {"focus": re.escape(cells["function_name"][0])}
    return Finding(
        "stall",
        Severity.PROBLEM if longest.length >= _LONG_STALL else Severity.COST,
        f"{text}.",
        {"duration": longest.length, "begin_time": longest.begin_time, "count": len(stalls)},
        "call-tree",
        options,
    )
