"""Where the time of some spans or tasks went, in words."""

import re
from typing import NamedTuple

import numpy as np

from cutaway.methods.span_findings import short_name, span_findings, span_label
from cutaway.methods.whereabouts import when, where
from cutaway.model.columnar import NONE, Array, rows_by, sum_by
from cutaway.model.methods import State
from cutaway.model.profile import Kind, ProfileData, Role
from cutaway.model.scan import Scan, total
from cutaway.model.sites import site_frames, site_lines
from cutaway.model.units import format_time
from cutaway.query.context_matching import has_own_events, has_single_spans, span_tree
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells
from cutaway.tables.finding import Finding, Severity
from cutaway.tables.source_text import SourceText
from cutaway.tables.span_figures import kept_spans, percentile

STATE_WORDS: dict[int, str] = {
    State.RUNNING: "running",
    State.RUNNABLE: "waiting for a processor",
    State.GIL: "waiting for the GIL",
    State.LOCK: "waiting for locks",
    State.IO: "in I/O",
    State.SLEEP: "asleep",
    State.AWAIT: "awaiting",
}
_LONGEST_CODE = 60
_FEWEST_PERIODS, _MOST_OVERLAP = 5, 1.2
# A span stands out if it took so many times the usual, and so much longer.
_OUTLIER_RATIO, _OUTLIER_EXCESS = 3, 20_000_000
_MOST_OF_EXCESS, _NOTICEABLE_AWAITS = 0.6, 0.2


def shortened(code: str) -> str:
    return f"{code[:_LONGEST_CODE]}…" if len(code) > _LONGEST_CODE else code


def _awaited(code: str) -> str:
    """The time is the whole line's, so none of several awaits on it may be singled out."""
    if len(re.findall(r"\bawait\b|\basync (?:with|for)\b", code)) > 1:
        return code
    found = re.search(
        r"\bawait (.+)|\basync with (.+?)(?: as \w+)?:|\basync for .+? in (.+):", code
    )
    awaited = found[found.lastindex or 0] if found else code
    is_whole = awaited.count("(") == awaited.count(")") and "#" not in awaited
    return awaited if is_whole else code


def _events_in(selection: Selection, scan: Scan) -> Cells:
    return selection.recorded.store.group(scan, ["stack", "state"], time=total("time"))


def _of_spans(selection: Selection, rows: Array) -> Scan:
    profile = selection.recorded
    if not has_single_spans(profile):
        return selection.scan.keeping(
            "context", profile.contexts.span_name == profile.spans.span_name[rows[0]]
        )
    is_chosen = np.zeros(len(profile.spans), bool)
    is_chosen[rows] = True
    is_within = profile.remembered(span_tree).along_paths(np.logical_or, is_chosen)
    span = profile.contexts.span
    scan = selection.scan.keeping("context", np.append(is_within, False)[span])
    # A task may outlive the span that started it.
    ends = np.where(profile.spans.is_single, profile.spans.end_time, np.iinfo(np.int64).max)
    scan = scan.looking_up("context", span_end=ends[span])
    scan = scan.where("timestamp <= span_end")
    # In a store, such a task's sums take no time.
    return scan.where("timestamp < end_time") if profile.run.slice_time else scan


class _Cause(NamedTuple):
    share: float
    words: str
    """Such as "awaiting `pool.acquire()` at db.py:14"."""


def _heaviest_line(profile: ProfileData, events: Cells) -> _Cause | None:
    time, line = events["time"], profile.remembered(site_lines)[events["stack"]]
    if time.sum() < _FEWEST_PERIODS * (profile.run.resolution or 1):
        return None
    is_there = line == np.bincount(line, time).argmax()
    state = State(int(np.bincount(events["state"], time * is_there).argmax()))
    is_cause = is_there & (events["state"] == state)
    frame = profile.remembered(site_frames)[events["stack"][[(time * is_cause).argmax()]]]
    cells, (code,) = line_cells(profile, frame), SourceText(profile).of_frames(frame)
    words = STATE_WORDS[state]
    if code:
        code = _awaited(code) if state == State.AWAIT else code
        words += f" {'' if state in (State.AWAIT, State.RUNNING) else 'on '}`{shortened(code)}`"
    else:
        words += f" in {cells['function_name'][0]}"
    words += f" at {cells['location'][0]}" if cells["line_number"][0] > 0 else ""
    return _Cause(time[is_cause].sum() / time.sum(), words)


def _slowest_if_it_stands_out(profile: ProfileData, rows: Array) -> int | None:
    spans, latency = profile.spans, profile.spans.latency[rows]
    slowest = int(rows[latency.argmax()])
    if not spans.is_single[slowest] or spans.weight[rows].sum() < 2:
        return None
    usual = percentile(spans, rows[rows != slowest], 50)
    stands_out = latency.max() > max(usual * _OUTLIER_RATIO, usual + _OUTLIER_EXCESS)
    return slowest if stands_out else None


