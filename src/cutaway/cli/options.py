"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cutaway.model.methods import METHODS
from cutaway.views.query import Filters, FrameMode, WaitKinds

OutputFormat = Literal["table", "csv", "json"]

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Recordings or other tools' profiles, merged. By default, the newest recording here.",
    ),
]
MethodOption = Annotated[
    str | None,
    typer.Option(
        help="Whose numbers to show. By default, the first recorded.",
        autocompletion=lambda: list(METHODS),
    ),
]
FramesOption = Annotated[
    FrameMode,
    typer.Option(
        help="mixed: Python and native, without the interpreter's own functions. "
        "mine: your code, and the first library call under it."
    ),
]
FormatOption = Annotated[
    OutputFormat, typer.Option("--format", help="csv and json hold every row and column.")
]


def shape_option(**settings: Any) -> Any:
    return typer.Option(rich_help_panel="Shape", **settings)


def _column_names() -> list[str]:
    from cutaway.views.columns import CATALOGUE

    return list(CATALOGUE)


ColumnsOption = Annotated[
    str | None,
    shape_option(
        metavar="LIST", help="a,b,c or +extra,-unwanted or all.", autocompletion=_column_names
    ),
]
SortOption = Annotated[
    str | None,
    shape_option(
        metavar="COLUMN[:asc]", help="Largest first, unless :asc.", autocompletion=_column_names
    ),
]
LimitOption = Annotated[
    int | None, shape_option(metavar="N", min=0, help="The top N rows; 0 for all.")
]

_TEXTS = list[str] | None
_FILTERS: dict[str, tuple[Any, str, str, str]] = {
    "process": (_TEXTS, "--process", "ID|NAME", "Keep a process."),
    "thread": (_TEXTS, "--thread", "ID|NAME", "Keep a thread."),
    "cpu": (list[int] | None, "--cpu", "N", "Keep what ran on a logical processor."),
    "module": (_TEXTS, "--module", "NAME", "Keep what was executing in a module or package."),
    "start": (str | None, "--from", "SECONDS|MARK", "Keep what happened from then on."),
    "end": (str | None, "--to", "SECONDS|MARK", "Keep what happened before then."),
    "focus": (_TEXTS, "--focus", "REGEX", "Keep stacks that contain such a function."),
    "ignore": (_TEXTS, "--ignore", "REGEX", "Drop stacks that contain such a function."),
    "event": (_TEXTS, "--event", "NAME", "Keep an event's samples, and rank by it."),
    "resource": (_TEXTS, "--resource", "NAME", "Contention: keep the waits for a lock."),
    "waits": (WaitKinds | None, "--waits", "locks|all", "Contention: all adds waiting for work."),
    "type": (_TEXTS, "--type", "NAME", "Memory: keep a type's blocks."),
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each filter, in place of its `filters` parameter."""

    own = inspect.signature(command).parameters
    # `export` has a --to of its own.
    offered = {name: each for name, each in _FILTERS.items() if each[1][2:] not in own}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        filters = Filters().narrowed(**{name: given.pop(name) for name in offered})
        command(**given, filters=filters)

    panel = "Filters (they combine; repeat one to select several)"
    parameters = [each for each in own.values() if each.name != "filters"]
    parameters += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind, typer.Option(option, metavar=metavar, help=meaning, rich_help_panel=panel)
            ],
        )
        for name, (kind, option, metavar, meaning) in offered.items()
    ]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    return run
