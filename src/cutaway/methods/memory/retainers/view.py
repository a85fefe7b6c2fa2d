"""The retainers view."""

import numpy as np

from cutaway.methods.memory.retainers.paths import ARROW
from cutaway.model.columnar import NONE, Array, distinct, lookup, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.sites import site_frames, site_lines
from cutaway.model.tree import Tree
from cutaway.query.filters import Filters
from cutaway.query.matching import Matching
from cutaway.query.selection import Selection
from cutaway.spool.graph import SMALLEST_GRAPHED_CHILD
from cutaway.tables.cells import Cells, line_cells, percent
from cutaway.tables.result import Draft
from cutaway.tables.source_text import SourceText

_NOTHING = (
    "No retainers were recorded. They are found as Python exits, so not after a kill, a fatal "
    "signal or --duration, and not in a child with less than "
    f"{SMALLEST_GRAPHED_CHILD // 10**6} MB live."
)
_NO_COLUMNS = ("holder", "stack")


def is_of_whole_processes(selection: Selection) -> bool:
    filters = selection.query.filters
    return filters == Filters(filters.process)


def retainers(selection: Selection) -> Draft:
    if selection.recorded.run.slice_time:
        raise CutawayError(
            "a store has no retainers, as the search pauses the program; to find them, run "
            "`cutaway record --method memory --pid PID --duration 1`"
        )
    if not is_of_whole_processes(selection):
        raise CutawayError("retainers are of whole processes at their end; use --process only")
    tree, cells = retainer_cells(selection)
    if not len(tree):
        selection.warnings.append(_NOTHING)
    is_shared = any(cells["also_held_by"][cells["retained_bytes_pct"] >= 1])
    return Draft(
        {name: values for name, values in cells.items() if name not in _NO_COLUMNS},
        ["retained_bytes", "objects", "name", *["also_held_by"] * is_shared, "location"],
        "retained_bytes",
        parent=tree.parent,
    )


def retainer_cells(selection: Selection) -> tuple[Tree, Cells]:
    """The chosen processes' rows, joined where their paths agree."""
    profile, table = selection.profile, selection.profile.retainers
    is_chosen = Matching(profile, selection.query).processes()[table.process]
    tree, table = Tree(table.parent).kept(is_chosen)[0], table.take(is_chosen)
    tree, _, row = tree.merged(np.unique(table.path, return_inverse=True)[1])
    site = lookup(selection.recorded.remembered(site_lines), table.stack)
    first, line = distinct(row, site)
    line_bytes = sum_by(line, table.line_bytes.clip(0), len(first))
    best = np.lexsort((-line_bytes, row[first]))
    best = best[np.diff(row[first[best]], prepend=NONE) != 0]
    model = table.take(first[best])
    site = lookup(selection.recorded.remembered(site_frames), model.stack)
    retained = sum_by(row, table.retained_bytes, len(tree))
    objects = sum_by(row, table.objects, len(tree))
    return tree, line_cells(profile, site) | {
        "level": tree.depth,
        "name": _last_steps(model.path, lookup(model.path, tree.parent)),
        "path": model.path,
        "holder": model.holder,
        "also_held_by": model.also_held_by,
        "type_name": model.type_name,
        "objects": np.maximum(objects, NONE),
        "retained_bytes": retained,
        "retained_bytes_pct": percent(retained, retained[tree.parent == NONE].sum()),
        "line_bytes": np.where(site == NONE, NONE, line_bytes[best]),
        "stack": model.stack,
        "source_text": SourceText(profile).of_frames(site),
    }


def _last_steps(paths: Array, parents: Array) -> Array:
    names = [
        path.removeprefix(parent or "").removeprefix(ARROW)
        for path, parent in zip(paths, parents, strict=True)
    ]
    return np.array(names, object)
