"""All that is different for a file without stacks, such as pstats or callgrind.

Its tree has only roots, so sums over it give each function's own cost. Inclusive values and callers
are what the file states, in the pairs table, or else blank.
"""

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, lookup, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Method
from cutaway.model.profile import Pairs
from cutaway.query.owners import OWNER_COLUMNS
from cutaway.query.query import Query
from cutaway.tables.cells import Cells, take
from cutaway.tables.screen_columns import ranking
from cutaway.tables.stack_graph import Grid, Neighbours, StackGraph

_PER_CALL = ("min_", "avg_", "max_")


def _needs_stacks(column: str) -> bool:
    return column.startswith(("inclusive_", *_PER_CALL))


class StacklessGraph(StackGraph):
    frame_modes = ("mixed",)
    lacks_views = ("call-tree",)
    can_merge_functions = False

    @staticmethod
    def check_query(query: Query) -> None:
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

    @staticmethod
    def check_export_of_stacks() -> None:
        raise CutawayError("this profile has no stacks; export it as callgrind, pstats or html")

    @staticmethod
    def summary_sections(method: Method) -> tuple[str, ...]:
        return ("functions", "modules")

    def without_guesses(self, cells: Cells) -> Cells:
        return cells | {
            name: np.full_like(cells[name], NONE) for name in filter(_needs_stacks, cells)
        }

    def provable_totals(self, totals: dict[str, int], view: str) -> dict[str, int]:
        if view == "caller-callee":
            return {}
        return {name: total for name, total in totals.items() if not _needs_stacks(name)}

    def is_idle(self, of_threads: Array) -> Array:
        """A function has a row here even without cost of its own."""
        return np.zeros(len(of_threads), bool)

    def sum_functions(self) -> tuple[Array, Cells]:
        selection, (node, cells) = self.selection, super().sum_functions()
        pairs = self._kept_pairs()
        pairs = pairs.take(pairs.caller == NONE)
        missing = list(filter(_needs_stacks, cells))
        sums = self._stated_sums(pairs, pairs.callee, len(selection.profile.functions), missing)
        return node, cells | take(sums, selection.function[node])

    def _leaves(self) -> Array:
        """Every function has a row here, even if all that it has is a count of calls."""
        costs = [at for at, each in enumerate(self.selection.measures) if each.scope != "own"]
        return np.flatnonzero(self.selection.own[:, costs].any(axis=1))

    def pairs(self, by_line: bool = False) -> Cells:
        selection, pairs = self.selection, self._kept_pairs()
        pairs = pairs.take(pairs.caller != NONE)
        first, row = distinct(pairs.caller, pairs.callee)
        caller, callee = pairs.caller[first], pairs.callee[first]
        node, cells = self.sum_nodes(selection.function)
        row_of_function = np.full(len(selection.profile.functions), NONE)
        row_of_function[selection.function[node]] = np.arange(len(node))
        amounts = [name for name in cells if name not in OWNER_COLUMNS]
        return (
            {name: lookup(cells[name], row_of_function[callee]) for name in OWNER_COLUMNS}
            | self._stated_sums(pairs, row, len(first), amounts)
            | {"caller": caller, "callee": callee, "site": np.full(len(first), NONE)}
        )

    def neighbours(self, current: int) -> Neighbours:
        pairs, (node, functions) = self.pairs(), self.sum_functions()
        caller, callee, function = (
            pairs.pop("caller"),
            pairs.pop("callee"),
            self.selection.function[node],
        )
        del pairs["site"]

        def grid(cells: Cells, where: Array, named: Array) -> Grid:
            return Grid(take(cells, where), named[where])

        found = Neighbours(
            callers=grid(pairs, callee == current, caller),
            current=grid(functions, function == current, function),
            callees=grid(pairs, caller == current, callee),
            members=[],
        )
        amount = ranking(self.selection, "inclusive")
        whole, largest_part = (
            found.current.cells[amount],
            found.callees.cells[amount].max(initial=0),
        )
        if np.any((whole != NONE) & (largest_part > whole * 1.001 + 1)):
            self.selection.warnings.append(
                "The file gives a callee more than this function has in all; both are shown as "
                "written."
            )
        return found

    def _kept_pairs(self) -> Pairs:
        selection, pairs = self.selection, self.selection.recorded.pairs
        # The file does not say in which module a call's cost arose.
        is_known = not selection.query.filters.module
        return pairs.take(selection.is_kept_thread[pairs.thread] & is_known)

    def _stated_sums(self, pairs: Pairs, row: Array, count: int, names: list[str]) -> Cells:
        totals = self.selection.totals_by_name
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
