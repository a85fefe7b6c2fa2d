"""The marks view."""

import numpy as np

from cutaway.model.columnar import NONE, lookup
from cutaway.model.scan import most
from cutaway.query.selection import Selection
from cutaway.tables.cpi import cpi_of, has_cpi
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import event_columns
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
        names = [each.name for each in selection.measures if each == measure or each.event]
        amounts = amounts_between(profile.store, selection.events(), "group", [0], names, times)[0]
        cells |= {f"inclusive_{each}": np.append(amounts[each], [NONE]) for each in names}
        share = amounts[measure.name] * 100 / max(selection.totals[0], 1)
        cells[f"{name}_pct"] = np.append(share, NONE)
        if has_cpi(cells, "inclusive_"):
            cells["inclusive_cpi"] = cpi_of(cells, "inclusive_")
    measured = dict.fromkeys([f"{name}_pct", name, *event_columns(selection, "inclusive")])
    return Draft(cells, ["begin_time", "duration", *measured, "thread_name", "name"], None)
