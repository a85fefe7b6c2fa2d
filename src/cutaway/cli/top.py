"""`cutaway top`."""

import copy
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cutaway.cli import options
from cutaway.cli.ending import end_like
from cutaway.cli.options import PATH, option
from cutaway.cli.record import record, start_recorder
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable_recording
from cutaway.recorder.settings import Settings, parse_methods
from cutaway.symbols.commands import packages_named_in

_OF_RECORD = ("method", "rate", "mine", "spans", "labels", "include", "exclude", "sample_bytes")
# Only wall sees a program that hangs, and it has the CPU time too. A screen needs few samples.
_DEFAULTS = {"method": ["wall"], "rate": 100}
_HIGHEST_PID = 2**22


def _options_of_record() -> list[click.Parameter]:
    chosen = [copy.copy(each) for each in record.params if each.name in _OF_RECORD]
    for each in chosen:
        each.default = _DEFAULTS.get(each.name or "", each.default)
    return chosen


class _Command(options.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may follow a pid. Those that follow a program are its own."""
        is_pid_first = args and args[0].isdecimal()
        return super().parse_args(ctx, [*args[1:], args[0]] if is_pid_first else args)


@click.command(
    cls=_Command, params=_options_of_record(), context_settings={"allow_interspersed_args": False}
)
@click.argument("command", metavar="PID | COMMAND [ARG]...", nargs=-1, type=click.UNPROCESSED)
@options.frames
@option("-o --output", "FILE", "Where the w key saves. By default, a new name.", type=PATH)
def top(
    command: tuple[str, ...],
    method: tuple[str, ...],
    rate: int,
    frames: str,
    output: Path | None,
    **others: Any,
) -> None:
    """Show the views live in the terminal, for a running process or a command.

    Press ? for the keys. Quitting leaves a process running, and interrupts a command as Ctrl-C
    would. A command's output is kept, and printed then.
    """
    from cutaway.top.session import Orders, watch

    pid = _pid_in(command)
    command = () if pid else command
    settings = Settings(
        parse_methods(",".join(method)),
        pid=pid,
        own_packages=packages_named_in(command),
        is_only_watched=True,
        **others,
    )
    rate_source = click.get_current_context().get_parameter_source("rate")
    if settings.is_sampled or rate_source != click.core.ParameterSource.DEFAULT:
        settings = replace(settings, rate=rate)
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        raise CutawayError("top needs a terminal; without one, use `cutaway record`")
    saved_as = str(writable_recording(output, command)) if output else None
    orders = Orders(list(command), pid, frames, saved_as)
    end_like(watch(orders, lambda: start_recorder(command, settings)))


def _pid_in(words: tuple[str, ...]) -> int | None:
    if not words:
        raise CutawayError("give a process's id or a command to run, as in `cutaway top app.py`")
    if not words[0].isdecimal():
        return None
    if len(words) > 1:
        raise CutawayError("top takes one pid, with its options all before it or all after it")
    if len(words[0]) > len(str(_HIGHEST_PID)) or not 0 < int(words[0]) <= _HIGHEST_PID:
        raise CutawayError(f"process {words[0]} is not running")
    return int(words[0])
