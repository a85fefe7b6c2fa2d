"""`cutaway report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cutaway.cli.options import (
    ColumnsOption,
    Files,
    FormatOption,
    FramesOption,
    LimitOption,
    MethodOption,
    OutputFormat,
    SortOption,
    shape_option,
    with_filters,
)
from cutaway.cli.progress import progress
from cutaway.views.query import Filters, Grouping, Query, Split
from cutaway.views.registry import VIEWS


def _for_view(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="For single views", **settings)


@with_filters
def report(
    filters: Filters,
    files: Files = None,
    view: Annotated[
        str,
        typer.Option(
            "--view",
            metavar="VIEW",
            help=f"One of {', '.join(VIEWS)}.",
            autocompletion=lambda: list(VIEWS),
        ),
    ] = "summary",
    method: MethodOption = None,
    frames: FramesOption = "mixed",
    output_format: FormatOption = "table",
    split: Annotated[Split | None, shape_option(help="A row for each process or thread.")] = None,
    top_threads: Annotated[
        int | None, shape_option(metavar="N", min=1, help="Only the heaviest threads.")
    ] = None,
    columns: ColumnsOption = None,
    sort: SortOption = None,
    limit: LimitOption = None,
    depth: Annotated[
        int | None, shape_option(metavar="N", min=1, help="The top N levels of a tree.")
    ] = None,
    function: Annotated[
        str | None,
        _for_view(
            metavar="NAME",
            help="caller-callee, source, instructions: a full name, a dotted suffix or FILE:LINE.",
        ),
    ] = None,
    asm: Annotated[bool, _for_view("--asm", help="source: add disassembly or bytecode.")] = False,
    by: Annotated[
        Grouping, _for_view(help="modules, summary: group by module or by distribution.")
    ] = "module",
    root: Annotated[
        str | None, _for_view(metavar="FUNCTION", help="call-tree: start at this function.")
    ] = None,
    invert: Annotated[
        bool, _for_view("--invert", help="call-tree: callers under their callees.")
    ] = False,
    hot_path: Annotated[
        bool, _for_view("--hot-path", help="call-tree: follow only the heaviest calls.")
    ] = False,
    trim: Annotated[
        float | None,
        _for_view(metavar="PCT", min=0, max=100, help="call-tree: drop rows below this share."),
    ] = None,
    fold: Annotated[
        float | None,
        _for_view(
            metavar="PCT",
            min=0,
            max=100,
            help="call-tree: hide rows that pass all but this share on to one call.",
        ),
    ] = None,
) -> None:
    """Print a view of a recording.

    For example: cutaway report --view source --function load_orders
    """
    query = Query(
        view=view,
        method=method,
        filters=filters,
        frames=frames,
        split=split,
        top_threads=top_threads,
        columns=columns,
        sort=sort,
        limit=limit,
        depth=depth,
        by=by,
        function=function,
        asm=asm,
        root=root,
        invert=invert,
        hot_path=hot_path,
        trim=trim,
        fold=fold,
    )
    _print_report(files or [], query, output_format)


def _print_report(files: list[Path], query: Query, output_format: OutputFormat) -> None:
    with progress("Reading the recording"):
        from cutaway.cli.output import print_view
        from cutaway.loading import open_profiles
        from cutaway.views.engine import build_view

        table = build_view(open_profiles(files), query, for_screen=output_format == "table")
    print_view(table, output_format, as_summary=not query.columns)
