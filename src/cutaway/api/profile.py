"""Loading, filtering and viewing profiles from Python."""

import copy
import html
import io
import os
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from cutaway.fleet.stretch import Stretch
from cutaway.loading import open_profiles, store_named
from cutaway.model.files import writable_recording
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit, format_value
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.query import FrameMode, Grouping, Query, Split
from cutaway.store.archive import save
from cutaway.symbols.ownership import with_mine
from cutaway.tables.result import ViewTable
from cutaway.terminal.screen import Screen
from cutaway.terminal.summary import print_summary
from cutaway.terminal.view_table import print_table
from cutaway.views.engine import Views

if TYPE_CHECKING:
    import pandas

    from cutaway.fleet.reading import OpenStore

FilterValue = bool | str | float | datetime | timedelta | Sequence[str | int] | None


class ViewOptions(TypedDict, total=False):
    method: str
    frames: FrameMode
    mine: str | Sequence[str]
    split: Split
    top_threads: int
    columns: str | Sequence[str]
    sort: str
    limit: int
    depth: int
    by: Grouping
    function: str
    asm: bool
    root: str
    invert: bool
    hot_path: bool
    trim: float
    fold: float


class View:
    """One view's table. It prints as on the terminal, and shows as HTML in a notebook."""

    def __init__(self, views: Views, query: Query) -> None:
        self._views, self._query = views, query
        # Errors are raised here. A summary is mostly printed, and that may take fewer sums.
        _ = self._for_screen() if query.view == "summary" and not query.columns else self._table

    @cached_property
    def _table(self) -> ViewTable:
        return self._views.table(self._query)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """As in `report --format json`."""
        return self._table.rows

    @property
    def columns(self) -> list[str]:
        return list(self._table.chosen)

    @property
    def totals(self) -> dict[str, int]:
        return dict(self._table.totals)

    @property
    def warnings(self) -> list[str]:
        return list(self._table.warnings)

    @property
    def findings(self) -> list[dict[str, Any]]:
        """A summary's, worst first, as in `report --format json`."""
        return [finding.as_json() for finding in self._table.findings]

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame({name: self._table.values(name) for name in self.columns})

    def _for_screen(self) -> ViewTable:
        return self._views.table(self._query, for_screen=True)

    def __repr__(self) -> str:
        text, table = io.StringIO(), self._for_screen()
        if table.view == "summary" and not self._query.columns:
            print_summary(Screen(text), table)
        else:
            print_table(Screen(text), table)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        table = self._for_screen()
        if table.view in ("summary", "source", "caller-callee"):
            return f"<pre>{_inert(repr(self))}</pre>"
        lines = ["".join(_cell("th", each.title, each.unit) for each in table.columns)]
        for row in table.iter_rows(table.names):
            if "level" in row:
                row["name"] = "  " * row["level"] + row["name"]
            lines.append(
                "".join(
                    _cell("td", format_value(row[each.name], each.unit), each.unit)
                    for each in table.columns
                )
            )
        left_out = table.rows_left_out
        more = [f"{left_out:,} more rows: limit=0 shows all."] if left_out else []
        notes = "".join(f"<p>{_inert(note)}</p>" for note in more + table.warnings)
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>{notes}"


def _inert(text: str) -> str:
    """A notebook would also typeset what stands between dollar signs."""
    return html.escape(text).replace("$", "<span>$</span>")


def _cell(tag: str, text: str, unit: Unit) -> str:
    side = "left" if unit == Unit.TEXT else "right"
    return f'<{tag} style="text-align: {side}; white-space: pre">{_inert(text)}</{tag}>'


class _Source:
    """It gives the views that some filters need, and the filters that are then still to apply."""

    def __init__(self, content: "ProfileData | OpenStore") -> None:
        self.content = content
        self._views = lru_cache(4)(self._build)
        self._recorded = lru_cache(2)(self._read)

    def _read(self, stretch: Stretch, labels: tuple[str, ...]) -> ProfileData:
        content = self.content
        return content if isinstance(content, ProfileData) else content.profile(stretch, labels)

    def _build(self, stretch: Stretch, labels: tuple[str, ...], mine: tuple[str, ...]) -> Views:
        return Views(with_mine(self._recorded(stretch, labels), mine))

    def stretch(self, filters: Filters) -> Stretch:
        content = self.content
        return Stretch() if isinstance(content, ProfileData) else content.stretch(filters)

    def views(
        self, stretch: Stretch, filters: Filters, mine: tuple[str, ...]
    ) -> tuple[Views, Filters]:
        if isinstance(self.content, ProfileData):
            return self._views(stretch, (), mine), filters
        return self._views(stretch, filters.label, mine), filters.without_time


class Profile:
    """A recording, a store or another tool's profile, with some filters."""

    def __init__(self, content: "ProfileData | OpenStore") -> None:
        self._source, self._filters, self._stretch = _Source(content), Filters(), Stretch()
        self._mine: tuple[str, ...] = ()

    def _views(self, mine: tuple[str, ...]) -> tuple[Views, Filters]:
        return self._source.views(self._stretch, self._filters, mine)

    @property
    def methods(self) -> list[str]:
        return list(self._views(self._mine)[0].profile.run.methods)

    def filter(self, *, mine: str | Sequence[str] | None = None, **filters: FilterValue) -> Self:
        """The filters of `cutaway report`, with `start` and `end` for --from and --to.

        Each replaces an earlier one of its name."""
        _check_names(filters, frozenset([*FILTERS, "mine"]))
        narrowed = copy.copy(self)
        narrowed._filters, narrowed._mine = self._filters.narrowed(**filters), self._mine_or(mine)
        if filters.keys() & {"start", "end", "last"}:  # `last` ends now, and not at each view.
            narrowed._stretch = self._source.stretch(narrowed._filters)
        return narrowed

    def _mine_or(self, mine: str | Sequence[str] | None) -> tuple[str, ...]:
        if mine is None:
            return self._mine
        return (mine,) if isinstance(mine, str) else tuple(mine)

    def view(self, name: str = "summary", **options: Unpack[ViewOptions]) -> View:
        _check_names(options, ViewOptions.__optional_keys__)
        given: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
        if not isinstance(given.get("columns", ""), str):
            given["columns"] = ",".join(given["columns"])
        views, filters = self._views(self._mine_or(given.pop("mine", None)))
        return View(views, Query(name, filters=filters, **given))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all of it as a .cutaway file, whatever the filters. Of a store, their stretch."""
        views, _ = self._source.views(self._stretch, Filters(), ())
        save(views.profile, writable_recording(Path(path)))

    def __repr__(self) -> str:
        return repr(self.view())

    def _repr_html_(self) -> str:
        return f"<pre>{_inert(repr(self))}</pre>"


def _check_names(given: Iterable[str], known: frozenset[str]) -> None:
    if unknown := set(given) - known:
        raise TypeError(
            f"there is no option {min(unknown)!r}; there are: {', '.join(sorted(known))}"
        )


def load(
    *paths: str | os.PathLike[str], mine: str | Sequence[str] = (), engine: str | None = None
) -> Profile:
    """Several files are merged; none means the newest recording in this folder. A store is read
    at the first view, as far as the filters need it."""
    files = [Path(path) for path in paths]
    return Profile(store_named(files, engine) or open_profiles(files)).filter(mine=mine)
