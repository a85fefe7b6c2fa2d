"""What the summary says of the time in which tasks were suspended."""

import numpy as np

from cutaway.methods.span_findings import short_name
from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.profile import ProfileData, Role
from cutaway.model.scan import total
from cutaway.model.sites import site_frames, site_lines
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.selection import Selection
from cutaway.tables.cells import line_cells
from cutaway.tables.finding import Finding, Severity

_MOST_FUNCTIONS, _NOTICEABLE_SHARE = 2, 0.1


def _has_users_line_in_task(profile: ProfileData) -> Array:
    """For each stack. A library's own task stands under whichever line runs the loop."""
    function, tree = profile.frames.function[profile.stacks.frame], profile.tree
    root = tree.nearest(np.isin(function, profile.tasks.function))
    users = tree.nearest((profile.functions.role == Role.USER)[function])
    result: Array = (users != NONE) & ((root == NONE) | (tree.depth[users] >= tree.depth[root]))
    return result


def suspensions(selection: Selection) -> list[Finding]:
    """For the user's functions whose own lines awaited most."""
    totals, profile = selection.totals_by_name, selection.recorded
    if totals.get("suspended_time", 0) <= totals["elapsed_time"] * _NOTICEABLE_SHARE:
        return []
    names = ("suspended_time", "ended_calls", "latency_sum")
    sums = selection.sums(["stack"], **{name: total(name) for name in names})
    frame, time = profile.remembered(site_frames)[sums["stack"]], sums["suspended_time"]
    time = time * _has_users_line_in_task(profile)[sums["stack"]]
    waiter, count = profile.frames.function[frame], len(profile.functions)
    of_waiters = sum_by(waiter, time, count) * (profile.functions.role == Role.USER)
    called = profile.frames.function[profile.stacks.frame[sums["stack"]]]
    calls, latency = (sum_by(called, sums[name], count) for name in names[1:])
    found = []
    for function in np.argsort(-of_waiters, kind="stable")[:_MOST_FUNCTIONS].tolist():
        if of_waiters[function] <= totals["suspended_time"] * _NOTICEABLE_SHARE:
            break
        line = np.bincount(
            profile.remembered(site_lines)[sums["stack"]], time * (waiter == function)
        )
        (location,) = line_cells(profile, np.array([line.argmax()]))["location"]
        text = f"`{short_name(profile, function)}` was suspended for "
        text += format_time(of_waiters[function])
        # An await that calls nothing probed stands on the function's first line.
        if profile.frames.line[line.argmax()] != profile.functions.first_line[function]:
            text += f", most at {location}"
        figures = {"suspended_time": of_waiters[function]}
        if calls[function]:
            figures["avg_latency"] = latency[function] // calls[function]
            text += f"; from start to end, {counted(calls[function], 'call')} took "
            text += format_time(figures["avg_latency"])
            text += " each, on average" if calls[function] > 1 else ""
        found.append(
            Finding(
                "suspended",
                Severity.COST,
                f"{text}.",
                figures,
                "functions",
                {"sort": "inclusive_suspended_time"},
            )
        )
    return found
