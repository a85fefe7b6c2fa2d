"""Cython and numba make several native functions of one that the author wrote, and one calls the
next. They are to read as one call."""

import numpy as np

from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array

_MOST_LAYERS = 4


class Wrappers:
    def __init__(self) -> None:
        self._frames: set[int] = set()

    def add(self, frame: int) -> None:
        self._frames.add(frame)

    def skipped(self, code: CodeBuilder, parent: Array, frame: Array) -> Array:
        """The stacks' parents, where a body has taken the place of its wrapper."""
        if not self._frames:
            return parent
        function = code.frames.finish().function
        is_wrapper = np.zeros(len(function), bool)
        is_wrapper[list(self._frames)] = True
        parent, rows = parent.copy(), np.arange(len(parent))
        for _ in range(_MOST_LAYERS):
            rows = rows[parent[rows] != NONE]
            above = frame[parent[rows]]
            rows = rows[is_wrapper[above] & (function[above] == function[frame[rows]])]
            parent[rows] = parent[parent[rows]]
        return parent
