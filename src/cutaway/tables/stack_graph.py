"""A selection's costs by function, line or caller, as its stacks give them."""

from typing import NamedTuple, get_args

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.methods import Method
from cutaway.query.query import FrameMode, Query
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, function_cells, measured, per_call
from cutaway.tables.result import Members


class Grid(NamedTuple):
    cells: Cells
    """Measured rows."""
    function: Array
    """The one that each row names."""


class Neighbours(NamedTuple):
    callers: Grid
    current: Grid
    callees: Grid
    members: list[Members]
    """For the grids' rows, in that order."""


class StackGraph:
    """Views get theirs from `call_graph`, which knows of files that have no stacks."""

    frame_modes: tuple[str, ...] = get_args(FrameMode)
    lacks_views: tuple[str, ...] = ()
    can_merge_functions = True
    """Whether several functions' rows can become one, with nothing counted twice."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection

    @staticmethod
    def check_query(query: Query) -> None:
        """Refuses what this kind of profile cannot answer."""

    @staticmethod
    def check_export_of_stacks() -> None:
        """Refuses it, if there are none."""

    @staticmethod
    def summary_sections(method: Method) -> tuple[str, ...]:
        return method.sections

    def without_guesses(self, cells: Cells) -> Cells:
        """Blanks what the profile does not tell, among sums over the selection's tree."""
        return cells

    def provable_totals(self, totals: dict[str, int], view: str) -> dict[str, int]:
        """Likewise for the sums of several of a view's rows."""
        return totals

    def is_idle(self, of_threads: Array) -> Array:
        """For each thread, given its totals: whether it has no part in any row."""
        return np.asarray(~of_threads.any(axis=1))

    def sum_nodes(self, *keys: Array, where: Array | None = None) -> tuple[Array, Cells]:
        """A row for each key in each group: a node of it, and its measured cells."""
        selection = self.selection
        nodes = slice(None) if where is None else np.flatnonzero(where)
        first, row = distinct(selection.group[nodes], *(key[nodes] for key in keys))
        is_outermost = selection.tree.outermost(row, nodes)
        counted = (
            np.flatnonzero(is_outermost) if where is None else np.flatnonzero(where)[is_outermost]
        )
        counted_row = row[is_outermost]
        inclusive = [
            sum_by(counted_row, each[counted], len(first)) for each in selection.columns_below()
        ]
        cells = measured(
            selection,
            inclusive=np.array(inclusive).T,
            exclusive=sum_by(row, selection.own[nodes], len(first)),
        )
        cells |= per_call(selection, cells, row, is_outermost, nodes)
        return first if isinstance(nodes, slice) else nodes[first], self.without_guesses(cells)

    def sum_functions(self) -> tuple[Array, Cells]:
        selection = self.selection
        node, cells = selection.remembered("functions", lambda: self.sum_nodes(selection.function))
        return node, cells | function_cells(selection.profile, selection.function[node])

    def sum_leaves(self, *keys: Array) -> tuple[Array, Cells]:
        """Like sum_nodes, for the places where the program was executing."""
        selection, nodes = self.selection, self._leaves()
        first, row = distinct(selection.group[nodes], *(key[nodes] for key in keys))
        sums = sum_by(row, selection.own.T.take(nodes, -1).T, len(first))
        return nodes[first], measured(selection, sums, sums)

    def _leaves(self) -> Array:
        # The first column after the measures counts the events that a node has.
        return np.flatnonzero(self.selection.own[:, len(self.selection.measures)])

    def pairs(self, by_line: bool = False) -> Cells:
        """A row for each caller and callee: the callee's values when that caller called it.

        `site` is a frame of the caller; `by_line` gives each of its lines a row."""
        selection, frames = self.selection, self.selection.profile.frames
        callee = selection.function
        caller, site = selection.tree.of_parent(callee), selection.tree.of_parent(selection.frame)
        line_keys = [frames.source[site], frames.line[site]] if by_line else []
        node, sums = self.sum_nodes(caller, callee, *line_keys, where=caller != NONE)
        return sums | {"caller": caller[node], "callee": callee[node], "site": site[node]}

    def neighbours(self, current: int) -> Neighbours:
        function = self.selection.function
        caller, members = self.selection.tree.of_parent(function), []

        def grid(keys: tuple[Array, ...], where: Array, named: Array) -> Grid:
            node, sums = self.sum_nodes(*keys, where=where)
            members.append(Members(node, keys))
            return Grid(sums, named[node])

        return Neighbours(
            callers=grid((caller, function), (function == current) & (caller != NONE), caller),
            current=grid((function,), function == current, function),
            callees=grid((caller, function), caller == current, function),
            members=members,
        )
