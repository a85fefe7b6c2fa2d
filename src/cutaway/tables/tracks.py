"""A timeline in the making, to which each method adds its tracks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.methods import Method
from cutaway.model.scan import total
from cutaway.model.units import Unit
from cutaway.query.selection import Selection
from cutaway.tables.stretches import amounts_between

MOST_THREADS = 60

Layers = dict[str, list[int]]
"""For each thing that is drawn, its amount in each stretch."""


class Line(TypedDict):
    location: str
    source_text: str | None
    function_id: int
    line_number: int | None


class Track(NamedTuple):
    kind: str
    """thread, tasks (those of a thread), resource or memory."""
    number: int
    name: str
    detail: str
    unit: Unit
    layers: Layers
    lines: Mapping[str, Line] = {}
    """For the layers that stand for a line of code."""


def heaviest(selection: Selection, by: str) -> list[int]:
    """The values of a column that have events with a time, heaviest first."""
    scan = selection.scan.where("timestamp IS NOT NULL")
    found = selection.recorded.store.group(
        scan, [by], cost=total(f'"{selection.measures[0].name}"')
    )
    return list(found[by][np.lexsort((found[by], -found["cost"]))].tolist())


@dataclass
class Timeline:
    chosen: Selection
    """Of the method that was asked for, over the whole run."""
    selection_of: Callable[[Method], Selection]
    """The same for another method."""
    bounds: Array
    """The edges of the stretches."""
    thread_layers: dict[int, Layers] = field(default_factory=dict)
    tracks: list[Track] = field(default_factory=list)
    """Those above the threads'."""
    locks_left_out: int = 0

    def layers(
        self, selection: Selection, by: str, keys: list[int], columns: dict[str, str]
    ) -> dict[int, Layers]:
        """For each of these values of the column `by`. `columns` gives each layer's amounts."""
        store, amounts = selection.recorded.store, list(columns.values())
        found = amounts_between(store, selection.scan, by, keys, amounts, self.bounds)
        return {
            key: {layer: sums[column].tolist() for layer, column in columns.items()}
            for key, sums in found.items()
        }

    def add_to_threads(
        self, selection: Selection, threads: list[int], columns: dict[str, str]
    ) -> None:
        """The threads come heaviest first."""
        for thread, layers in self.layers(
            selection, "thread", threads[:MOST_THREADS], columns
        ).items():
            self.thread_layers.setdefault(thread, {}).update(layers)
