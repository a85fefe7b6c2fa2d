"""`cutaway diff`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutaway.cli import options
from cutaway.cli.open import serve
from cutaway.cli.options import PATH, Command, OutputFormat, option
from cutaway.cli.progress import progress
from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError
from cutaway.query.filters import Filters
from cutaway.query.query import Query

if TYPE_CHECKING:
    from cutaway.compare.comparison import Comparison
    from cutaway.tables.result import ViewTable

_VIEWS = {
    "function": "functions",
    "module": "modules",
    "line": "lines",
    "lock": "resources",
    "type": "types",
    "retainer": "retainers",
}


def _percent(text: str) -> float:
    if not (number := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%?", text, re.ASCII)):
        raise CutawayError(f"--fail-over takes a percentage such as 10%, not {text!r}")
    return float(number[1])


@click.command(cls=Command)
@click.argument("base", type=PATH)
@click.argument("new", type=PATH)
@option("--by", None, "What a row is.", type=click.Choice(list(_VIEWS)), default="function")
@option("--fail-over", "PCT", "Exit with 1 if a row or the total grew by more, beyond noise.")
@options.method
@options.frames
@options.mine
@options.output_format
@option("--open in_browser", None, "Show it in a browser, with a flame graph.")
@options.port
@options.no_browser
@options.columns
@options.sort
@options.limit
@options.filters()
def diff(
    base: Path,
    new: Path,
    by: str,
    fail_over: str | None,
    output_format: OutputFormat,
    in_browser: bool,
    port: int,
    no_browser: bool,
    mine: tuple[str, ...],
    filters: Filters,
    **asked: Any,
) -> None:
    """Show what changed between two recordings, and tell it from noise.

    BASE and NEW are profiles, or folders of repeated runs. For example:
    cutaway diff before.cutaway after.cutaway --fail-over 10%
    """
    percent = None if fail_over is None else _percent(fail_over)
    is_served = in_browser or no_browser or port
    if is_served and percent is not None:
        raise CutawayError("--fail-over ends with a status and --open does not end; give one")
    is_shaped = any(asked[name] is not None for name in ("columns", "sort", "limit"))
    if is_served and (is_shaped or output_format != "table"):
        raise CutawayError("--format, --columns, --sort and --limit do not go with --open")
    query = Query(_VIEWS[by], filters=filters, **asked)
    with progress("Comparing"):
        from cutaway.cli.output import print_view
        from cutaway.compare.comparison import Comparison
        from cutaway.loading import files_in, open_profiles
        from cutaway.terminal.comparison import print_comparison
        from cutaway.terminal.screen import Screen

        comparison = Comparison(
            *([open_profiles([file], mine) for file in files_in(path)] for path in (base, new))
        )
        table = comparison.table(query, for_screen=output_format == "table")
    if is_served:
        from cutaway.web.diff_answers import DiffAnswers

        return serve(DiffAnswers(comparison, [str(base), "→", str(new)], query), port, no_browser)
    if output_format == "table":
        print_comparison(Screen(sys.stdout), table)
    else:
        print_view(table, output_format)
    if percent is not None:
        sys.stdout.flush()
        _gate(
            comparison, table, percent, bool(filters.focus or filters.ignore or filters.has_window)
        )
    return None


def _gate(comparison: "Comparison", table: "ViewTable", percent: float, has_patterns: bool) -> None:
    from cutaway.compare.gate import regressions
    from cutaway.terminal.comparison import describe_regressions

    if found := regressions(table, percent):
        raise CutawayError(f"regression over {percent:g}%: {describe_regressions(found, table)}", 1)
    measure = table.measures[0].name
    before, noise = table.facts["base_totals"][measure], table.facts["noise"][measure]
    if comparison.has_unlike_endings:
        raise CutawayError("the runs ended with different statuses, so the gate cannot pass them")
    if not before and has_patterns:
        raise CutawayError("the filters keep nothing, so the gate cannot pass it; check them")
    if noise > before * percent / 100:
        remark(f"noise could hide a change of {percent:g}%; record longer runs, or --repeat")
