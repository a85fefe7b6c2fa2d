"""Collects the tables that describe code, for everything that makes a profile."""

from typing import Any

from cutaway.model.columnar import Array, ColumnBuilder, TableBuilder
from cutaway.model.profile import (
    Frames,
    Functions,
    Kind,
    Marker,
    Modules,
    Role,
    Sources,
    Stacks,
)
from cutaway.model.tree import Tree


class CodeBuilder:
    def __init__(self, frames: ColumnBuilder[Frames] | None = None) -> None:
        self.modules = TableBuilder(Modules)
        self.sources = TableBuilder(Sources)
        self.functions = TableBuilder(Functions)
        self.frames = frames or TableBuilder(Frames)

    def marker(self, marker: Marker) -> int:
        """A marker's frame. Each is a module too, so that no module's total includes it."""
        module = self.modules.add(name=marker.value, package=marker.value)
        function = self.functions.add(
            name=marker.value, module=module, kind=Kind.MARKER.value, role=Role.LIBRARY.value
        )
        return self.frames.add(function=function)

    def finish(self) -> dict[str, Any]:
        """The tables, as arguments for ProfileData."""
        return {
            "modules": self.modules.finish(),
            "sources": self.sources.finish(),
            "functions": self.functions.finish(),
            "frames": self.frames.finish(),
        }


def distinct_stacks(parent: Array, frame: Array) -> tuple[Stacks, Array]:
    """Stacks with no repeats and parents first, and the new id of each given one."""
    tree, old, new = Tree(parent).merged(frame)
    return Stacks.of(parent=tree.parent, frame=frame[old]), new
