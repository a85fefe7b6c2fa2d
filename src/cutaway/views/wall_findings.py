"""What the summary says of wall time: the states, and the stalls of an event loop."""

from collections.abc import Iterator

import numpy as np

from cutaway.model.methods import State
from cutaway.model.profile import Marker
from cutaway.model.sites import site_frames
from cutaway.model.table import Array, distinct, sum_by
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.views.cells import Cells, line_cells
from cutaway.views.finding import Finding, Severity
from cutaway.views.selection import Selection
from cutaway.views.source_text import SourceText

_WORDS = {
    State.RUNNING: "running",
    State.RUNNABLE: "waiting for a processor",
    State.GIL: "waiting for the GIL",
    State.LOCK: "waiting for locks",
    State.IO: "in I/O",
    State.SLEEP: "asleep",
}
_MOST_STALLS, _MOST_LINES = 200, 3


def findings(selection: Selection) -> list[Finding]:
    if not selection.totals[0]:
        return []
    events, profile = selection.events(), selection.recorded
    names = profile.functions.name[profile.frames.function[profile.stacks.frame]]
    is_unseen = (names == Marker.NOT_SAMPLED)[events["stack"]] & (events["state"] == State.RUNNABLE)
    state, time = np.where(is_unseen, len(State), events["state"]), events["time"]
    threads = np.flatnonzero(selection.of_threads[:, 0])
    found = [
        *_stalls(selection, events),
        Finding(
            "states",
            Severity.NOTE,
            f"{'All threads' if len(threads) > 1 else 'Time'}: {_shares(state, time)}.",
        ),
    ]
    if len(threads) > 1:
        name, is_first = profile.threads.name[threads[0]], events["thread"] == threads[0]
        text = f"`{name}`: {_shares(state[is_first], time[is_first])}. Use --thread to look at one."
        found.append(Finding("thread_states", Severity.NOTE, text, view="threads"))
    return found


def _shares(state: Array, time: Array) -> str:
    words = [*_WORDS.values(), "not observed"]
    shares = sum_by(state, time, len(words)) / time.sum()
    return ", ".join(
        f"{shares[each]:.0%} {words[each]}" for each in np.argsort(-shares) if shares[each] >= 0.005
    )


def _stalls(selection: Selection, events: Cells) -> Iterator[Finding]:
    profile, stalls = selection.profile, selection.profile.stalls
    if not len(stalls):
        return
    frames = profile.frames
    site = selection.recorded.remembered(site_frames)
    lines: dict[tuple[int, int], list[tuple[int, int, int, int]]] = {}
    for row in np.argsort(stalls.timestamp - stalls.end_time)[:_MOST_STALLS]:
        begin, end = stalls.timestamp[row], stalls.end_time[row]
        inside = np.flatnonzero(
            (events["thread"] == stalls.thread[row])
            & (events["timestamp"] >= begin)
            & (events["end_time"] <= end)
        )
        if not len(inside):
            continue
        frame, state, time = (
            site[events["stack"][inside]],
            events["state"][inside],
            events["time"][inside],
        )
        first, line = distinct(frames.function[frame], frames.line[frame])
        worst = frame[first[sum_by(line, time, len(first)).argmax()]]
        stall = (end - begin, begin, worst, int(sum_by(state, time, len(State)).argmax()))
        lines.setdefault((frames.function[worst], frames.line[worst]), []).append(stall)
    for group in list(lines.values())[:_MOST_LINES]:
        length, begin, worst, mostly = group[0]
        cells, (text,) = (
            line_cells(profile, np.array([worst])),
            SourceText(profile).of_frames(np.array([worst])),
        )
        others = (
            (
                f" ({counted(len(group), 'stall')} there, "
                f"{format_time(sum(each[0] for each in group))} in all)"
            )
            if group[1:]
            else ""
        )
        yield Finding(
            "stall",
            Severity.PROBLEM,
            f"The event loop stalled for {format_time(length)} from {format_time(begin)}, "
            f"{_WORDS[State(mostly)]} in {cells['function_name'][0]} "
            f"at {cells['location'][0]}{f' `{text[:60]}`' if text else ''}{others}.",
            {"duration": length, "begin_time": begin},
        )
