"""What only the whole tree of stacks tells: which functions start a program, or collect garbage.

The tree may have millions of nodes, so each question is put to as few of them as will answer it.
"""

import re

import numpy as np

from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.profile import HANDOVERS, Kind, Marker, Role
from cutaway.model.tree import Tree

_COLLECTOR = re.compile(r"gc_collect(_main|_with_callback|_region|_young|_full)?|_PyGC_Collect")
_C_LIBRARY = re.compile(r"(libc|libpthread|ld-linux)[.-].*")
_FEWEST_COLLECTOR_SAMPLES = 3


def ancestors_of(parent: Array, is_chosen: Array) -> Array:
    """Whether each node is chosen, or above one that is."""
    is_reached, climbing = np.append(is_chosen, True), parent[is_chosen]
    while len(climbing := np.sort(climbing[~is_reached[climbing]])):
        is_reached[climbing] = True
        climbing = parent[climbing[np.diff(climbing, prepend=NONE) != 0]]
    return is_reached[:-1]


def mark_entry_functions(code: CodeBuilder, parent: Array, function: Array) -> None:
    """_start, clone and their like: they lie above everything else wherever they appear."""
    rows, modules = code.functions.rows, code.modules.rows
    is_of_c_library = [bool(_C_LIBRARY.fullmatch(module["name"])) for module in modules]
    may_enter = np.array(
        [row["name"] == "_start" or is_of_c_library[row["module"]] for row in rows]
    )
    is_native = np.array([row["kind"] == Kind.NATIVE for row in rows])
    may_be_root = may_enter | is_native | [row["name"] == Marker.CUT for row in rows]
    is_handover = np.array([row["name"] in HANDOVERS for row in rows])
    is_first = parent == NONE
    if is_handover.any():  # A worker's own stack begins below the marker.
        is_first |= is_handover[function[parent]]
    is_leading = is_first & may_be_root[function]
    others = np.flatnonzero(may_enter[function] & ~is_leading)
    while (follows := is_leading[parent[others]]).any():
        is_leading[others[follows]], others = True, others[~follows]
    is_interpreter = np.array([row["role"] == Role.INTERPRETER for row in rows])
    is_entry = np.zeros(len(rows), bool)
    is_entry[function[is_leading & ancestors_of(parent, is_interpreter[function])]] = True
    is_entry[function[~is_leading]] = False
    for entry in np.flatnonzero(is_entry & is_native):
        rows[entry] |= {"role": Role.ENTRY.value, "unmarked_role": rows[entry]["role"]}


def unmark_entry_functions(code: CodeBuilder) -> None:
    """More stacks may show that one of them is also called from elsewhere."""
    for row in code.functions.rows:
        row["role"] = row.pop("unmarked_role", row["role"])


def mark_collections(
    code: CodeBuilder,
    parent: Array,
    frame: Array,
    function: Array,
    collecting: Array,
    others: Array,
) -> tuple[Array, Array]:
    """Put a marker above the interpreter's garbage collector. The last two count each stack's
    samples, in a collection and outside."""
    rows = code.functions.rows
    is_interpreter = np.array([row["role"] == Role.INTERPRETER for row in rows])
    is_collector = is_interpreter & [bool(_COLLECTOR.fullmatch(row["name"])) for row in rows]
    if not is_collector.any() and collecting.any() and others.any():
        # A stripped interpreter: take the functions that only ever ran during a collection.
        def samples_in_function(counts: Array) -> Array:
            counts = np.pad(counts, (0, len(parent) - len(counts)))
            tree, nodes = _part_above(parent, counts > 0)
            return sum_by(function[nodes], tree.subtree_sums(counts[nodes]), len(rows))

        is_collector = is_interpreter & (samples_in_function(others) == 0)
        is_collector &= samples_in_function(collecting) >= _FEWEST_COLLECTOR_SAMPLES
    tree, nodes = _part_above(parent, is_collector[function])
    is_inside = tree.along_paths(np.logical_or, is_collector[function[nodes]])
    starts = nodes[is_inside & ~tree.of_parent(is_inside)]
    count, parent = len(parent), np.append(parent, parent[starts])
    parent[starts] = count + np.arange(len(starts))
    return parent, np.append(
        frame, np.full(len(starts), code.marker(Marker.COLLECTION), frame.dtype)
    )


def _part_above(parent: Array, is_chosen: Array) -> tuple[Tree, Array]:
    """The tree of the chosen nodes and their ancestors, and which nodes those are."""
    nodes = np.flatnonzero(ancestors_of(parent, is_chosen))
    return Tree(np.where(parent[nodes] == NONE, NONE, np.searchsorted(nodes, parent[nodes]))), nodes
