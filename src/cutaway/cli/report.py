"""`cutaway report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cutaway.cli import options
from cutaway.cli.options import Command, OutputFormat, choice, option
from cutaway.cli.progress import progress
from cutaway.query.query import Grouping, Query, Split
from cutaway.views.registry import VIEWS

_SINGLE = "For single views"
_POSITIVE, _PERCENT = click.IntRange(1), click.FloatRange(0, 100)


@click.command(cls=Command)
@options.files
@option("--view", "VIEW", f"One of {', '.join(VIEWS)}.", offers=VIEWS.keys, default="summary")
@options.method
@options.frames
@options.mine
@options.engine
@options.output_format
@choice("--split", Split, "A row for each process or thread.", "Shape")
@option("--top-threads", "N", "Only the heaviest threads.", "Shape", type=_POSITIVE)
@options.columns
@options.sort
@options.limit
@option("--depth", "N", "The top N levels of a tree.", "Shape", type=_POSITIVE)
@option(
    "--function",
    "NAME",
    "caller-callee, source, instructions: a full name, a dotted suffix or FILE:LINE.",
    _SINGLE,
)
@option("--asm", None, "source: add disassembly or bytecode.", _SINGLE)
@choice("--by", Grouping, "modules, summary: what to group by.", _SINGLE, default="module")
@option("--root", "FUNCTION", "call-tree: start at this function.", _SINGLE)
@option("--invert", None, "call-tree: callers under their callees.", _SINGLE)
@option("--hot-path", None, "call-tree: follow only the heaviest calls.", _SINGLE)
@option("--trim", "PCT", "call-tree: drop rows below this share.", _SINGLE, type=_PERCENT)
@option(
    "--fold",
    "PCT",
    "call-tree: hide rows that pass all but this share on to one call.",
    _SINGLE,
    type=_PERCENT,
)
@options.filters()
def report(
    files: tuple[Path, ...],
    output_format: OutputFormat,
    mine: tuple[str, ...],
    engine: str | None,
    **asked: Any,
) -> None:
    """Print a view of a recording.

    Each FILE is a recording, a store or another tool's profile. Several are merged, and none
    means the newest recording here. For example:
    cutaway report --view source --function load_orders
    """
    query = Query(**asked)
    with progress("Reading the recording"):
        from cutaway.cli.output import print_view
        from cutaway.loading import open_filtered
        from cutaway.views.engine import build_view

        profile, filters = open_filtered(files, query.filters, mine, engine)
        table = build_view(
            profile, replace(query, filters=filters), for_screen=output_format == "table"
        )
    print_view(table, output_format, as_summary=not query.columns)
