"""How far a recording can be trusted."""

from dataclasses import dataclass

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.methods.coverage import TOLERANCE, column_total, is_under
from cutaway.model.profile import Marker, ProfileData
from cutaway.model.scan import Scan, total
from cutaway.query.filters import Filters
from cutaway.query.grouping import filtered
from cutaway.query.query import Query
from cutaway.query.selection import Selection

_FEWEST_EVENTS, _MANY_CUT = 20, 0.1
_SOURCES_OF_NAMES = {
    "[generated code]": "only the runtime that made it can name it, in /tmp/perf-PID.map",
    "[kernel]": "/proc/kallsyms did not name them to this user",
}


@dataclass
class SelfCheck:
    """Of the whole run, whatever the filters. Waiting for work counts only where it is shown."""

    events: int
    """Samples, contentions or the like."""
    samples: int
    recorded_cpu_time: int | None
    """What was observed: neither what was estimated nor what stands as `[not sampled]`."""
    estimated_cpu_time: int
    """What was added to the samples that were observed."""
    kernel_cpu_time: int | None
    lost_samples: int
    """With the other records that did not fit."""
    cut_stacks: int
    unnamed_frames: int
    """Samples that were executing in a function without a name."""
    unfollowed_processes: int


def check(selection: Selection) -> SelfCheck:
    profile, method, warnings = selection.recorded, selection.method, selection.warnings
    run, shown = profile.run, selection.shown_in("mixed")
    leaf = shown.profile.frames.function[shown.frame][shown.node_of_stack]
    is_unnamed, is_cut = shown.profile.functions.is_unnamed[leaf], is_under(profile, Marker.CUT)
    filters = selection.query.filters
    unfiltered = Query(filters=Filters(waits="all" if filters.resource else filters.waits))
    events = filtered(profile, method, unfiltered, method.table)
    doubtful = profile.store.group(
        events.keeping("stack", is_unnamed | is_cut),
        ["stack"],
        weight=total(method.count.name),
    )
    stack, weight = doubtful["stack"], doubtful["weight"]
    leaf, is_unnamed, is_cut = leaf[stack], is_unnamed[stack], is_cut[stack]
    coverage = analysis_of(method).coverage(profile)
    sampled_tables = [each.table for each in profile.methods if each.is_sampled]
    known = selection.totals_by_name if not selection.scan.steps else {}
    result = SelfCheck(
        events=known.get(method.count.name) or column_total(profile, events, method.count.name),
        samples=sum(column_total(profile, Scan(table), "samples") for table in sampled_tables),
        recorded_cpu_time=coverage.observed,
        estimated_cpu_time=coverage.estimated,
        kernel_cpu_time=run.kernel_cpu_time,
        lost_samples=run.lost_records,
        cut_stacks=int(weight[is_cut].sum()),
        unnamed_frames=int(weight[is_unnamed].sum()),
        unfollowed_processes=run.unfollowed_processes,
    )
    unnamed_in = np.bincount(shown.profile.functions.module[leaf], weight * is_unnamed, 1)
    if unnamed_in.max() > max(result.events * TOLERANCE, _FEWEST_EVENTS):
        warnings.append(
            _about_names(
                shown.profile, int(unnamed_in.argmax()), result.unnamed_frames / result.events
            )
        )
    if result.cut_stacks > max(result.events * _MANY_CUT, _FEWEST_EVENTS):
        warnings.append(
            f"{result.cut_stacks / result.events:.0%} of the stacks could not be followed to their "
            f"start. They stand under {Marker.CUT}, so their outer callers show too little."
        )
    warnings += coverage.warnings
    return result


def _about_names(profile: ProfileData, module: int, share: float) -> str:
    name = profile.modules.name[module]
    remedy = _SOURCES_OF_NAMES.get(name)
    if not remedy and not profile.run.is_imported and not name.startswith(("[", "linux-vdso")):
        remedy = "no symbols were found for them, in that file or in a debug file"
    text = f"{share:.0%} of the stacks end in functions without names, most in {name}"
    return f"{text}; {remedy}." if remedy else f"{text}."
