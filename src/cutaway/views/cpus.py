"""The cpus view."""

import numpy as np

from cutaway.model.columnar import NONE, sum_by
from cutaway.model.methods import SAMPLES, TIME
from cutaway.model.profile import EVENT_TABLES
from cutaway.query.selection import Selection
from cutaway.tables.cpi import cpi_of, has_cpi
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import event_columns


def cpus(selection: Selection) -> Draft:
    table, filters = selection.profile.cpus, selection.query.filters
    has_cpu = "cpu" in EVENT_TABLES[selection.method.table].of().columns()
    events = selection.sums(["cpu"]) if has_cpu else {}
    sampled = events.get("cpu", table.cpu[:0])
    is_known = sampled != NONE
    numbers, row = np.unique(np.append(table.cpu, sampled[is_known]), return_inverse=True)
    cells = {"cpu": numbers}
    if len(table) and not filters.has_window:
        busy, idle = (
            sum_by(row[: len(table)], time, len(numbers))
            for time in (table.busy_time, table.idle_time)
        )
        whole = np.maximum(busy + idle, 1)
        cells |= {"busy_time": busy, "idle_time": idle}
        cells |= {
            f"{name}_pct": np.where(busy + idle, 100 * time / whole, NONE)
            for name, time in (("busy", busy), ("idle", idle))
        }
    elif selection.profile.run.slice_time:
        selection.warnings.append("A store keeps no processor numbers.")
    else:
        selection.warnings.append(
            "Busy and idle time are known only for the whole of a run that Cutaway recorded."
        )
    if events and TIME in selection.measures:
        cells["recorded_time"] = sum_by(row[len(table) :], events["time"][is_known], len(numbers))
    if events and SAMPLES in selection.measures:
        cells["exclusive_samples"] = sum_by(
            row[len(table) :], events["samples"][is_known], len(numbers)
        )
    for name in [each.name for each in selection.measures if each.event and events]:
        cells[f"exclusive_{name}"] = sum_by(row[len(table) :], events[name][is_known], len(numbers))
    if has_cpi(cells, "exclusive_"):
        cells["cpi"] = cpi_of(cells, "exclusive_")
    chosen = np.isin(numbers, filters.cpu or numbers)
    return Draft(
        {name: values[chosen] for name, values in cells.items()},
        [
            "cpu",
            "busy_pct",
            "idle_pct",
            "busy_time",
            "idle_time",
            "recorded_time",
            "exclusive_samples",
            *event_columns(selection, "exclusive"),
        ],
        None,
    )
