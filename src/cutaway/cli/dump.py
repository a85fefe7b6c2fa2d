"""`cutaway dump`."""

import os
import sys
from typing import TYPE_CHECKING, Any, Literal

import click

from cutaway.cli import options
from cutaway.cli.options import Command, option
from cutaway.query.query import FrameMode

if TYPE_CHECKING:
    from cutaway.dump.result import Dump

DumpFormat = Literal["table", "json"]


def _as_json(taken: "Dump") -> str:
    import json

    from cutaway.dump.result import Frame, ProcessDump

    def fields(part: Any) -> dict[str, Any]:
        if isinstance(part, ProcessDump):
            groups = [{"members": who, **vars(what)} for what, who in part.groups.items()]
            return vars(part) | {"groups": groups}
        if isinstance(part, Frame) and part.locals is not None:
            return vars(part) | {"locals": dict(part.locals)}
        return dict(vars(part))

    return json.dumps(taken, default=fields)


@click.command(cls=Command, short_help="Show what each thread and task is doing now.")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@options.frames
@option(
    "--locals reads_variables",
    None,
    "Also print the variables of Python frames, which may hold secrets. They are never stored.",
)
@options.choice("--format output_format", DumpFormat, "json names every thread.", default="table")
def dump(pid: int, frames: FrameMode, reads_variables: bool, output_format: DumpFormat) -> None:
    """Show every thread and task of a process and its children: its stack, the lock that it waits
    for, and any deadlock. Nothing is loaded into the process, and none of its code is run."""
    from cutaway.dump.taking import take_dump
    from cutaway.terminal.dump import print_dump
    from cutaway.terminal.screen import Screen

    taken = take_dump(pid, frames, reads_variables)
    if output_format == "json":
        print(_as_json(taken))
    else:
        print_dump(Screen(sys.stdout), taken)
    sys.stdout.flush()
    os._exit(0)  # To take the interpreter apart would add a twentieth.
