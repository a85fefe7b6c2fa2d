"""The options that several commands share."""

import functools
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args

import click

from cutaway.model.registry import METHODS
from cutaway.query.filters import FILTERS, Filter, Filters
from cutaway.query.query import FrameMode

OutputFormat = Literal["table", "csv", "json"]
Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path, readable=False)
_FILTERS_SECTION = "Filters (they combine; repeat one that takes a name to select several)"


class _Option(click.Option):
    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> Any:
        """A range is told when it is left."""
        return {k: v for k, v in super().get_help_extra(ctx).items() if k != "range"}


class Command(click.Command):
    """Its help has the options in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [
            (getattr(each, "section", "Options"), record)
            for each in self.get_params(ctx)
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx))
        ]
        order = list(dict.fromkeys(["Options", *(section for section, _ in rows)]))
        rows.sort(key=lambda row: order.index(row[0]))
        for section, group in groupby(rows, lambda row: row[0]):
            with formatter.section(section):
                formatter.write_dl([record for _, record in group])


def option(
    names: str,
    metavar: str | None,
    meaning: str,
    section: str = "Options",
    offers: Callable[[], Iterable[str]] | None = None,
    **settings: Any,
) -> Decorator:
    """Without a metavar or a type, it is a flag. `offers` gives the words to complete."""
    if offers:
        settings["shell_complete"] = lambda _, __, start: [
            word for word in offers() if word.startswith(start)
        ]
    if not metavar and "type" not in settings:
        settings["is_flag"] = True
    return click.option(
        *names.split(),
        cls=_Option,
        section=section,
        metavar=metavar,
        help=meaning,
        show_default=bool(settings.get("default")),
        **settings,
    )


def choice(
    names: str, words: Any, meaning: str, section: str = "Options", **more: Any
) -> Decorator:
    """`words` is a Literal."""
    return option(names, None, meaning, section, type=click.Choice(get_args(words)), **more)


def _column_names() -> list[str]:
    from cutaway.tables.columns import CATALOGUE

    return list(CATALOGUE)


files = click.argument("files", metavar="[FILE]...", nargs=-1, type=PATH)
method = option(
    "--method",
    "NAME",
    "Whose numbers to show. By default, the first recorded.",
    offers=METHODS.keys,
)
frames = choice(
    "--frames",
    FrameMode,
    "mixed: Python and native, without the interpreter's own functions. "
    "mine: your code, and the first library call under it.",
    default="mixed",
)
mine = option(
    "--mine",
    "PATTERN",
    "Your code: a package, module, class, function or binary. * matches anything. By default, "
    "what is not installed, the package that was run, and those installed from source.",
    multiple=True,
)
engine = option("--engine", "tcp://HOST:PORT", "For a store: the Dask scheduler to work on it.")
output_format = choice(
    "--format output_format",
    OutputFormat,
    "csv and json hold every row and column.",
    default="table",
)
columns = option("--columns", "LIST", "a,b,c or +extra,-unwanted or all.", "Shape", _column_names)
sort = option("--sort", "COLUMN[:asc]", "Largest first, unless :asc.", "Shape", _column_names)
limit = option("--limit", "N", "The top N rows; 0 for all.", "Shape", type=click.IntRange(0))
port = option("--port", "N", "By default, any free one.", type=click.IntRange(0, 65535), default=0)
no_browser = option("--no-browser", None, "Only print the address.")


def _settings_of(declared: Filter) -> dict[str, Any]:
    if declared.takes == "word":
        return {"type": click.Choice(get_args(declared.words))}
    if declared.takes == "numbers":
        return {"multiple": True, "type": int}
    if declared.takes in ("seconds", "count"):
        return {"type": float if declared.takes == "seconds" else int}
    return {"multiple": declared.takes == "names"}


def filters(*left_out: str, section: str = _FILTERS_SECTION) -> Decorator:
    """An option for each filter, which the command gets as one `filters`."""
    offered = [name for name in FILTERS if name not in left_out]

    def add(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            chosen = Filters().narrowed(**{name: given.pop(name) for name in offered})
            command(**given, filters=chosen)

        for name in reversed(offered):
            declared = FILTERS[name]
            names, settings = f"{declared.option} {name}", _settings_of(declared)
            option(names, declared.metavar, declared.meaning, section, **settings)(run)
        return run

    return add