def _time_in_functions(profile: ProfileData, events: Cells) -> tuple[Array, Array]:
    """For each function, with what it calls; and how deep it lies."""
    tree, function = profile.tree, profile.frames.function[profile.stacks.frame]
    below = tree.subtree_sums(sum_by(events["stack"], events["time"], len(tree)))
    nodes = np.flatnonzero(below)
    nodes = nodes[tree.outermost(function[nodes], nodes)]
    depth = np.full(len(profile.functions), np.iinfo(np.int32).max)
    np.minimum.at(depth, function[nodes], tree.depth[nodes])
    return sum_by(function[nodes], below[nodes], len(profile.functions)), depth


def _about_slowest(selection: Selection, rows: Array, slowest: int) -> str:
    """The cause is the user's function that has most of its excess, and is rarest elsewhere."""
    profile, spans = selection.recorded, selection.recorded.spans
    text = f"took {format_time(spans.latency[slowest])}"
    if not has_own_events(profile)[slowest]:
        return f"{text}."
    events = _events_in(selection, _of_spans(selection, np.array([slowest])))
    others = _events_in(selection, _of_spans(selection, rows[rows != slowest]))
    own, depth = _time_in_functions(profile, events)
    count = spans.weight[rows].sum() - 1
    usual = _time_in_functions(profile, others)[0] / count
    excess = events["time"].sum() - others["time"].sum() / count
    functions = profile.functions
    is_cause = (functions.role == Role.USER) & (functions.kind == Kind.PYTHON)
    is_cause &= (own - usual > excess * _MOST_OF_EXCESS) & (own > 0)
    causes = np.flatnonzero(is_cause)
    if len(causes):
        cause = causes[np.lexsort((depth[causes], np.round(usual[causes] / own[causes], 3)))[0]]
        if cause != profile.span_names.function[spans.span_name[slowest]]:
            text += f", in `{short_name(profile, cause)}`"
    if line := _heaviest_line(profile, events):
        whole = _whole_of(events, spans.latency[slowest])
        text += f": {line.share:.0%} {f'of {whole} ' if whole else ''}{line.words}"
    return f"{text}."


def _whole_of(events: Cells, latency: int) -> str | None:
    """What a share is of, if that is not the latency."""
    if events["time"].sum() <= latency * _MOST_OVERLAP:
        return None
    time, has_tasks = format_time(events["time"].sum()), (events["state"] == State.AWAIT).any()
    return f"the concurrent tasks' {time}" if has_tasks else f"the {time} sampled in it"


def _explain(selection: Selection, rows: Array) -> str:
    profile, events = selection.recorded, _events_in(selection, _of_spans(selection, rows))
    if not (cause := _heaviest_line(profile, events)):
        return "."
    whole = _whole_of(events, (profile.spans.latency * profile.spans.weight)[rows].sum())
    return f"; {cause.share:.0%} of {whole or 'it'} {cause.words}."


def _outlier(selection: Selection) -> list[Finding]:
    """The slowest span that stands out among those of its name."""
    profile, rows = selection.recorded, kept_spans(selection)
    spans = profile.spans
    of_name = rows_by(spans.span_name[rows])
    candidates = [
        (slowest, rows[each])
        for each in of_name.values()
        if len(each) > 1 and (slowest := _slowest_if_it_stands_out(profile, rows[each])) is not None
    ]
    if not candidates:
        return []
    slowest, alike = max(candidates, key=lambda each: spans.latency[each[0]])
    name = spans.span_name[slowest]
    text = (
        f"The slowest {profile.span_names.kind[name]} of {span_label(profile, name)}, at "
        f"{when(profile, spans.begin_time[slowest])}{where(profile, spans.thread[slowest])}, "
        f"{_about_slowest(selection, alike, slowest)}"
    )
    figures = {
        "latency": spans.latency[slowest],
        "begin_time": spans.begin_time[slowest],
        "span_id": slowest + 1,
    }
    options = {
        "span": f"#{slowest + 1}"
        if has_own_events(profile)[slowest]
        else profile.span_names.name[name]
    }
    if profile.run.slice_time:  # A span's number holds only for this very stretch.
        options = {"span": profile.span_names.name[name], "slowest": "1"}
    return [Finding("slowest_span", Severity.COST, text, figures, "call-tree", options)]


def span_causes(selection: Selection) -> list[Finding]:
    found = span_findings(selection, _explain)
    return [*found[:1], *_outlier(selection), *found[1:]] if found else []


def task_causes(selection: Selection) -> list[Finding]:
    """For the kind of task that awaited most, outside any span."""
    profile, contexts = selection.recorded, selection.recorded.contexts
    if not selection.totals_by_name.get("await_time"):
        return []
    awaits = selection.scan.where(f"state = {State.AWAIT}")
    awaits = awaits.keeping("context", (contexts.span_name == NONE) & (contexts.task != NONE))
    found = profile.store.group(awaits, ["context"], time=total("time"))
    times = sum_by(contexts.task[found["context"]], found["time"], len(profile.tasks))
    if times.max(initial=0) <= selection.totals[0] * _NOTICEABLE_AWAITS:
        return []
    task = int(times.argmax())
    cause = _heaviest_line(
        profile, _events_in(selection, awaits.keeping("context", contexts.task == task))
    )
    text = f"Tasks of `{short_name(profile, profile.tasks.function[task])}` were suspended for "
    text += format_time(times[task])
    text += f"; {cause.share:.0%} of it {cause.words}." if cause else "."
    return [Finding("task", Severity.COST, text, {"await_time": times[task]}, "tasks")]
