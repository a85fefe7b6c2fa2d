"""`cutaway record`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cutaway.always_on.orders import USUAL_SLICE, check_company, parse_orders
from cutaway.cli import options
from cutaway.cli.ending import end_like, fork_for_each_run
from cutaway.cli.finishing import finish
from cutaway.cli.options import PATH, Command, option
from cutaway.cli.remarks import remark
from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable, writable_recording
from cutaway.model.registry import METHODS
from cutaway.recorder.address_space import be_sparing
from cutaway.recorder.base import Recorder
from cutaway.recorder.default_name import new_name
from cutaway.recorder.destination import claimed, reserved
from cutaway.recorder.launch import Launch
from cutaway.recorder.perf_events import KNOWN, parse_events
from cutaway.recorder.running import attach
from cutaway.recorder.settings import (
    ENDLESS_RATE,
    ENDLESS_SAMPLE_BYTES,
    HIGHEST_RATE,
    MOST_PATHS,
    USUAL_RATE,
    Settings,
    clock_period,
    parse_methods,
)
from cutaway.symbols.commands import packages_named_in
from cutaway.unfinished import leave_pointers

FAILED = 125
_SINGLE, _RUNNING = "For single methods", "What is running already (until Ctrl-C or --duration)"
_ALWAYS_ON = "Always on"


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return parse_duration("--slice", text)


def start_recorder(command: tuple[str, ...], settings: Settings) -> Recorder:
    be_sparing()
    return Launch(command, settings) if command else attach(settings)


@click.command(cls=Command, context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="COMMAND [ARG]...", nargs=-1, type=click.UNPROCESSED)
@option("-o --output", "FILE", "By default, a new name from program and time.", type=PATH)
@option("-q --quiet", None, "Print no summary.")
@option(
    "--method",
    "LIST",
    f"What to collect: {', '.join(METHODS)}.",
    offers=METHODS.keys,
    default=["cpu"],
    multiple=True,
)
@option(
    "--rate",
    "HZ",
    f"Samples for each second of CPU time. Without it {USUAL_RATE}, and fewer as a thread's "
    f"samples pile up; or {ENDLESS_RATE} with --store.",
    type=click.IntRange(1, HIGHEST_RATE),
)
@option(
    "--event",
    "NAME[:PERIOD]",
    "Sample this event, not CPU time; repeat for several. With calls, count it.",
    offers=lambda: ["cpi", *KNOWN],
    multiple=True,
)
@option(
    "--duration",
    "SECONDS",
    "Stop recording then. The program runs on.",
    type=click.FloatRange(0, 1e9),
)
@option("--paused is_paused", None, "Record nothing until the program calls cutaway.resume().")
@option(
    "--repeat",
    "N",
    "Run it so often, into the folder that -o names, for `diff`.",
    type=click.IntRange(1, 1000),
)
@options.mine
@option("--span spans", "PATTERN", "Make each call of this Python function a span.", multiple=True)
@option("--label labels", "KEY=VALUE", "Label the whole run.", multiple=True)
@option("--embed-sources", None, "Put source text in the recording, for other machines.")
@option(
    "--pid",
    "PID",
    "A process, and its children. memory, calls and contention load the agent into them.",
    _RUNNING,
    type=click.IntRange(1, 2**22),
)
@option("--all is_all", None, "Every process.", _RUNNING)
@option("--cgroup", "PATH", "Every process in a cgroup.", _RUNNING, type=PATH)
@option("--store", "PLACE", "Record without end, in slices, into a folder or s3://…", _ALWAYS_ON)
@option(
    "--slice slice_seconds",
    "SECONDS",
    f"How often a slice is written. By default, {USUAL_SLICE:g}.",
    _ALWAYS_ON,
    type=_seconds,
)
@option("--keep", "DURATION", "Delete this recorder's older slices, as in 7d.", _ALWAYS_ON)
@option("--push", "URL", "Send each slice to this OTLP receiver.", _ALWAYS_ON)
@option(
    "--include",
    "NAME",
    "calls: probe only this module, library or function.",
    _SINGLE,
    multiple=True,
)
@option(
    "--exclude", "NAME", "calls: do not probe this one. * matches anything.", _SINGLE, multiple=True
)
@option(
    "--max-paths most_paths",
    "N",
    "calls: distinct call paths for each thread.",
    _SINGLE,
    type=click.IntRange(1, 10**8),
    default=MOST_PATHS,
)
@option(
    "--sample-bytes",
    "N",
    "memory: estimate from one sample in N bytes, such as 500000.",
    _SINGLE,
    type=click.IntRange(1, 2**32),
)
def record(
    command: tuple[str, ...],
    output: Path | None,
    quiet: bool,
    method: tuple[str, ...],
    event: tuple[str, ...],
    duration: float | None,
    repeat: int | None,
    embed_sources: bool,
    store: str | None,
    slice_seconds: float | None,
    keep: str | None,
    push: str | None,
    **others: Any,
) -> None:
    """Run and record a program, with all its threads and descendants.

    Prints a summary on stderr, and ends as the program ended. A .py file runs with the python3 on
    PATH.
    """
    methods = parse_methods(",".join(method))
    orders = parse_orders(store, push, slice_seconds, keep, embed_sources)
    if orders:
        check_company(methods, {"--event": event, "--repeat": repeat, "-o": output})
        if any("sample-bytes" in each.options for each in methods):
            others["sample_bytes"] = others["sample_bytes"] or ENDLESS_SAMPLE_BYTES
    events = parse_events(event, clock_period(others["rate"], is_endless=bool(orders)))
    settings = Settings(
        methods,
        is_endless=bool(orders),
        events=events,
        duration=duration,
        own_packages=packages_named_in(command),
        **others,
    )
    pid = settings.pid
    if bool(command) == bool(pid) and (pid or not settings.is_wide):
        raise CutawayError("give either a command to run or --pid, as in `cutaway record app.py`")
    if not command and (repeat or settings.is_paused):
        raise CutawayError("--repeat and --paused need a command to run")
    if orders:
        from cutaway.cli.record_endlessly import check_destinations, record_endlessly

        check_destinations(orders)
        end_like(record_endlessly(start_recorder(command, settings), orders, duration, quiet))
    name = output or new_name(command or [f"pid{pid}" if pid else "machine"])
    if repeat:
        output = fork_for_each_run(output or name.with_suffix(""), bool(output), repeat, quiet)
        quiet = True
    with ExitStack() as reservation:
        if output:
            output = writable_recording(output, command)
        else:
            output = reservation.enter_context(claimed(writable(name, [])))
        reservation.enter_context(reserved(output))
        recorder = start_recorder(command, settings)
        if not command and not quiet and duration is None:
            print("Recording. Press Ctrl-C to stop.", file=sys.stderr)
        leave_pointers(recorder.session, output)
        if recorder.background:
            # A wide recording would show the worker, and one that has its imports gains little.
            is_early = not settings.is_wide and "cutaway.ingest.slicer" not in sys.modules
            recorder.background.begin(embed_sources, is_early)
        recorder.wait(duration)
        try:
            finish(recorder, output, quiet, embed_sources)
            reservation.close()  # After --duration, the program may run on for long.
        except (CutawayError, OSError) as error:
            if not recorder.wait():
                raise
            remark(str(error))  # The program's own failure matters more.
        finally:
            status = recorder.wait() or 0
    end_like(status)
