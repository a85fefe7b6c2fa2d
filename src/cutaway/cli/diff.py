"""`cutaway diff`."""

import re
import sys
from dataclasses import replace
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
    from cutaway.compare.sides import Per
    from cutaway.tables.result import ViewTable

_VIEWS = {
    "function": "functions",
    "module": "modules",
    "line": "lines",
    "lock": "resources",
    "type": "types",
    "retainer": "retainers",
}
_STORE, _SIDE = "Within one store", "KEY=VALUE|FROM..TO"


def _percent(text: str) -> float:
    if not (number := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%?", text, re.ASCII)):
        raise CutawayError(f"--fail-over takes a percentage such as 10%, not {text!r}")
    return float(number[1])


@click.command(cls=Command)
@click.argument("base", type=PATH)
@click.argument("new", type=PATH, required=False)
@option("--base base_words", _SIDE, "Labels, or a stretch, of the base.", _STORE, multiple=True)
@option("--new new_words", _SIDE, "Likewise, of the new side.", _STORE, multiple=True)
@option(
    "--per",
    None,
    "Scale the base to equal numbers of spans (by default, if both have some), or else CPU time.",
    _STORE,
    type=click.Choice(["spans", "cpu", "none"]),
)
@option("--by", None, "What a row is.", type=click.Choice(list(_VIEWS)), default="function")
@option("--fail-over", "PCT", "Exit with 1 if a row or the total grew by more, beyond noise.")
@options.method
@options.frames
@options.mine
@options.engine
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
    new: Path | None,
    base_words: tuple[str, ...],
    new_words: tuple[str, ...],
    per: "Per | None",
    engine: str | None,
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

    BASE and NEW are profiles, stores, or folders of repeated runs. One store takes --base and
    --new. For example: cutaway diff before.cutaway after.cutaway --fail-over 10%
    """
    if bool(new) == bool(base_words and new_words) or (new and (base_words or new_words or per)):
        raise CutawayError("give two profiles, or one store with both --base and --new")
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
        from cutaway.terminal.comparison import print_comparison
        from cutaway.terminal.screen import Screen

        if new:
            comparison, filters = _of_two(base, new, filters, mine, engine)
        else:
            comparison = _within_store(base, base_words, new_words, filters, per, mine, engine)
            filters = filters.without_time
        query = replace(query, filters=filters)
        table = comparison.table(query, for_screen=output_format == "table")
    if is_served:
        from cutaway.web.diff_answers import DiffAnswers

        title = [str(base), "→", str(new)] if new else [*base_words, "→", *new_words]
        return serve(DiffAnswers(comparison, title, query), port, no_browser)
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


def _of_two(
    base: Path, new: Path, filters: Filters, mine: tuple[str, ...], engine: str | None
) -> tuple["Comparison", Filters]:
    """Also gives the filters that are still to apply."""
    from cutaway.compare.comparison import Comparison
    from cutaway.loading import files_in, open_filtered

    sides = [
        [open_filtered([file], filters, mine, engine) for file in files_in(path)]
        for path in (base, new)
    ]
    if len(left := {each for side in sides for _, each in side}) > 1:
        raise CutawayError("--from, --to and --last take two stores or two files, not one of each")
    return Comparison([each for each, _ in sides[0]], [each for each, _ in sides[1]]), left.pop()


def _within_store(
    path: Path,
    base_words: tuple[str, ...],
    new_words: tuple[str, ...],
    filters: Filters,
    per: "Per | None",
    mine: tuple[str, ...],
    engine: str | None,
) -> "Comparison":
    from cutaway.compare.sides import compare_sides, filters_of_side
    from cutaway.loading import store_named

    if not (store := store_named([path], engine)):
        raise CutawayError(f"--base and --new go with a store, which {path} is not")
    base, new = (
        filters_of_side(name, words, filters)
        for name, words in (("--base", base_words), ("--new", new_words))
    )
    return compare_sides(store, base, new, per, mine)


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
