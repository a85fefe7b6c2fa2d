"""Checks that a loaded recording holds together, so that views can trust it."""

from types import GenericAlias
from typing import get_args, get_type_hints

from cutaway.model.columnar import NONE
from cutaway.model.profile import EVENT_TABLES, ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.run import Run
from cutaway.model.scan import Scan, most
from cutaway.model.units import Unit


def validate(profile: ProfileData) -> None:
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
    for name in EVENT_TABLES:
        _validate_events(profile, name)


def _validate_events(profile: ProfileData, table: str) -> None:
    faults = {}
    for column in EVENT_TABLES[table].schema():
        if target := column.metadata.get("refers_to"):
            # DuckDB would answer for the plain column from the footers, which a file can forge.
            ids, count = f'xor("{column.name}", 0)', len(profile.tables()[target])
            is_needed = not column.metadata["optional"]
            faults[column.name] = most(
                f"coalesce({ids} NOT BETWEEN 0 AND {count - 1}, {is_needed})"
            )
    for name, is_faulty in profile.store.totals(Scan(table), **faults).items():
        if is_faulty == 1:
            raise ValueError(f"{table}.{name} refers to a missing row")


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
