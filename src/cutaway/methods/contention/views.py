"""The resources, holders and waits views."""

from collections.abc import Callable

import numpy as np

from cutaway.methods.contention.single_waits import IS_SUMMED, LONGEST_WAIT, single_waits
from cutaway.model.columnar import NONE, Array, distinct, lookup, max_by, sum_by
from cutaway.model.profile import Outcome, ProfileData
from cutaway.model.scan import Scan, most, total
from cutaway.model.sites import site_frames, site_lines
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.grouping import sums_of
from cutaway.query.owners import thread_columns
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, percent, place_cells, take
from cutaway.tables.event_cells import stack_text, thread_cells
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import split_columns
from cutaway.tables.shape import sortable
from cutaway.tables.source_text import SourceText

_TIMES = {"begin_time": "timestamp", "end_time": "end_time", "duration": "blocked_time"}


def blocked_in(profile: ProfileData, scan: Scan) -> int:
    return profile.store.totals(scan, time=total("blocked_time"))["time"]


def resource_cells(profile: ProfileData, resource: Array) -> Cells:
    table = profile.resources
    place = place_cells(profile, np.full(len(table), NONE), table.source, table.line)
    cells = {
        "resource_id": np.arange(len(table)) + 1,
        "resource_name": table.name,
        "resource_kind": table.kind,
        "resource_location": place["location"],
        "measured": np.where(table.is_sampled, "sampled", "exact").astype(object),
    }
    return take(cells, resource)


def _about_sampled(selection: Selection, resource: Array) -> list[str]:
    """Warns if any of these is sampled, and then gives the column that says which."""
    if not selection.profile.resources.is_sampled[resource].any():
        return []
    selection.warnings.append(
        "A sampled wait's time is an estimate, and its holder is not known. Waits that fall "
        "between two polls are not counted, though their time is allowed for."
    )
    return ["measured"]


def resources(selection: Selection) -> Draft:
    profile, longest = selection.profile, most(LONGEST_WAIT)
    events = selection.sums(["thread", "resource"], **sums_of(selection.measures), longest=longest)
    first, row = distinct(selection.groups_of(events["thread"]), events["resource"])
    resource, blocked = events["resource"][first], events["blocked_time"]
    cells = thread_cells(profile, row, events["thread"], blocked, len(first))
    cells |= resource_cells(profile, resource)
    cells["source_file"] = lookup(profile.sources.path, profile.resources.source[resource])
    cells["line_number"] = profile.resources.line[resource]
    for measure, whole in zip(selection.measures, selection.totals, strict=True):
        cells[measure.name] = sum_by(row, events[measure.name], len(first))
        cells[f"{measure.name}_pct"] = percent(cells[measure.name], whole)
    cells["longest_wait"] = np.minimum(
        max_by(row, events["longest"], len(first)), cells["blocked_time"]
    )
    if profile.run.slice_time:
        selection.warnings.append("In a store, locks with the same name and place count as one.")
    on_screen = ["blocked_time_pct", "blocked_time", "contentions", "longest_wait", "thread_count"]
    on_screen += [*split_columns(selection), "resource_kind", "resource_name", "resource_location"]
    on_screen += _about_sampled(selection, resource)
    return Draft(cells, on_screen, "blocked_time")


def holders(selection: Selection) -> Draft:
    """Filters on threads and stacks apply to the holder's."""
    profile, store = selection.profile, selection.recorded.store
    events = store.group(
        selection.events("holds"), ["thread", "stack", "resource"], **sums_of(selection.measures)
    )
    frame, line = (
        selection.recorded.remembered(each)[events["stack"]] for each in (site_frames, site_lines)
    )
    group = selection.groups_of(events["thread"])
    first, row = distinct(group, events["resource"], line)
    caused = sum_by(row, events["blocked_time"], len(first))
    cells = thread_cells(profile, row, events["thread"], events["blocked_time"], len(first))
    cells |= resource_cells(profile, events["resource"][first]) | line_cells(profile, frame[first])
    cells |= {
        "caused_blocked_time": caused,
        "caused_blocked_time_pct": percent(caused, caused.sum()),
        "caused_contentions": sum_by(row, events["contentions"], len(first)),
        "source_text": SourceText(profile).of_frames(frame[first]),
    }
    is_listed = np.isin(np.arange(len(profile.resources)), events["resource"])
    waited, held = (
        blocked_in(profile, Scan(table).keeping("resource", is_listed))
        for table in ("waits", "holds")
    )
    if waited - held > waited / 100:
        selection.warnings.append(f"{format_time(waited - held)} of waiting has no known holder.")
    on_screen = ["caused_blocked_time_pct", "caused_blocked_time", "resource_name", "thread_names"]
    totals = {measure.name: int(events[measure.name].sum()) for measure in selection.measures}
    return Draft(
        cells, [*on_screen, "function_name", "location"], "caused_blocked_time", totals=totals
    )


