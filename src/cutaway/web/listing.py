"""The rows of a table that the page lists, and those of them that are in sight."""

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.tree import Tree
from cutaway.query.query import Query
from cutaway.tables.result import Row, ViewTable
from cutaway.tables.shape import arrange_rows, choose_columns
from cutaway.views.hot_path import hot_path_from
from cutaway.web.queries import Parameters

_SEARCHED = ("name", "location", "source_text", "command")


def _ids(table: ViewTable) -> Array:
    """For each of the draft's rows; NONE for one that is left out, and for NONE."""
    ids = np.full(len(table.draft.cells[table.names[0]]) + 1, NONE)
    ids[table.draft_rows] = np.arange(len(table))
    return ids


def _tree_of(table: ViewTable) -> Tree | None:
    parent = table.draft.parent
    return None if parent is None else Tree(_ids(table)[parent[table.draft_rows]])


def _in_order(table: ViewTable, sort: str | None) -> Array:
    if not sort:
        return np.arange(len(table))
    ids = _ids(table)[arrange_rows(table.draft, Query(sort=sort))[0]]
    result: Array = ids[ids != NONE]
    return result


def numbers_in(text: str, limit: int) -> Array:
    """Such as 1.4-9.12, which is short in an address."""
    chosen = np.zeros(limit, bool)
    for part in filter(None, text.split(".")):
        first, _, last = part.partition("-")
        chosen[int(first) : int(last or first) + 1] = True
    return np.flatnonzero(chosen)


def packed(numbers: Array) -> str:
    """The reverse of `numbers_in`, though it keeps their order."""
    if not len(numbers):
        return ""
    starts = np.flatnonzero(np.append(True, np.diff(numbers) != 1))
    runs = zip(numbers[starts].tolist(), numbers[np.roll(starts, -1) - 1].tolist(), strict=True)
    return ".".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


class Listing:
    """The rows that the page lists: those that are searched for, or whose parents are open.

    A row's id is its place in `table`, which sorting, searching and opening leave as it is.
    """

    def __init__(self, table: ViewTable, asked: Parameters, is_all_open: bool = False) -> None:
        self.table, self._tree, self._asked = table, _tree_of(table), asked
        is_listed = np.ones(len(table), bool)
        if "part" in asked and table.view == "caller-callee":
            is_listed &= table.column("type") == int(asked["part"])
        if "line" in asked and table.view == "instructions":
            is_listed &= table.column("line_number") == int(asked["line"])
        if "within" in asked and table.view == "functions":
            is_by_package = "package" in asked and "package_name" in table.names
            names = table.column("package_name" if is_by_package else "module_name")
            is_listed &= names == asked["within"]
        if word := asked.get("search", "").casefold():
            is_listed &= _containing(table, word)
        self._is_open = self._has_children = self._leads_to_match = np.zeros(len(table), bool)
        if (tree := self._tree) is not None:
            self._has_children = np.isin(np.arange(len(tree)), tree.parent)
            if word:
                self._leads_to_match = tree.subtree_sums(is_listed) > is_listed
                is_listed = self._leads_to_match | tree.along_paths(np.logical_or, is_listed)
            # A search opens the way to its matches, so `open` has the rows that a user turned.
            is_turned = np.isin(np.arange(len(tree)), numbers_in(asked.get("open", ""), len(tree)))
            self._is_open = (self._leads_to_match ^ is_turned) | is_all_open
            is_listed &= ~tree.of_parent(tree.along_paths(np.logical_or, ~self._is_open))
        self.sort = asked.get("sort")
        if self.sort and self.sort.partition(":")[0] not in table.names:
            self.sort = None
        order = _in_order(table, self.sort)
        self.rows = order[is_listed[order]]

    def chosen(self, ids: str | None) -> Array:
        """Those of its rows, or else all."""
        if ids is None:
            return self.rows
        result: Array = self.rows[np.isin(self.rows, numbers_in(ids, len(self.table)))]
        return result

    def row_of_line(self) -> int | None:
        """In the source view: the line that was asked for, or its costliest instruction."""
        table = self.table
        if table.view != "source" or "line" not in self._asked:
            return None
        rows = self.rows[table.column("line_number")[self.rows] == int(self._asked["line"])]
        cost = table.column(f"inclusive_{table.measures[0].name}")[rows]
        best = np.lexsort((-cost, table.column("kind")[rows] == "line"))
        return int(rows[best[0]]) if len(rows) else None

    def with_hot_path(self, start: int | None) -> str:
        """What `open` is once the hot path from a row, or from the top, is open too."""
        is_open, sort = self._is_open.copy(), self.table.draft.sort
        if self._tree is not None and sort:
            is_open[hot_path_from(self._tree, self.table.column(sort), start)[:-1]] = True
        return packed(np.flatnonzero(is_open ^ self._leads_to_match))

    def window(self, start: int, count: int) -> list[Row]:
        rows = self.rows[start : start + count]
        result = self.table.screen_rows(rows)
        for row, cells in zip(rows.tolist(), result, strict=True):
            cells["row"] = row
            cells["is_open"] = bool(self._is_open[row]) if self._has_children[row] else None
        if self.table.view == "source":
            from cutaway.web.highlighting import highlighted

            tokens = highlighted(self.table)
            for cells in result:
                cells["tokens"] = tokens[cells["row"]]
        return result


def _containing(table: ViewTable, word: str) -> Array:
    found = np.zeros(len(table), bool)
    for name in choose_columns(table.draft, None, for_screen=True):
        if name in _SEARCHED or name.endswith(("_name", "_names")):
            texts = (
                f"{text}\n{table.short_names.of(text)}" if text else ""
                for text in table.column(name)
            )
            found |= np.array([word in text.casefold() for text in texts], bool)
    return found
