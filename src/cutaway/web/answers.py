"""What the page can ask of a profile."""

import io
from functools import lru_cache

import numpy as np

from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.contention.tracks import wait_at
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.model.spreadsheet import write_csv
from cutaway.tables.result import ViewTable
from cutaway.tables.row_totals import selected_totals
from cutaway.views.engine import Views
from cutaway.views.timeline import timeline, whole_run
from cutaway.web import payloads
from cutaway.web.listing import Listing, hot_path_rows, numbers_in
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters, labels_of, query_of

_LARGEST_WINDOW = 500


class Answers:
    def __init__(self, profile: ProfileData) -> None:
        self.views = Views(profile)
        self._table = lru_cache(4)(self.views.table)
        self._listing = lru_cache(4)(
            lambda asked: Listing(self.table_for(dict(asked)), dict(asked))
        )

    def table_for(self, asked: Parameters) -> ViewTable:
        return self._table(query_of(asked))

    def _listing_for(self, asked: Parameters) -> Listing:
        return self._listing(
            frozenset((k, v) for k, v in asked.items() if k not in ("start", "count", "rows"))
        )

    def about(self, _: Parameters) -> Json:
        return payloads.about(self.views.profile)

    def labels(self, asked: Parameters) -> Json:
        return labels_of(self.views.profile, asked)

    def table(self, asked: Parameters) -> Json:
        listing = self._listing_for(asked)
        count = min(int(asked.get("count", _LARGEST_WINDOW)), _LARGEST_WINDOW)
        rows = listing.window(int(asked.get("start", 0)), count)
        return payloads.describe(listing.table) | {"count": len(listing.rows), "rows": rows}

    def summary(self, asked: Parameters) -> Json:
        return payloads.summary(self.views.whole_summary(query_of({**asked, "view": "summary"})))

    def _rows(self, asked: Parameters) -> tuple[ViewTable, Array]:
        """The page selects by position in what it lists."""
        listing = self._listing_for(asked)
        chosen = numbers_in(asked["rows"], len(listing.rows)) if "rows" in asked else slice(None)
        return listing.table, listing.rows[chosen]

    def selected(self, asked: Parameters) -> Json:
        table, rows = self._rows(asked)
        totals = selected_totals(self.views.selection(query_of(asked)), table, rows)
        return {
            "parts": [
                table.described(name)._asdict() | {"value": value} for name, value in totals.items()
            ]
        }

    def text(self, asked: Parameters) -> Json:
        table, rows = self._rows(asked)
        if "rows" not in asked and "search" not in asked and table.draft.parent is not None:
            rows = np.arange(len(table))
        names = [name for name in asked["columns"].split(",") if name in table.names]
        if table.draft.parent is not None:
            names = list(dict.fromkeys(["level", *names]))
        text = io.StringIO()
        write_csv(
            text,
            names,
            (row.values() for row in table.rows_at(rows, names)),
            asked.get("separator", ","),
        )
        return {"text": text.getvalue()}

    def hot_path(self, asked: Parameters) -> Json:
        table, rows = self._rows(asked)
        start = int(rows[0]) if "rows" in asked and len(rows) else None
        return {"rows": hot_path_rows(table, start)}

    def flame(self, asked: Parameters) -> Json:
        return payloads.call_tree_flame(
            self.table_for({k: v for k, v in asked.items() if k != "sort"} | {"view": "call-tree"})
        )

    def timeline(self, asked: Parameters) -> Json:
        span = [round(float(edge) * 1e9) for edge in asked.get("span", "").split("_") if edge]
        return timeline(self.views, query_of(asked), (span[0], span[-1]) if span else None)

    def wait(self, asked: Parameters) -> Json:
        kind, number, start, end = asked["wait"].split("_")
        column = "thread" if kind == "thread" else "resource"
        waits = whole_run(self.views, query_of(asked), CONTENTION)
        cells = wait_at(waits, column, int(number) - 1, int(start), int(end))
        if not len(cells["stack"]):
            return {"rows": []}
        row = {name: values.tolist()[0] for name, values in cells.items()}
        return {"rows": [{name: None if value == NONE else value for name, value in row.items()}]}


QUESTIONS = (
    "about",
    "labels",
    "table",
    "summary",
    "selected",
    "text",
    "hot_path",
    "flame",
    "timeline",
    "wait",
)
