"""Profiles without stacks. Their inclusive values are what the file states, or else blank."""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Pairs
from cutaway.query.filters import chosen_threads
from cutaway.query.owners import OWNER_COLUMNS
from cutaway.query.query import Query
from cutaway.query.selection import Selection

_PER_CALL = ("min_", "avg_", "max_")


def refuse_what_needs_stacks(query: Query) -> None:
    for option, is_asked in {
        "the call tree": query.view == "call-tree",
        "--focus": query.filters.focus,
        "--ignore": query.filters.ignore,
        "--split": query.split,
        "--top-threads": query.top_threads,
        f"--frames {query.frames}": query.frames not in ("mixed", "all"),
    }.items():
        if is_asked:
            raise CutawayError(
                f"this profile has no stacks, which {option} needs; `--view functions` and "
                "`--view caller-callee` show what it has"
            )


def _needs_stacks(name: str) -> bool:
    return name.startswith(("inclusive_", *_PER_CALL))


def without_guesses(selection: Selection, cells: dict[str, Array]) -> dict[str, Array]:
    if selection.recorded.run.has_stacks:
        return cells
    return cells | {name: np.full_like(cells[name], NONE) for name in filter(_needs_stacks, cells)}


def _chosen(selection: Selection) -> Pairs:
    pairs, query = selection.recorded.pairs, selection.query
    # The file does not say in which module a call's cost arose.
    is_kept = chosen_threads(selection.recorded, query)[pairs.thread] & (not query.filters.module)
    return pairs.take(is_kept)


def _sums(
    selection: Selection, pairs: Pairs, row: Array, count: int, names: list[str]
) -> dict[str, Array]:
    totals = selection.totals_by_name
    cells = {}
    for name in (name for name in names if not name.endswith("_pct")):
        is_its = pairs.column == name
        rows, values = row[is_its], pairs.value[is_its]
        stated = np.bincount(rows, minlength=count)
        is_known = stated == 1 if name.startswith(_PER_CALL) else stated > 0
        is_known[rows[values == NONE]] = False
        cells[name] = np.where(is_known, sum_by(rows, values, count), NONE)
        if f"{name}_pct" in names:
            total = totals[name.removeprefix("inclusive_").removeprefix("exclusive_")]
            cells[f"{name}_pct"] = np.where(is_known, cells[name] * 100.0 / max(total, 1), NONE)
    return cells


def stated_of_functions(
    selection: Selection, node: Array, cells: dict[str, Array]
) -> dict[str, Array]:
    """The missing columns, for the rows of the nodes' functions."""
    pairs, count = _chosen(selection), len(selection.profile.functions)
    pairs = pairs.take(pairs.caller == NONE)
    sums = _sums(selection, pairs, pairs.callee, count, list(filter(_needs_stacks, cells)))
    return {name: values[selection.function[node]] for name, values in sums.items()}


def stated_pairs(selection: Selection, node: Array, cells: dict[str, Array]) -> dict[str, Array]:
    """A row for each caller and callee, given the measured rows of the nodes' functions."""
    pairs = _chosen(selection)
    pairs = pairs.take(pairs.caller != NONE)
    first, row = distinct(pairs.caller, pairs.callee)
    row_of = np.full(len(selection.profile.functions), NONE)
    row_of[selection.function[node]] = np.arange(len(node))
    caller, callee = pairs.caller[first], pairs.callee[first]
    return (
        {name: lookup(cells[name], row_of[callee]) for name in OWNER_COLUMNS}
        | _sums(selection, pairs, row, len(first), [n for n in cells if n not in OWNER_COLUMNS])
        | {"caller": caller, "callee": callee, "site": np.full(len(first), NONE)}
    )
