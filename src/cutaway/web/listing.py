"""The rows of a table that the page lists, and those of them that are in sight."""

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.tree import Tree
from cutaway.tables.result import Row, ViewTable
from cutaway.tables.shape import choose_columns
from cutaway.views.hot_path import hot_path_from
from cutaway.web.highlighting import highlighted
from cutaway.web.queries import Parameters

_SEARCHED = ("name", "location", "source_text", "command")


def _tree_of(table: ViewTable) -> Tree | None:
    if table.draft.parent is None:
        return None
    position = np.full(len(table.draft.parent) + 1, NONE)
    position[table.draft_rows] = np.arange(len(table))
    return Tree(position[table.draft.parent[table.draft_rows]])


def numbers_in(text: str, limit: int) -> Array:
    """Such as 1.4-9.12, which is short in an address."""
    chosen = np.zeros(limit, bool)
    for part in filter(None, text.split(".")):
        first, _, last = part.partition("-")
        chosen[int(first) : int(last or first) + 1] = True
    return np.flatnonzero(chosen)


class Listing:
    """The rows that the page lists: those that are searched for, or whose parents are open."""

    def __init__(self, table: ViewTable, asked: Parameters) -> None:
        self.table, tree = table, _tree_of(table)
        is_listed = np.ones(len(table), bool)
        if "part" in asked and table.view == "caller-callee":
            is_listed &= table.column("type") == int(asked["part"])
        if "line" in asked and table.view == "instructions":
            is_listed &= table.column("line_number") == int(asked["line"])
        if word := asked.get("search", "").casefold():
            is_listed &= _containing(table, word)
        self._is_open = self._has_children = np.zeros(len(table), bool)
        if tree is not None:
            self._has_children = np.isin(np.arange(len(tree)), tree.parent)
            self._is_open = np.isin(
                np.arange(len(tree)), numbers_in(asked.get("open", ""), len(tree))
            )
            if word:
                is_found, found_inside = is_listed, tree.subtree_sums(is_listed)
                self._is_open |= found_inside > is_found
                is_listed = found_inside > 0
            else:
                is_listed = ~tree.of_parent(tree.along_paths(np.logical_or, ~self._is_open))
        self.rows = np.flatnonzero(is_listed)

    def window(self, start: int, count: int) -> list[Row]:
        rows = self.rows[start : start + count]
        result = self.table.rows_at(rows, self.table.names)
        for row, cells in zip(rows.tolist(), result, strict=True):
            cells["row"] = row
            cells["is_open"] = bool(self._is_open[row]) if self._has_children[row] else None
        if self.table.view == "source":
            tokens = highlighted(self.table)
            for cells in result:
                cells["tokens"] = tokens[cells["row"]]
        return result


def _containing(table: ViewTable, word: str) -> Array:
    found = np.zeros(len(table), bool)
    for name in choose_columns(table.draft, None, for_screen=True):
        if name in _SEARCHED or name.endswith(("_name", "_names")):
            found |= np.array(
                [word in (text or "").casefold() for text in table.column(name)], bool
            )
    return found


def hot_path_rows(table: ViewTable, start: int | None) -> list[int]:
    tree = _tree_of(table)
    if tree is None or not table.draft.sort:
        return []
    return hot_path_from(tree, table.column(table.draft.sort), start)
