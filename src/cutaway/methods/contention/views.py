"""The resources, holders and waits views."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, max_by, sum_by
from cutaway.model.profile import Outcome, Profile
from cutaway.model.sites import site_frames
from cutaway.model.units import format_time
from cutaway.query.owners import thread_columns
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, line_cells, percent, place_cells, take
from cutaway.tables.event_cells import stack_text, thread_cells
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import split_columns
from cutaway.tables.source_text import SourceText


def resource_cells(profile: Profile, resource: Array) -> Cells:
    table = profile.resources
    place = place_cells(profile, np.full(len(table), NONE), table.source, table.line)
    cells = {
        "resource_id": np.arange(len(table)) + 1,
        "resource_name": table.name,
        "resource_kind": table.kind,
        "resource_location": place["location"],
    }
    return take(cells, resource)


def resources(selection: Selection) -> Draft:
    profile, events = selection.profile, selection.events()
    first, row = distinct(selection.groups_of(events["thread"]), events["resource"])
    resource, blocked = events["resource"][first], events["blocked_time"]
    cells = thread_cells(profile, row, events["thread"], blocked, len(first))
    cells |= resource_cells(profile, resource)
    cells["source_file"] = lookup(profile.sources.path, profile.resources.source[resource])
    cells["line_number"] = profile.resources.line[resource]
    for measure, total in zip(selection.measures, selection.totals, strict=True):
        cells[measure.name] = sum_by(row, events[measure.name], len(first))
        cells[f"{measure.name}_pct"] = percent(cells[measure.name], total)
    cells["longest_wait"] = max_by(row, blocked, len(first))
    on_screen = ["blocked_time_pct", "blocked_time", "contentions", "longest_wait", "thread_count"]
    on_screen += [*split_columns(selection), "resource_kind", "resource_name", "resource_location"]
    return Draft(cells, on_screen, "blocked_time")


def holders(selection: Selection) -> Draft:
    """Filters on threads and stacks apply to the holder's."""
    profile, events = selection.profile, selection.events("holds")
    frames, frame = profile.frames, selection.recorded.remembered(site_frames)[events["stack"]]
    group = selection.groups_of(events["thread"])
    first, row = distinct(group, events["resource"], frames.function[frame], frames.line[frame])
    caused = sum_by(row, events["blocked_time"], len(first))
    cells = thread_cells(profile, row, events["thread"], events["blocked_time"], len(first))
    cells |= resource_cells(profile, events["resource"][first]) | line_cells(profile, frame[first])
    cells |= {
        "caused_blocked_time": caused,
        "caused_blocked_time_pct": percent(caused, caused.sum()),
        "caused_contentions": sum_by(row, events["contentions"], len(first)),
        "source_text": SourceText(profile).of_frames(frame[first]),
    }
    resource = np.unique(events["resource"])
    waited, held = (
        table.blocked_time[np.isin(table.resource, resource)].sum()
        for table in (profile.whole("waits"), profile.whole("holds"))
    )
    if waited - held > waited / 100:
        selection.warnings.append(f"{format_time(waited - held)} of waiting has no known holder.")
    on_screen = ["caused_blocked_time_pct", "caused_blocked_time", "resource_name", "thread_names"]
    totals = {measure.name: int(events[measure.name].sum()) for measure in selection.measures}
    return Draft(
        cells, [*on_screen, "function_name", "location"], "caused_blocked_time", totals=totals
    )


def wait_cells(selection: Selection, events: Cells) -> Cells:
    profile, site = selection.profile, selection.recorded.remembered(site_frames)
    holder = line_cells(profile, lookup(site, events["holder_stack"]))
    return {
        "begin_time": events["timestamp"],
        "end_time": events["end_time"],
        "duration": events["blocked_time"],
        "outcome": np.array([each.name.lower() for each in Outcome], object)[events["outcome"]],
        **take(thread_columns(profile), events["thread"]),
        "unique_thread_id": events["thread"] + 1,
        **resource_cells(profile, events["resource"]),
        **line_cells(profile, site[events["stack"]]),
        "holder_thread_id": lookup(profile.threads.tid, events["holder"]),
        "holder_thread_name": lookup(profile.threads.name, events["holder"]),
        "holder_function_name": holder["function_name"],
        "holder_location": holder["location"],
        "stack": stack_text(selection, events["stack"]),
        "holder_stack": stack_text(selection, events["holder_stack"]),
    }


def waits(selection: Selection) -> Draft:
    events = selection.events()
    cells = wait_cells(selection, take(events, np.argsort(events["timestamp"], kind="stable")))
    on_screen = ["begin_time", "duration", "thread_name", "resource_name", "location"]
    on_screen += ["holder_thread_name", "holder_location", "outcome"]
    return Draft(cells, on_screen, None)
