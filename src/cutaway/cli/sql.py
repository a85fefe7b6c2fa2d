"""`cutaway sql`."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutaway.cli import options
from cutaway.cli.options import PATH, Command, OutputFormat
from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError
from cutaway.query.filters import FILTERS, Filters

if TYPE_CHECKING:
    from cutaway.fleet.places import Place
    from cutaway.fleet.stretch import Stretch

Row = tuple[Any, ...]


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.argument("query")
@options.mine
@options.output_format
@options.engine
@options.filters(*set(FILTERS) - {"start", "end", "last", "label"})
def sql(
    file: Path,
    query: str,
    mine: tuple[str, ...],
    output_format: OutputFormat,
    engine: str | None,
    filters: Filters,
) -> None:
    """Run SQL over the tables of a recording or a store.

    QUERY is in DuckDB's dialect. Try SHOW TABLES, and DESCRIBE samples. The filters are for a
    store.
    """
    from cutaway.loading import open_profiles, store_named
    from cutaway.symbols.ownership import is_about_mine
    from cutaway.views.sql import run_sql

    if store := store_named([file], engine):
        # Any SQL cannot be cut into batches, so one of the engine's workers does all of it.
        work = partial(_ask_store, store.place, store.stretch(filters), filters.label, mine)
        ((names, values, warnings),) = store.engine.map(work, [query])
        remark(*warnings)
        return _print(names, values, output_format)
    if filters != Filters():
        raise CutawayError("those filters go with a store; for a recording, use WHERE")
    profile = open_profiles([file], mine)
    remark(*filter(is_about_mine, profile.run.warnings))
    with run_sql(profile, query) as (names, rows):
        return _print(names, rows, output_format)


def _ask_store(
    place: "Place", stretch: "Stretch", labels: tuple[str, ...], mine: tuple[str, ...], query: str
) -> tuple[list[str], list[Row], list[str]]:
    """Column names, rows and warnings."""
    from cutaway.fleet.reading import OpenStore
    from cutaway.query.context_matching import with_only_labelled
    from cutaway.symbols.ownership import with_mine
    from cutaway.views.sql import run_sql

    profile = with_mine(OpenStore(place).profile(stretch, labels), mine)

    def ask() -> tuple[list[str], list[Row], list[str]]:
        with run_sql(with_only_labelled(profile, labels), query) as (names, rows):
            return names, list(rows), profile.run.warnings

    return profile.store.steadily(ask)


def _print(names: list[str], rows: Iterable[Row], output_format: OutputFormat) -> None:
    from cutaway.cli import output
    from cutaway.terminal.screen import Cell, Screen

    if output_format == "csv":
        output.print_csv(names, rows)
    elif output_format == "json":
        output.print_json({"columns": names}, (dict(zip(names, row, strict=True)) for row in rows))
    elif names:
        values = list(rows)
        is_number = [
            all(isinstance(row[i], int | float | None) for row in values) for i in range(len(names))
        ]
        cells = [[Cell("" if value is None else str(value)) for value in row] for row in values]
        Screen(sys.stdout).grid(cells, is_number, names)
