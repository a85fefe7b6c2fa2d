"""The modules view: module, function, line and instruction, as a tree."""

from typing import NamedTuple

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.tree import Tree
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import (
    Cells,
    constant,
    module_cells,
    stacked,
    take,
)
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns
from cutaway.views.lines import instruction_keys, instruction_rows, line_keys, line_rows


class Level(NamedTuple):
    kind: str
    node: Array
    """One for each row."""
    cells: Cells
    key: Array
    """For each node. Those that agree in it are in or under the same row."""


def module_level(selection: Selection) -> Level:
    profile = selection.profile
    module = key = profile.functions.module[selection.function]
    if selection.query.by == "package":
        key = np.unique(profile.modules.package, return_inverse=True)[1][module]
    node, cells = call_graph(selection).sum_nodes(key)
    cells |= module_cells(profile, module[node])
    if selection.query.by == "package":
        cells |= {"module_name": cells["package_name"], "module_path": constant(None, len(node))}
    return Level("module", node, cells | {"name": cells["module_name"]}, key)


def modules(selection: Selection) -> Draft:
    node, cells = call_graph(selection).sum_functions()
    levels = [
        module_level(selection),
        Level("function", node, cells | {"name": cells["function_name"]}, selection.function),
    ]
    if selection.query.depth is None or selection.query.depth > len(levels):
        levels += _lower_levels(selection)
    parent = _parent_rows(selection, levels)
    parts = [level.cells | {"kind": constant(level.kind, len(level.node))} for level in levels]
    return Draft(
        stacked(parts) | {"level": Tree(parent).depth},
        [*measure_columns(selection, "exclusive", "inclusive"), *split_columns(selection), "name"],
        ranking(selection, "exclusive"),
        parent=parent,
        members=[
            Members(
                level.node,
                tuple(instruction_keys(selection)) if level.kind == "instruction" else (level.key,),
                has_callees=level.kind in ("module", "function"),
            )
            for level in levels
        ],
    )


def _parent_rows(selection: Selection, levels: list[Level]) -> Array:
    """For the levels' rows, one level under the other."""
    parents, row_of_node, start = [], np.full(len(selection.tree), NONE), 0
    for level in levels:
        parents.append(row_of_node[level.node])
        _, number = distinct(selection.group, level.key)
        row_of_number = np.full(len(number), NONE)
        row_of_number[number[level.node]] = start + np.arange(len(level.node))
        row_of_node, start = row_of_number[number], start + len(level.node)
    return np.concatenate(parents)


def _lower_levels(selection: Selection) -> list[Level]:
    line_node, of_lines = line_rows(selection)
    of_lines["name"] = np.where(of_lines["line_number"] == NONE, "[no line]", of_lines["location"])
    instruction_node, of_instructions = instruction_rows(selection)
    addresses = of_instructions["instruction_address"]
    of_instructions["name"] = np.array([hex(address) for address in addresses.tolist()], object)

    # Markers and imported profiles have neither lines nor addresses to descend into.
    has_address = addresses != NONE
    line_key = distinct(selection.group, *line_keys(selection))[1]
    has_detail = (of_lines["line_number"] != NONE) | np.isin(
        line_key[line_node], line_key[instruction_node[has_address]]
    )
    return [
        Level("line", line_node[has_detail], take(of_lines, has_detail), line_key),
        Level(
            "instruction",
            instruction_node[has_address],
            take(of_instructions, has_address),
            line_key,
        ),
    ]