def _cells_by_column(selection: Selection) -> dict[str, Callable[[Array], Cells]]:
    """What is shown of each column of a wait that holds an id."""
    profile, site = selection.profile, selection.recorded.remembered(site_frames)
    outcomes = np.array([each.name.lower() for each in Outcome], object)

    host = profile.processes.host[profile.threads.process]

    def of_holder_stack(stack: Array) -> Cells:
        place = line_cells(profile, lookup(site, stack))
        return {
            "holder_function_name": place["function_name"],
            "holder_location": place["location"],
            "holder_stack": stack_text(selection, stack),
        }

    return {
        "outcome": lambda outcome: {"outcome": outcomes[outcome]},
        "thread": lambda ids: (
            take(thread_columns(profile), ids) | {"unique_thread_id": ids + 1, "host": host[ids]}
        ),
        "resource": lambda ids: resource_cells(profile, ids),
        "stack": lambda ids: line_cells(profile, site[ids]) | {"stack": stack_text(selection, ids)},
        "holder": lambda ids: {
            "holder_thread_id": lookup(profile.threads.tid, ids),
            "holder_thread_name": lookup(profile.threads.name, ids),
        },
        "holder_stack": of_holder_stack,
    }


def wait_cells(selection: Selection, events: Cells) -> Cells:
    cells = {name: events[column] for name, column in _TIMES.items()}
    for column, cells_of in _cells_by_column(selection).items():
        cells |= cells_of(events[column])
    return cells


def _ranked(selection: Selection, scan: Scan, name: str) -> Scan:
    """Adds `rank`, which sorts as that column of the view does, and is NULL where it is blank."""
    for column, cells_of in _cells_by_column(selection).items():
        if name in cells_of(np.zeros(0, np.int32)):
            ids = selection.sums([column])[column]
            ids = ids[ids != NONE]
            rank = np.full(ids.max(initial=0) + 1, NONE)
            rank[ids] = sortable(cells_of(ids)[name])
            return scan.looking_up(column, rank=rank).adding(rank=f"nullif(rank, {NONE})")
    # A name that the view lacks is refused later.
    return scan.adding(rank=_TIMES.get(name, "timestamp"))


def _about_summed(selection: Selection) -> list[str]:
    summed = selection.recorded.store.totals(
        selection.scan.where(IS_SUMMED), count=total("contentions"), time=total("blocked_time")
    )
    text = (
        f"A store keeps only each slice's longest waits. It has {counted(summed['count'], 'other')}"
        f", {format_time(summed['time'])} in all, as sums in the other views."
    )
    return [text] if summed["count"] else []


def waits(selection: Selection) -> Draft:
    """Only the rows within the limit are read."""
    store, query = selection.recorded.store, selection.query
    name, _, direction = (query.sort or "begin_time:asc").partition(":")
    order = f"rank {'ASC' if direction == 'asc' else 'DESC'} NULLS LAST, timestamp, thread"
    scan = single_waits(selection.recorded, selection.scan)
    events = store.rows(_ranked(selection, scan, name), order=order, limit=query.limit)
    cells = wait_cells(selection, events)
    left_out = store.totals(scan, rows=total("1"))["rows"] - len(events["thread"])
    if selection.recorded.run.slice_time:
        selection.warnings.extend(_about_summed(selection))
    has_hosts = len(set(selection.recorded.processes.host)) > 1
    on_screen = ["begin_time", "duration", *["host", "process_id"] * has_hosts]
    on_screen += ["thread_name", "resource_name", "location"]
    on_screen += ["holder_thread_name", "holder_location", "outcome"]
    on_screen += _about_sampled(selection, events["resource"])
    return Draft(cells, on_screen, None, rows_left_out=left_out)
