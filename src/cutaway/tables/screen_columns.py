"""The few columns that a screen shows by default."""

import pkgutil

from cutaway.model.event_names import CLOCK_EVENTS
from cutaway.model.registry import METHODS
from cutaway.query.selection import Selection


def ranking(selection: Selection, scope: str) -> str:
    return f"{scope}_{selection.measures[0].name}"


def measure_columns(selection: Selection, *scopes: str) -> list[str]:
    names = [ranking(selection, scope) for scope in scopes]
    columns = [column for name in names for column in (f"{name}_pct", name)]
    return columns + detail_columns(selection, scopes[0])


def event_columns(selection: Selection, scope: str) -> list[str]:
    """The counts of events other than clocks, and their CPI."""
    counts = [
        f"{scope}_{each.name}"
        for each in selection.measures
        if each.event and each.name.endswith("_events") and each.event not in CLOCK_EVENTS
    ]
    return [*counts, "inclusive_cpi" if scope == "inclusive" else "cpi"]


def detail_columns(selection: Selection, scope: str) -> list[str]:
    """What stands beside a ranking of this scope. States are parts of it, so they share it."""
    columns = [
        name for name in event_columns(selection, scope) if name != ranking(selection, scope)
    ]
    states = [
        f"exclusive_{each.name}" if scope == "exclusive" else each.name
        for each, total in zip(selection.measures, selection.totals, strict=True)
        if each.is_state and total > selection.totals[0] / 200
    ]
    brought = [
        name
        for each, total in zip(selection.measures, selection.totals, strict=True)
        for name in each.brings
        if total
    ]
    notable = [
        each.column(scope)
        for each in selection.measures
        if each.on_screen_if and pkgutil.resolve_name(each.on_screen_if)(selection)
    ]
    return [*columns, *states, *selection.method.screen_columns, *brought, *notable]


def telling_columns() -> set[str]:
    """A method's count, a line's number, and those that are shown only when they are the news."""
    counts = {name for method in METHODS.values() for name in method.screen_columns[:1]}
    notable = {
        each.column(scope)
        for method in METHODS.values()
        for each in method.measures
        for scope in ("inclusive", "exclusive")
        if each.on_screen_if
    }
    return {"line_number", "cpi", "inclusive_cpi"} | counts | notable


def state_titles() -> dict[str, str]:
    """By column. A state has its neighbours' scope and unit, so its title needs neither."""
    return {
        name: each.title.removesuffix(" Time")
        for method in METHODS.values()
        for each in method.measures
        if each.is_state
        for name in (each.name, f"exclusive_{each.name}")
    }


def split_columns(selection: Selection) -> list[str]:
    split = selection.query.split
    return [f"{split}_id", f"{split}_name"] if split else []
