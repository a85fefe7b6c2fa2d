"""`cutaway record`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cutaway.cli.ending import end_like, fork_for_each_run
from cutaway.cli.finishing import finish, leave_pointer
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable
from cutaway.model.methods import METHODS
from cutaway.recorder.attach import Attachment
from cutaway.recorder.events import KNOWN, parse_events
from cutaway.recorder.launch import Launch
from cutaway.recorder.naming import new_name
from cutaway.recorder.settings import HIGHEST_RATE, MOST_PATHS, Settings, parse_methods

FAILED = 125
_PANEL, _RUNNING = "For single methods", "What is running already (until Ctrl-C or --duration)"


def record(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="COMMAND [ARG]...",
            help="The program and its arguments. A .py file runs with the python3 on PATH.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Where to write. By default, a new name from program and time.",
        ),
    ] = None,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print no summary.")] = False,
    method: Annotated[
        str,
        typer.Option(
            help=f"What to collect: {', '.join(METHODS)}; or a comma list.",
            autocompletion=lambda: list(METHODS),
        ),
    ] = "cpu",
    rate: Annotated[
        int,
        typer.Option(
            metavar="HZ", min=1, max=HIGHEST_RATE, help="Samples for each second of CPU time."
        ),
    ] = 1000,
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:PERIOD]",
            help="Sample this event, not CPU time; repeat for several. With calls, count it.",
            autocompletion=lambda: ["cpi", *KNOWN],
        ),
    ] = None,
    pid: Annotated[
        int | None,
        typer.Option(
            "--pid",
            metavar="PID",
            min=1,
            max=2**22,
            help="A running process, and its children.",
            rich_help_panel=_RUNNING,
        ),
    ] = None,
    is_all: Annotated[
        bool, typer.Option("--all", help="Every process.", rich_help_panel=_RUNNING)
    ] = False,
    cgroup: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Every process in a cgroup.", rich_help_panel=_RUNNING),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            max=1e9,
            help="Stop recording after this long. The program runs on.",
        ),
    ] = None,
    paused: Annotated[
        bool,
        typer.Option("--paused", help="Record nothing until the program calls cutaway.resume()."),
    ] = False,
    repeat: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=1000,
            help="Run it so often, into the folder that -o names, for `diff`.",
        ),
    ] = None,
    embed_sources: Annotated[
        bool,
        typer.Option(
            "--embed-sources", help="Put source text in the recording, for other machines."
        ),
    ] = False,
    include: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="calls: probe only this module, class or function.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="calls: do not probe this one. * matches anything.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    max_paths: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=10**8,
            help="calls: distinct call paths for each thread.",
            rich_help_panel=_PANEL,
        ),
    ] = MOST_PATHS,
    sample_bytes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=2**32,
            help="memory: estimate from one sample in N bytes, such as 500000.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
) -> None:
    """Run and record a program, with all its threads and descendants.

    Prints a summary on stderr, and ends as the program ended.
    """
    settings = Settings(
        methods=parse_methods(method),
        rate=rate,
        include=tuple(include or ()),
        exclude=tuple(exclude or ()),
        most_paths=max_paths,
        sample_bytes=sample_bytes,
        events=parse_events(event or (), round(1e9 / rate)),
        pid=pid,
        is_all=is_all,
        cgroup=cgroup,
        is_paused=paused,
    )
    if bool(command) == bool(pid) and (pid or not settings.is_wide):
        raise CutawayError("give either a command to run or --pid, as in `cutaway record app.py`")
    if not command and (repeat or paused):
        raise CutawayError("--repeat and --paused need a command to run")
    name = output or new_name(command or [f"pid{pid}" if pid else "machine"])
    if repeat:
        name = fork_for_each_run(name if output else name.with_suffix(""), repeat, quiet)
        quiet = True
    output = writable(name, command or [])
    recorder = Launch(command, settings) if command else Attachment(settings)
    if not command and not quiet and duration is None:
        print("Recording. Press Ctrl-C to stop.", file=sys.stderr)
    leave_pointer(recorder, output)
    recorder.wait(duration)
    try:
        finish(recorder, output, quiet, embed_sources)
    finally:
        status = recorder.wait() or 0
    end_like(status)
