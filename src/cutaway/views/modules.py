"""The modules view: module, function, line and instruction, as a tree."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.tree import Tree
from cutaway.query.selection import Selection
from cutaway.tables.cells import (
    Cells,
    constant,
    module_cells,
    stacked,
    sum_functions,
    sum_nodes,
    take,
)
from cutaway.tables.result import Draft, Members
from cutaway.tables.screen_columns import measure_columns, ranking, split_columns
from cutaway.views.lines import instruction_keys, instruction_rows, line_keys, line_rows


def module_rows(selection: Selection) -> tuple[Array, Cells, Array]:
    """A node of each row, the rows, and each node's key."""
    profile = selection.profile
    module = key = profile.functions.module[selection.function]
    if selection.query.by == "package":
        key = np.unique(profile.modules.package, return_inverse=True)[1][module]
    node, cells = sum_nodes(selection, key)
    cells |= module_cells(profile, module[node])
    if selection.query.by == "package":
        cells |= {"module_name": cells["package_name"], "module_path": constant(None, len(node))}
    return node, cells | {"name": cells["module_name"]}, key


def modules(selection: Selection) -> Draft:
    module_node, of_modules, module_key = module_rows(selection)
    function_node, of_functions = sum_functions(selection)
    of_functions["name"] = of_functions["function_name"]
    levels = [
        ("module", module_node, of_modules, module_key),
        ("function", function_node, of_functions, selection.function),
    ]
    if (selection.query.depth or 4) > 2:
        levels += _lower_levels(selection)
    parents, row_of_node, start = [], np.full(len(selection.tree), NONE), 0
    for kind, node, cells, key in levels:
        cells["kind"] = constant(kind, len(node))
        parents.append(row_of_node[node])
        number = distinct(selection.group, key)[1]
        row_of_number = np.full(len(number), NONE)
        row_of_number[number[node]] = start + np.arange(len(node))
        row_of_node, start = row_of_number[number], start + len(node)
    parent = np.concatenate(parents)
    return Draft(
        stacked([cells for _, _, cells, _ in levels]) | {"level": Tree(parent).depth},
        [*measure_columns(selection, "exclusive", "inclusive"), *split_columns(selection), "name"],
        ranking(selection, "exclusive"),
        parent=parent,
        members=[
            Members(
                node,
                tuple(instruction_keys(selection)) if kind == "instruction" else (key,),
                kind in ("module", "function"),
            )
            for kind, node, _, key in levels
        ],
    )


def _lower_levels(selection: Selection) -> list[tuple[str, Array, Cells, Array]]:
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
        ("line", line_node[has_detail], take(of_lines, has_detail), line_key),
        (
            "instruction",
            instruction_node[has_address],
            take(of_instructions, has_address),
            line_key,
        ),
    ]
