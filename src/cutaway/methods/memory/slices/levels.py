"""Live and resident bytes over time, from slices that each give a level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cutaway.methods.memory.sums import whole_run_by_site, without_arenas
from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, total
from cutaway.query.filters import Filters
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells

_MOST_MOMENTS = 100_000


def is_of_whole_processes(filters: Filters) -> bool:
    """A label may be only a block's, and then no resident bytes have it."""
    filters = replace(filters, start=None, end=None, last=None)
    return replace(filters, process=(), label=(), own_stacks=None) == Filters()


def window_of(selection: Selection) -> tuple[int, int]:
    """Cut to the time that the slices cover."""
    start, end = selection.query.filters.window
    processes = selection.recorded.processes
    end = min(end, int(processes.end_time.max(initial=0)))
    start = max(start, int(processes.begin_time.min(initial=end)))
    return start, max(end, start + 1)


def levels_at(
    profile: ProfileData, scan: Scan, moments: Array, layers: int, columns: Sequence[str]
) -> Cells:
    """For each column, its sum over the slices that cover each of some evenly spaced moments, with
    a row for each `layer` of the scan. Hosts need not cut their slices at the same times."""
    count = len(moments)
    step = max((moments[-1] - moments[0]) / max(count - 1, 1), 1)

    def first_after(time: str) -> str:
        """Half a nanosecond keeps rounding from moving a slice that ends at a moment."""
        place = f"floor(({time} + 0.5 - {moments[0]}) / {step}) + 1"
        return f"least(greatest({place}, 0), {count})::INTEGER"

    scan = scan.adding(reached=first_after("timestamp"), passed=first_after("end_time"))
    found = profile.store.group(
        scan.where("reached < passed"),
        ["layer", "reached", "passed"],
        **{name: total(name) for name in columns},
    )
    result = {}
    for name in columns:
        steps = np.zeros((layers, count + 1), np.int64)
        np.add.at(steps, (found["layer"], found["reached"]), found[name])
        np.subtract.at(steps, (found["layer"], found["passed"]), found[name])
        result[name] = steps.cumsum(axis=1)[:, :count]
    return result


def sliced_footprint_cells(selection: Selection, count: int) -> Cells:
    """The highest sums in each of so many stretches of time. They are blank where no slice is."""
    if not is_of_whole_processes(selection.query.filters):
        raise CutawayError(
            "footprints are of whole processes; use --process, --label and times only"
        )
    profile, (start, end) = selection.recorded, window_of(selection)
    assert profile.run.slice_time
    # Two moments for each slice, so that none falls between them.
    each = -(-min(2 * (end - start) // profile.run.slice_time + 1, _MOST_MOMENTS) // count)
    moments = np.linspace(start, end, count * each + 1).astype(np.int64)
    scan = without_arenas(profile, whole_run_by_site(selection)).adding(layer="0", row_count="1")
    found = levels_at(profile, scan, moments[1:], 1, ["live_bytes", "resident_bytes", "row_count"])
    live, resident, rows = (levels.reshape(count, each).max(axis=1) for levels in found.values())
    return {
        "begin_time": moments[:-1:each],
        "end_time": moments[each::each],
        "live_bytes": np.where(rows > 0, live, NONE),
        "resident_bytes": np.where(resident > 0, resident, NONE),
    }
