"""Checks that a loaded recording holds together, so that views can trust it."""

from types import GenericAlias
from typing import get_args, get_type_hints

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.profile import Profile
from cutaway.model.registry import METHODS
from cutaway.model.run import Run
from cutaway.model.units import Unit


def validate(profile: Profile) -> None:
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
    if np.any(profile.stacks.parent >= np.arange(len(profile.stacks))):
        raise ValueError("a stack comes before its caller")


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
