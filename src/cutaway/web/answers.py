"""What the page can ask of a profile."""

import io
from dataclasses import replace
from functools import lru_cache

from cutaway.methods.contention.declaration import CONTENTION
from cutaway.methods.contention.tracks import wait_at
from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Measure
from cutaway.model.profile import ProfileData, Role
from cutaway.model.spreadsheet import write_csv
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.function_search import find_function
from cutaway.query.query import Query
from cutaway.tables.result import ViewTable
from cutaway.tables.row_totals import selected_totals
from cutaway.views.engine import Views
from cutaway.views.timeline import timeline, whole_run
from cutaway.web import payloads
from cutaway.web.latencies import latencies
from cutaway.web.listing import Listing, packed
from cutaway.web.offers import unused_filters, without_unused
from cutaway.web.only_span import only_span, window_around, with_slowest_by_id
from cutaway.web.overlapping_rows import without_overlaps
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters, in_words, labels_of, query_of
from cutaway.web.wording import naming_controls

_LARGEST_WINDOW = 500
_OF_A_LISTING = ("start", "count", "rows", "columns", "separator", "scroll")
_OF_ONE_FUNCTION = ("source", "caller-callee")


class Answers:
    def __init__(self, profile: ProfileData) -> None:
        self.views = Views(profile)
        self._filters = Filters()
        self._table = lru_cache(4)(self._build_table)
        self._listing = lru_cache(4)(
            lambda asked: Listing(self.table_for(dict(asked)), dict(asked))
        )

    def _build_table(self, query: Query) -> ViewTable:
        return self.views.table(query)

    def _query(self, asked: Parameters, **changes: str) -> Query:
        query = query_of({**asked, **changes}, self._filters)
        return without_unused(self.views.profile, query)

    def table_for(self, asked: Parameters) -> ViewTable:
        """In its usual order, so that a tree keeps its heaviest rows however it is sorted."""
        query = self._query(asked)
        table = self._table(replace(query, sort=None))
        has_column = (query.sort or "").partition(":")[0] in table.names
        return self._table(query) if has_column and _is_cut_by_sort(table) else table

    def _listing_for(self, asked: Parameters) -> Listing:
        return self._listing(frozenset(x for x in asked.items() if x[0] not in _OF_A_LISTING))

    def about(self, _: Parameters) -> Json:
        return payloads.about(self.views.profile) | {"fixed_filters": in_words(self._filters)}

    def scope(self, asked: Parameters) -> Json:
        """Which parts of the address this view sets aside, and which function it is about."""
        profile, query = self.views.profile, query_of(asked)
        unused = [FILTERS[name].key for name in unused_filters(profile, query)]
        unused += [
            key for key in ("function", "root") if getattr(query, key) and self._lacks(asked, key)
        ]
        function = None if "function" in unused else query.function
        if query.view in _OF_ONE_FUNCTION and not function:
            function = self._heaviest_function(asked)
        labels = labels_of(profile, {**asked, "function": asked.get("function", function or "")})
        return {"unused": unused, "function": function, "labels": labels}

    def _lacks(self, asked: Parameters, key: str) -> bool:
        """Another frame mode may hide the function that was chosen."""
        selection = self.views.selection(self._query(asked))
        try:
            find_function(selection, asked[key])
        except CutawayError:
            return True
        return False

    def _heaviest_function(self, asked: Parameters) -> str | None:
        query = replace(self._query(asked), view="functions", sort=None, function=None, asm=False)
        rows = self.views.table(query).rows_at(slice(50), ["function_id", "function_role"])
        rows.sort(key=lambda row: row["function_role"] != Role.USER)
        return f"#{rows[0]['function_id']}" if rows else None

    def table(self, asked: Parameters) -> Json:
        """With `start`, only some more rows."""
        listing = self._listing_for(asked)
        count = min(int(asked.get("count", _LARGEST_WINDOW)), _LARGEST_WINDOW)
        rows = {"rows": listing.window(int(asked.get("start", 0)), count)}
        if "start" in asked:
            return rows
        return {
            **payloads.describe(listing.table),
            **rows,
            "listed": packed(listing.rows),
            "sort": listing.sort or listing.table.draft.sort,
            "wanted_row": listing.row_of_line(),
            "is_cut_by_sort": _is_cut_by_sort(listing.table),
        }

    def summary(self, asked: Parameters) -> Json:
        query = replace(self._query(asked, view="summary"), sort=None)
        return payloads.summary(self.views.whole_summary(query), naming_controls)

    def _rows(self, asked: Parameters) -> tuple[ViewTable, Array]:
        listing = self._listing_for(asked)
        return listing.table, listing.chosen(asked.get("rows"))

    def selected(self, asked: Parameters) -> Json:
        table, rows = self._rows(asked)
        totals = self._totals(self._query(asked), table, rows)
        return {
            "parts": [
                table.described(name)._asdict() | {"value": value} for name, value in totals.items()
            ]
        }

    def _totals(self, query: Query, table: ViewTable, rows: Array) -> dict[str, int]:
        selection = self.views.selection(query)
        return without_overlaps(selection, table, rows, selected_totals(selection, table, rows))

    def text(self, asked: Parameters) -> Json:
        """The selected rows, or else all, with those that are closed or too many to list."""
        table, rows = self._rows(asked)
        if "rows" not in asked:
            if self._query(asked).limit:
                table = self._build_table(replace(self._query(asked), limit=None, sort=None))
            rows = Listing(table, asked, is_all_open=True).rows
        names = [name for name in asked["columns"].split(",") if name in table.names]
        if table.draft.parent is not None:
            names = list(dict.fromkeys(["level", *names]))
        if table.view == "caller-callee" and "part" not in asked:
            names = list(dict.fromkeys(["type", *names]))
        text = io.StringIO()
        write_csv(
            text,
            names,
            (row.values() for row in table.rows_at(rows, names)),
            asked.get("separator", ","),
        )
        return {"text": text.getvalue()}

    def hot_path(self, asked: Parameters) -> Json:
        listing = self._listing_for(asked)
        rows = listing.chosen(asked.get("rows", ""))
        return {"open": listing.with_hot_path(int(rows[0]) if len(rows) else None)}

    def numbered_table(self, asked: Parameters) -> ViewTable:
        """The one whose rows or boxes an address names."""
        scope = self.scope(asked)
        used = {key: value for key, value in asked.items() if key not in scope["unused"]}
        if asked.get("view") == "flame":
            return self._flame_table(used)[0]
        if asked.get("view") in _OF_ONE_FUNCTION and scope["function"]:
            used["function"] = scope["function"]
        return self.table_for(used)

    def flame(self, asked: Parameters) -> Json:
        table, chosen = self._flame_table(asked)
        choices = [each.name for each in table.measures if each.is_choice]
        return payloads.call_tree_flame(table, chosen, "invert" in asked) | {"measures": choices}

    def _flame_table(self, asked: Parameters) -> tuple[ViewTable, Measure]:
        """Its widths are of the `measure`, if that is among the choices."""
        query = replace(self._query(asked, view="call-tree"), sort=None)
        selection = self.views.selection(query)
        choices = [each.name for each in selection.measures if each.is_choice]
        chosen = selection.measures[0]
        if asked.get("measure") in choices[1:]:
            chosen = next(each for each in selection.measures if each.name == asked["measure"])
            query = replace(query, sort=chosen.column("inclusive"))
        return self._table(query), chosen

    def timeline(self, asked: Parameters) -> Json:
        """Its `window` is FROM_TO or all. By default it is the only span, if there is one."""
        query = with_slowest_by_id(self.views, self._query(asked))
        span, window = only_span(self.views, query), None
        if "window" not in asked:
            window = span and window_around(span)
        elif asked["window"] != "all":
            edges = [round(float(edge) * 1e9) for edge in asked["window"].split("_") if edge]
            window = (edges[0], edges[-1]) if edges and edges[0] < edges[-1] else None
        return timeline(self.views, query, window) | {"span": span and span._asdict()}

    def latencies(self, asked: Parameters) -> Json:
        return latencies(self.views.selection(self._query(asked, view="spans")))

    def wait(self, asked: Parameters) -> Json:
        kind, number, start, end = asked["wait"].split("_")
        column = "thread" if kind == "thread" else "resource"
        waits = whole_run(self.views, self._query(asked, view="waits"), CONTENTION)
        cells = wait_at(waits, column, int(number) - 1, int(start), int(end))
        if not len(cells["stack"]):
            return {"rows": []}
        row = {name: values.tolist()[0] for name, values in cells.items()}
        return {"rows": [{name: None if value == NONE else value for name, value in row.items()}]}


def _is_cut_by_sort(table: ViewTable) -> bool:
    """Of more waits or spans than can be listed, the order says which are wanted."""
    return table.view in ("waits", "span-list") and table.rows_left_out > 0


QUESTIONS = (
    "about",
    "scope",
    "table",
    "summary",
    "selected",
    "text",
    "hot_path",
    "flame",
    "timeline",
    "latencies",
    "wait",
)
