"""The marks view."""

import numpy as np

from cutaway.model.columnar import NONE, lookup
from cutaway.query.selection import Selection
from cutaway.tables.result import Draft
from cutaway.tables.stretches import amounts_between


def marks(selection: Selection) -> Draft:
    """Each row stands for the stretch up to the next."""
    profile, events, measure = selection.profile, selection.events(), selection.measures[0]
    table = profile.marks.take(np.argsort(profile.marks.timestamp, kind="stable"))
    last = max(
        profile.threads.end_time.max(initial=0),
        events["timestamp"].max(initial=0),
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
    if not np.any(events["timestamp"] == NONE):
        amounts = amounts_between(events, slice(None), events[measure.name], times)
        cells |= {
            name: np.append(amounts, [NONE]),
            f"{name}_pct": np.append(amounts * 100 / max(selection.totals[0], 1), NONE),
        }
    return Draft(
        cells, ["begin_time", "duration", f"{name}_pct", name, "thread_name", "name"], None
    )
