"""The marks view."""

import numpy as np

from cutaway.model.columnar import NONE, lookup
from cutaway.model.scan import most
from cutaway.query.selection import Selection
from cutaway.tables.result import Draft
from cutaway.tables.stretches import amounts_between


def marks(selection: Selection) -> Draft:
    """Each row stands for the stretch up to the next."""
    profile, measure = selection.profile, selection.measures[0]
    moments = profile.store.totals(
        selection.scan, last=most("timestamp"), any_lacks=most("timestamp IS NULL")
    )
    table = profile.marks.take(np.argsort(profile.marks.timestamp, kind="stable"))
    last = max(
        profile.threads.end_time.max(initial=0),
        moments["last"],
        table.timestamp.max(initial=0),
    )
    times = np.r_[0, table.timestamp, last + 1]
    thread = np.r_[NONE, table.thread, NONE]
    cells = {
        "name": np.array(["start", *table.name, "end"], object),
        "begin_time": np.minimum(times, last),
        "end_time": np.append(np.minimum(times[1:], last), NONE),
        "duration": np.append(np.diff(np.minimum(times, last)), NONE),
        "thread_id": lookup(profile.threads.tid, thread),
        "thread_name": lookup(profile.threads.name, thread),
    }
    name = f"inclusive_{measure.name}"
    if profile.run.slice_time:
        selection.warnings.append("A store sums whole slices, so it has no cost between marks.")
    elif moments["any_lacks"] != 1:
        of_groups = amounts_between(
            profile.store, selection.events(), "group", [0], [measure.name], times
        )
        amounts = of_groups[0][measure.name]
        cells |= {
            name: np.append(amounts, [NONE]),
            f"{name}_pct": np.append(amounts * 100 / max(selection.totals[0], 1), NONE),
        }
    return Draft(
        cells, ["begin_time", "duration", f"{name}_pct", name, "thread_name", "name"], None
    )
