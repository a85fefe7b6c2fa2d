"""A view's table as the page takes it: its description, and the rows that are in sight."""

from functools import cache
from typing import Any, get_args

import numpy as np
from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES, _TokenType

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Profile
from cutaway.model.tree import Tree
from cutaway.query.query import FrameMode
from cutaway.tables.result import ViewTable
from cutaway.tables.shape import choose_columns
from cutaway.views.registry import VIEWS
from cutaway.web.queries import Parameters

Json = dict[str, Any]

_LEXERS = {"py": "python", "pyx": "cython", "rs": "rust", "go": "go", "js": "js", "java": "java"}
_LEXERS |= dict.fromkeys(("c", "h", "cc", "cpp", "cxx", "hh", "hpp", "tcc"), "cpp")
_SEARCHED = ("name", "location", "source_text", "command")


def about(profile: Profile) -> Json:
    methods = profile.run.methods
    return {
        "command": profile.run.command or list(profile.processes.name[:1]),
        "methods": methods,
        "events": list(dict.fromkeys(profile.events.name)),
        "frames": get_args(FrameMode) if profile.run.has_stacks else ["mixed"],
        "has_stacks": profile.run.has_stacks,
        "views": [
            {"name": name, "meaning": view.meaning, "method": view.method}
            for name, view in VIEWS.items()
            if view.method in (None, *methods) and (profile.run.has_stacks or name != "call-tree")
        ],
    }


def describe(table: ViewTable) -> Json:
    return {
        "method": table.method,
        "columns": [
            table.described(name)._asdict() for name in choose_columns(table.draft, None, False)
        ],
        "screen_columns": choose_columns(table.draft, None, True),
        "sort": table.draft.sort,
        "is_tree": table.draft.parent is not None,
        "totals": table.totals,
        "units": {each.name: each.unit for each in table.measures},
        "warnings": table.warnings,
        "left_out": table.rows_left_out,
        "facts": table.facts,
        "findings": [finding.as_json() for finding in table.findings],
    }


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
            is_listed &= bool(word)
            self._is_open |= tree.subtree_sums(is_listed) > is_listed
            is_listed = (
                (tree.subtree_sums(is_listed) > 0)
                if word
                else ~tree.of_parent(tree.along_paths(np.logical_or, ~self._is_open))
            )
        self.rows = np.flatnonzero(is_listed)

    def window(self, start: int, count: int) -> list[Json]:
        rows = self.rows[start : start + count]
        result = self.table.rows_at(rows, self.table.names)
        for row, cells in zip(rows.tolist(), result, strict=True):
            cells["row"] = row
            cells["is_open"] = bool(self._is_open[row]) if self._has_children[row] else None
        if self.table.view == "source":
            tokens = _highlighted(self.table)
            for cells in result:
                cells["tokens"] = tokens[cells["row"]]
        return result


def _containing(table: ViewTable, word: str) -> Array:
    found = np.zeros(len(table), bool)
    for name in choose_columns(table.draft, None, True):
        if name in _SEARCHED or name.endswith(("_name", "_names")):
            found |= np.array(
                [word in (text or "").casefold() for text in table.column(name)], bool
            )
    return found


def hot_path_rows(table: ViewTable, start: int | None) -> list[int]:
    """Follows the heaviest child while it outweighs its parent's own cost."""
    tree = _tree_of(table)
    if tree is None or not table.draft.sort:
        return []
    weight, path = table.column(table.draft.sort), [] if start is None else [start]
    while len(children := np.flatnonzero(tree.parent == (path[-1] if path else NONE))):
        heaviest = int(children[weight[children].argmax()])
        if path and weight[heaviest] <= weight[path[-1]] - weight[children].sum():
            break
        path.append(heaviest)
    return path


def flame(table: ViewTable) -> Json:
    """A call tree, by columns."""
    measure = next(iter(table.totals))
    _, first, function = np.unique(
        table.column("function_id"), return_index=True, return_inverse=True
    )
    return describe(table) | {
        "level": table.values("level"),
        "function": function.tolist(),
        "inclusive": table.values(f"inclusive_{measure}"),
        "exclusive": table.values(f"exclusive_{measure}"),
        "functions": table.rows_at(
            first, ["function_id", "function_name", "function_kind", "location"]
        ),
    }


@cache
def _style(kind: _TokenType) -> str:
    return STANDARD_TYPES.get(kind[:2] if kind[:1] in (("Literal",), ("Name",)) else kind[:1], "")  # type: ignore[call-overload, no-any-return]


def _highlighted(table: ViewTable) -> list[list[tuple[str, str]]]:
    """For each row, its text in pieces, each with a style."""
    texts, kinds = [text or "" for text in table.values("source_text")], table.values("kind")
    lines: list[list[tuple[str, str]]] = [[]]
    name = next(filter(None, table.values("source_file_name")), "")
    lexer = _LEXERS.get(name.rpartition(".")[2].lower())
    source = "\n".join(text for text, kind in zip(texts, kinds, strict=True) if kind == "line")
    for _, kind, piece in (
        get_lexer_by_name(lexer).get_tokens_unprocessed(source + "\n") if lexer else []
    ):
        for index, part in enumerate(piece.split("\n")):
            lines += [[]] * bool(index)
            lines[-1] = [*lines[-1], (_style(kind), part)]
    highlighted = iter(lines if lexer else [])
    return [
        next(highlighted, [("", text)]) if kind == "line" else [("", text)]
        for text, kind in zip(texts, kinds, strict=True)
    ]
