"""Checks that a loaded recording holds together, so that views can trust it."""

from types import GenericAlias
from typing import get_args, get_type_hints

from cutaway.model.columnar import NONE
from cutaway.model.profile import EVENT_TABLES, ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.run import Run
from cutaway.model.scan import Aggregate, Scan, least, most
from cutaway.model.tree import Tree
from cutaway.model.units import Unit


def validate(profile: ProfileData) -> None:
    validate_tables(profile)
    for name in filter(profile.store.size, EVENT_TABLES):
        _validate_events(profile, name)


def validate_tables(profile: ProfileData) -> None:
    """Those that are in memory."""
    _validate_run(profile.run)
    tables = profile.tables()
    for name, table in tables.items():
        for column in table.schema():
            if target := column.metadata.get("refers_to"):
                ids = getattr(table, column.name)
                lowest = NONE if column.metadata["optional"] else 0
                if len(ids) and (ids.min() < lowest or ids.max() >= len(tables[target])):
                    raise ValueError(f"{name}.{column.name} refers to a missing row")
    if not set(profile.events.unit) <= {None, *Unit}:
        raise ValueError("an event has an unknown unit")
    _ = profile.tree.depth  # It refuses a cycle.
    _ = Tree(profile.retainers.parent).depth
    _ = Tree(profile.spans.parent).depth


def _validate_events(profile: ProfileData, table: str) -> None:
    references = [each for each in EVENT_TABLES[table].schema() if "refers_to" in each.metadata]
    asked: dict[str, Aggregate] = {}
    for name in (column.name for column in references):
        # DuckDB would answer for the plain column from the footers, which a file can forge.
        ids = f'xor("{name}", 0)'
        asked |= {f"low_{name}": least(ids), f"high_{name}": most(ids)}
        asked[f"lacks_{name}"] = most(f"{ids} IS NULL")
    found = profile.store.totals(Scan(table), **asked)
    for column in references:
        low, high, lacks = (found[f"{each}_{column.name}"] for each in ("low", "high", "lacks"))
        count = len(profile.tables()[column.metadata["refers_to"]])
        is_optional = column.metadata["optional"]
        if low < (NONE if is_optional else 0) or high >= count or (lacks and not is_optional):
            raise ValueError(f"{table}.{column.name} refers to a missing row")


def _validate_run(run: Run) -> None:
    for name, expected in get_type_hints(Run).items():
        value = getattr(run, name)
        if isinstance(expected, GenericAlias):
            is_right = isinstance(value, list) and all(
                isinstance(item, get_args(expected)) for item in value
            )
        else:
            is_right = isinstance(value, expected)
        if not is_right:
            raise ValueError(f"the manifest's {name} has the wrong type")
    if not run.methods or not set(run.methods) <= set(METHODS):
        raise ValueError(f"unknown methods {run.methods}")
