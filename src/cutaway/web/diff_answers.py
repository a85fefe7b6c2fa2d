"""What the page can ask of a comparison."""

from dataclasses import replace

from cutaway.compare.comparison import IDENTITIES, Comparison
from cutaway.compare.paths import changed_paths
from cutaway.model.columnar import Array
from cutaway.model.errors import CutawayError
from cutaway.query.no_match import NoMatchError
from cutaway.query.query import Query
from cutaway.tables.result import ViewTable
from cutaway.tables.row_totals import selected_totals
from cutaway.views.engine import Views
from cutaway.web import payloads
from cutaway.web.answers import Answers
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters


class DiffAnswers(Answers):
    def __init__(self, comparison: Comparison, title: list[str], start: Query) -> None:
        """`start` has the command line's view, method, frames and filters."""
        super().__init__(comparison.runs[-1].profile)
        self._comparison, self._title, self._start = comparison, title, start
        self._filters = start.filters

    def _build_table(self, query: Query) -> ViewTable:
        if query.view != "source":
            return self._comparison.table(query)
        side, run, query = self._run_with_function(query)
        table = run.table(query)
        table.warnings.append(f"These are the costs in the last {side} run, and not changes.")
        return table

    def _run_with_function(self, query: Query) -> tuple[str, Views, Query]:
        """Ids differ from run to run, so the page names a function as `NAME at LOCATION`."""
        wanted, runs = query.function or "", self._comparison.runs
        for side, run in (("new", runs[-1]), ("base", runs[self._comparison.base_runs - 1])):
            query = self._comparison.query_for(run, query)
            try:
                table = run.table(replace(query, view="functions", function=None, asm=False))
            except NoMatchError:
                continue
            if wanted.startswith("#"):
                return side, run, query
            rows = table.iter_rows(["function_id", "function_name", "location"])
            named = [
                row for row in rows if f"{wanted} at ".startswith(f"{row['function_name']} at ")
            ]
            if named:
                row = max(named, key=lambda row: _nearness(row["location"] or "", wanted))
                return side, run, replace(query, function=f"#{row['function_id']}")
        raise CutawayError("with these filters and frames, neither last run has this function")

    def _lacks(self, asked: Parameters, key: str) -> bool:
        return False  # The base run may have it.

    def about(self, asked: Parameters) -> Json:
        about, start, methods = super().about(asked), self._start, self._comparison.methods
        views = [
            view
            for view in about["views"]
            if view["name"] in (*IDENTITIES, "flame", "source")
            and view["method"] in (None, *methods)
        ]
        first = self._comparison.selections(start)[0].method.name
        return about | {
            "is_diff": True,
            "command": self._title,
            "methods": sorted(methods, key=lambda name: name != first),
            "frames": sorted(about["frames"], key=lambda name: name != start.frames),
            "views": sorted(views, key=lambda view: view["name"] != start.view),
        }

    def _totals(self, query: Query, table: ViewTable, rows: Array) -> dict[str, int]:
        if query.view == "source":
            _, run, query = self._run_with_function(replace(query, sort=None))
            return selected_totals(run.selection(query), table, rows)
        # Inclusive amounts overlap.
        return {
            name: sum(table.values(name, rows))
            for name in table.draft.screen_columns
            if name.endswith("_change") and "inclusive" not in name and "relative" not in name
        }

    def flame(self, asked: Parameters) -> Json:
        cells, left_out = changed_paths(self._comparison, self._query(asked))
        table = self.table_for({**asked, "view": "modules"})
        boxes = {n: cells[n] for n in ("level", "inclusive", "exclusive", "change", "is_real")}
        names = {name: cells[name] for name in payloads.FLAME_LABELS}
        return payloads.flame(table, cells["key"], boxes, names) | {"left_out": left_out}


def _nearness(location: str, wanted: str) -> tuple[bool, bool, int]:
    """Of functions with one name, the wanted one is the last to begin before the wanted line."""
    (file, _, line), (place, _, wanted_line) = location.rpartition(":"), wanted.rpartition(":")
    if not (line.isdecimal() and wanted_line.isdecimal()):
        return wanted.endswith(f" at {location}"), False, 0
    return place.endswith(f" at {file}"), int(line) <= int(wanted_line), int(line)
