"""The type of each block, and the stack that it counts under."""

import json

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.ingest.stacks import marker_stack
from cutaway.methods.memory.arenas import arena_owner
from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.profile import ARENA_PREFIX, Marker, Types
from cutaway.model.text import decode
from cutaway.spool.facts import ObjectType
from cutaway.spool.records import Allocator

_ALLOCATOR_NAMES: dict[int, str] = {each: each.name.lower() for each in Allocator} | {
    Allocator.PYMEM: "PyMem_Malloc",
    Allocator.PYOBJECT: "PyObject_Malloc",
    Allocator.RESERVATION: "mmap",
    Allocator.ATTRIBUTES: "__dict__",
}
_LONGEST_CHAIN_OF_NEW = 4


class BlockTypes:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        names = (json.loads(content) for content in intake.journal.logged("type_names"))
        self._rows: dict[str, int] = {name: row for row, name in enumerate(names)}

    def table(self) -> Types:
        return Types.of(name=list(self._rows))

    def classify(self, stack: Array, type_id: Array) -> tuple[Array, Array]:
        """Rows of stacks and of types."""
        stack, type_id = self._without_operator_new(stack.copy(), type_id.copy())
        first, position = distinct(type_id)
        type_rows = [self.row(self._name(each)) for each in type_id[first].tolist()]
        type_row = np.array(type_rows, np.int32)[position]
        mappings = np.flatnonzero((type_id == Allocator.MMAP) | (type_id == Allocator.RESERVATION))
        first, kind = distinct(stack[mappings], type_id[mappings])
        owners = [
            arena_owner(
                self._intake.stacks.places(stack[row]), type_id[row] == Allocator.RESERVATION
            )
            for row in mappings[first]
        ]
        arena_type = np.array(
            [self.row(ARENA_PREFIX + name) if name else NONE for name in owners], int
        )[kind]
        arenas = mappings[arena_type != NONE]
        stack[arenas], type_row[arenas] = (
            marker_stack(Marker.ARENAS),
            arena_type[arena_type != NONE],
        )
        return stack, type_row

    def _without_operator_new(self, stack: Array, type_id: Array) -> tuple[Array, Array]:
        """The usual one is seen as its call of malloc. One overload may call another."""
        stacks = self._intake.stacks
        rows = np.flatnonzero(
            np.isin(type_id, [Allocator.MALLOC, Allocator.MEMALIGN, Allocator.NEW])
        )
        for _ in range(_LONGEST_CHAIN_OF_NEW):
            rows = rows[stacks.ends_in(stack[rows], lambda name: name.startswith("operator new"))]
            rows = rows[stacks.parent[stack[rows]] != NONE]
            stack[rows], type_id[rows] = stacks.parent[stack[rows]], Allocator.NEW
        return stack, type_id

    def _name(self, type_id: int) -> str:
        if fact := self._intake.facts.by(ObjectType, "id").get(type_id):
            return decode(fact.name)
        return _ALLOCATOR_NAMES.get(type_id, "[unknown]")

    def row(self, name: str) -> int:
        if name not in self._rows:
            self._rows[name] = len(self._rows)
            self._intake.journal.log("type_names", json.dumps(name).encode())
        return self._rows[name]
