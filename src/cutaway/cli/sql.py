"""`cutaway sql`."""

import sys
from pathlib import Path

import click

from cutaway.cli import options
from cutaway.cli.options import PATH, Command, OutputFormat
from cutaway.cli.remarks import remark


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.argument("query")
@options.mine
@options.output_format
def sql(file: Path, query: str, mine: tuple[str, ...], output_format: OutputFormat) -> None:
    """Run SQL over a recording's tables.

    QUERY is in DuckDB's dialect. Try SHOW TABLES, and DESCRIBE samples.
    """
    from cutaway.cli import output
    from cutaway.loading import open_profiles
    from cutaway.symbols.ownership import is_about_mine
    from cutaway.terminal.screen import Cell, Screen
    from cutaway.views.sql import run_sql

    profile = open_profiles([file], mine)
    remark(*filter(is_about_mine, profile.run.warnings))
    with run_sql(profile, query) as (names, rows):
        if output_format == "csv":
            output.print_csv(names, rows)
        elif output_format == "json":
            output.print_json(
                {"columns": names}, (dict(zip(names, row, strict=True)) for row in rows)
            )
        elif names:
            values = list(rows)
            is_number = [
                all(isinstance(row[i], int | float | None) for row in values)
                for i in range(len(names))
            ]
            cells = [[Cell("" if value is None else str(value)) for value in row] for row in values]
            Screen(sys.stdout).grid(cells, is_number, names)
