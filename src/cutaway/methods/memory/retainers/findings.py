"""What the summary says of who keeps memory."""

from collections.abc import Iterator

import numpy as np

from cutaway.methods.memory.retainers.paths import STATIC_DATA, is_thread
from cutaway.methods.memory.retainers.view import is_of_whole_processes, retainer_cells
from cutaway.methods.memory.sums import has_untouched_bytes
from cutaway.model.columnar import NONE
from cutaway.model.profile import Role
from cutaway.model.scan import total
from cutaway.model.tree import Tree
from cutaway.model.units import format_bytes
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells
from cutaway.tables.finding import Finding, Severity

_MOST_HOLDERS = 2
_LEAST_PERCENT, _LEAST_BYTES = 10, 1_000_000
_NEARLY_ALL, _NOTICEABLE_SHARE = 0.8, 0.05


def keepers(selection: Selection) -> Iterator[Finding]:
    if not len(selection.profile.retainers) or not is_of_whole_processes(selection):
        return
    tree, cells = retainer_cells(selection)
    retained = cells["retained_bytes"]
    is_notable = (cells["retained_bytes_pct"] >= _LEAST_PERCENT) & (retained >= _LEAST_BYTES)
    tops = np.flatnonzero(is_notable & (tree.parent == NONE) & cells["holder"].astype(bool))
    rows = [_innermost_holder(tree, cells, top) for top in tops[np.argsort(-retained[tops])]]
    rows = [row for row in rows if not _is_a_librarys(selection, cells, row)]
    untouched = {row: _untouched(selection, cells, row) for row in rows}
    # Bytes that were never touched take no memory, and have a finding of their own.
    for row in [row for row in rows if untouched[row] <= retained[row] / 2][:_MOST_HOLDERS]:
        text = _sentence(cells, row)
        if untouched[row] > retained[row] * _NOTICEABLE_SHARE:
            text += " That includes any bytes never touched."
        figures = {"retained_bytes": retained[row], "line_bytes": max(cells["line_bytes"][row], 0)}
        yield Finding("retained", Severity.COST, text, figures, "retainers")


def _innermost_holder(tree: Tree, cells: Cells, top: int) -> int:
    """An attribute of a single object says more than the variable that has the object."""
    retained, row = cells["retained_bytes"], top
    is_nearly_all = (retained >= retained[top] * _NEARLY_ALL) & (cells["objects"] == 1)
    while not cells["also_held_by"][row] and (found := is_nearly_all & (tree.parent == row)).any():
        row = int(found.argmax())
    return row


def _is_a_librarys(selection: Selection, cells: Cells, row: int) -> bool:
    """Many of a library's objects point into its own tables, and the path is any one of them."""
    if not (cells["also_held_by"][row] or "").startswith(STATIC_DATA):
        return False
    modules, functions = selection.profile.modules, selection.profile.functions
    users = set(modules.name[functions.module[functions.role == Role.USER]])
    path = cells["path"][row]
    return not is_thread(path) and not path.startswith(tuple(f"{name}." for name in users))


def _untouched(selection: Selection, cells: Cells, row: int) -> int:
    if not has_untouched_bytes(selection):
        return False
    scan = selection.events().where(f"stack = {cells['stack'][row]}")
    found = selection.recorded.store.totals(scan, untouched=total("untouched_bytes_at_end"))
    return int(found["untouched"])


def _sentence(cells: Cells, row: int) -> str:
    retained, from_line = cells["retained_bytes"][row], cells["line_bytes"][row]
    holders = f"`{cells['holder'][row]}`"
    if other := cells["also_held_by"][row]:
        holders += f" and `{other}`"
    place = f"`{cells['function_name'][row]}` ({cells['location'][row]})"
    if from_line >= retained * _NEARLY_ALL:
        return f"{place} keeps {format_bytes(from_line)}, held by {holders}."
    part = f", of which {place} allocated {format_bytes(from_line)}" if from_line > 0 else ""
    return f"{holders} {'keep' if other else 'keeps'} {format_bytes(retained)}{part}."
