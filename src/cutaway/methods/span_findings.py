"""What any method's summary says of requests, jobs and tests."""

from collections.abc import Callable

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.context_matching import has_single_spans, span_tree
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import function_cells, take
from cutaway.tables.context_sums import sums_by_row
from cutaway.tables.finding import Finding, Severity
from cutaway.tables.span_figures import kept_spans, latency_cells

_MOST_NAMES, _FAINTEST_NAME = 3, 0.02
_FEWEST_FOR_PERCENTILE = 20
_NOTICEABLE_SHARE_OF_RUN = 0.05
_SHORTEST_WAIT, _LITTLE_CPU = 100_000_000, 0.2

Explain = Callable[[Selection, Array], str]
"""Finishes the sentence about some spans of one name, from their rows."""


def short_name(profile: ProfileData, function: int) -> str:
    functions = profile.functions
    module = profile.modules.name[functions.module[function]]
    return str(functions.name[function].removeprefix(f"{module}.").rpartition("<locals>.")[2])


def span_label(profile: ProfileData, name: int) -> str:
    """Such as "`checkout` (shop.py:31)"."""
    names, function = profile.span_names, profile.span_names.function[name]
    if function == NONE or profile.functions.source[function] == NONE:
        return f"`{names.name[name]}`"
    (location,) = function_cells(profile, np.array([function]))["location"]
    if names.kind[name] == "block":  # Only its function is recorded, and not its own line.
        return f"`{names.name[name]}` (in `{short_name(profile, function)}`, {location})"
    return f"`{short_name(profile, function)}` ({location})"


def span_findings(selection: Selection, explain: Explain | None = None) -> list[Finding]:
    """For the names that took most time. Without `explain`, one note stands for all."""
    profile, rows = selection.recorded, kept_spans(selection)
    if not len(rows):
        return []
    cells, found = latency_cells(selection, rows), []
    total = cells["total_latency"]
    for name in np.argsort(-total, kind="stable")[: _MOST_NAMES if explain else 1].tolist():
        if not cells["count"][name] or total[name] < total.max() * _FAINTEST_NAME:
            break
        figures = {key: int(values[0]) for key, values in take(cells, np.array([name])).items()}
        text = f"{span_label(profile, name)}: {_in_figures(figures, profile.span_names.kind[name])}"
        of_name = rows[profile.spans.span_name[rows] == name]
        text += (explain or _if_mostly_waiting)(selection, of_name)
        matters = explain and total[name] > (profile.run.wall_time or 0) * _NOTICEABLE_SHARE_OF_RUN
        found.append(
            Finding(
                "span",
                Severity.COST if matters else Severity.NOTE,
                text,
                figures,
                "call-tree",
                {"span": profile.span_names.name[name]},
            )
        )
    if more := int(np.count_nonzero(cells["count"])) - len(found):
        text = f"--view spans has {counted(more, 'more name')}."
        found.append(Finding("more_spans", Severity.NOTE, text, {"count": more}, "spans"))
    return found


def _if_mostly_waiting(selection: Selection, rows: Array) -> str:
    """The slowest spans may have no part in a recording of CPU time."""
    profile = selection.recorded
    is_all_cpu = selection.method.name == "cpu" and selection.query.filters == Filters()
    latency = profile.spans.latency[rows].sum()
    if not (is_all_cpu and selection.measures[0].name == "time" and has_single_spans(profile)):
        return "."
    own = sums_by_row(selection, profile.contexts.span, len(profile.spans))
    time = profile.remembered(span_tree).subtree_sums(own)[rows, 0].sum()
    if latency < _SHORTEST_WAIT or time > latency * _LITTLE_CPU:
        return "."
    used = f"only {format_time(time)} of" if time else "no"
    return f", with {used} CPU recorded; `cutaway record --method wall` shows the waiting."


def _in_figures(figures: dict[str, int], kind: str) -> str:
    text = counted(figures["count"], kind)
    text += f" ({figures['open_count']:,} not ended)" if figures["open_count"] else ""
    if figures["count"] >= _FEWEST_FOR_PERCENTILE:
        return f"{text}, p99 {format_time(figures['p99_latency'])}"
    if figures["count"] > 1:
        return f"{text}, median {format_time(figures['p50_latency'])}"
    return f"{text} of {format_time(figures['max_latency'])}"
