"""What the page can ask of a comparison."""

from dataclasses import replace
from functools import lru_cache

from cutaway.compare.comparison import IDENTITIES, Comparison
from cutaway.compare.paths import changed_paths
from cutaway.query.filters import Filters
from cutaway.query.query import Query
from cutaway.tables.result import ViewTable
from cutaway.web import payloads
from cutaway.web.answers import Answers
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters, query_of


class DiffAnswers(Answers):
    def __init__(self, comparison: Comparison, title: list[str], start: Query) -> None:
        """`start` has the command line's view, method, frames and filters."""
        super().__init__(comparison.runs[-1].profile)
        self._comparison, self._title, self._start = comparison, title, start
        self._table = lru_cache(4)(comparison.table)

    def _query(self, asked: Parameters) -> Query:
        query = query_of(asked)
        given = {k: v for k, v in vars(query.filters).items() if v != getattr(Filters(), k)}
        return replace(query, filters=replace(self._start.filters, **given))

    def table_for(self, asked: Parameters) -> ViewTable:
        return self._table(self._query(asked))

    def about(self, asked: Parameters) -> Json:
        about, start, methods = super().about(asked), self._start, self._comparison.methods
        views = [
            view
            for view in about["views"]
            if view["name"] in IDENTITIES and view["method"] in (None, *methods)
        ]
        first = self._comparison.selections(start)[0].method.name
        return about | {
            "is_diff": True,
            "command": self._title,
            "methods": sorted(methods, key=lambda name: name != first),
            "frames": sorted(about["frames"], key=lambda name: name != start.frames),
            "views": sorted(views, key=lambda view: view["name"] != start.view),
        }

    def selected(self, asked: Parameters) -> Json:
        table, rows = self._rows(asked)
        # Inclusive amounts overlap.
        names = [
            name
            for name in table.draft.screen_columns
            if name.endswith("_change") and "inclusive" not in name and "relative" not in name
        ]
        return {
            "parts": [
                table.described(name)._asdict() | {"value": sum(table.values(name, rows))}
                for name in names
            ]
        }

    def flame(self, asked: Parameters) -> Json:
        cells, left_out = changed_paths(self._comparison, self._query(asked))
        table = self.table_for(
            {k: v for k, v in asked.items() if k != "sort"} | {"view": "modules"}
        )
        boxes = {n: cells[n] for n in ("level", "inclusive", "exclusive", "change", "is_real")}
        names = {name: cells[name] for name in payloads.FLAME_LABELS}
        return payloads.flame(table, cells["key"], boxes, names) | {"left_out": left_out}
