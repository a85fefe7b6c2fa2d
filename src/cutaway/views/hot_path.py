"""The hot path: from a row to its heaviest child, while that outweighs the row's own cost."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.profile import Role
from cutaway.model.tree import Tree
from cutaway.tables.result import Row, on_screen

_KEPT_ROWS = 9
_BONUS_FOR_NEW_PACKAGE, _BONUS_FOR_USERS_CODE = 5, 20
"""Set against the percentage that branches off at a row."""


def is_hot_step(tree: Tree, weight: Array, group: Array | None = None) -> Array:
    """For each node, whether a hot path that has reached its parent goes on to it. Each group has
    its own first step."""
    order = np.argsort(-weight, kind="stable")
    siblings = [tree.parent] if group is None else [tree.parent, group]
    heaviest, _ = distinct(*(key[order] for key in siblings))
    is_child = tree.parent != NONE
    own = weight - sum_by(tree.parent[is_child], weight[is_child], len(tree))
    result: Array = np.isin(np.arange(len(tree)), order[heaviest]) & (weight > tree.of_parent(own))
    return result


def hot_path_from(tree: Tree, weight: Array, start: int | None) -> list[int]:
    """Without a start, from the heaviest root."""
    steps = np.flatnonzero(is_hot_step(tree, weight))
    step_after = dict(zip(tree.parent[steps].tolist(), steps.tolist(), strict=True))
    path, node = ([], NONE) if start is None else ([start], start)
    while node in step_after:
        node = step_after[node]
        path.append(node)
    return path


def shortened(path: list[Row], share: str) -> list[Row]:
    """Keeps the ends of a long path, and the calls where most cost branches off."""
    if len(path) <= _KEPT_ROWS + 2:
        return path

    def interest(index: int) -> float:
        if index in (0, len(path) - 1):
            return float("inf")
        caller, row, callee = path[index - 1 : index + 2]
        points: float = row[share] - callee[share]
        if row["package_name"] != caller["package_name"]:
            points += _BONUS_FOR_NEW_PACKAGE
        if row["function_role"] == Role.USER:
            points += _BONUS_FOR_USERS_CODE
        return points

    kept = sorted(sorted(range(len(path)), key=interest, reverse=True)[:_KEPT_ROWS])
    rows, previous = [], -1
    for index in kept:
        skipped = index - previous - 1
        row, prefix = path[index], f"(+{skipped}) " if skipped else ""
        short = {"short": {"name": prefix + on_screen(row, "name")}} if "short" in row else {}
        rows.append(row | {"name": prefix + row["name"]} | short)
        previous = index
    return rows
