"""The `cutaway` command. Heavy imports wait inside the commands, so `record` starts at once."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError

# Each is a module of this package, with the name of its function.
_COMMANDS = {
    "record": "record",
    "dump": "dump",
    "top": "top",
    "report": "report",
    "open": "open_viewer",
    "diff": "diff",
    "export": "export",
    "sql": "sql",
    "doctor": "doctor",
}


def _print_completion(context: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell:
        from click.shell_completion import shell_complete

        context.exit(shell_complete(app, {}, "cutaway", "_CUTAWAY_COMPLETE", f"{shell}_source"))


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="cutaway", message="cutaway %(version)s")
@click.option(
    "--show-completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    callback=_print_completion,
    expose_value=False,
    help="Print a completion script, for the shell to source.",
)
def app() -> None:
    """One profiler for Python and native programs.

    Start with: cutaway record python app.py
    """


def _add_commands() -> None:
    """Only the one that was asked for, if any: the others would add 50 ms to its start."""
    for name in _COMMANDS.keys() & sys.argv[1:2] or _COMMANDS:
        app.add_command(getattr(import_module(f"cutaway.cli.{name}"), _COMMANDS[name]))


def _fail(message: str, status: int | None = None) -> NoReturn:
    remark(message)
    if not status and sys.argv[1:2] == ["record"]:
        status = import_module("cutaway.cli.record").FAILED
    sys.exit(status or 2)


def main() -> None:
    # A command makes few cycles, and collecting would take a sixth of its time.
    gc.disable()
    atexit.register(gc.freeze)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin at its import.
    _add_commands()
    try:
        status = app(prog_name="cutaway", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except CutawayError as error:
        _fail(str(error), error.status)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        sys.exit(2)
    except click.ClickException as error:
        _fail(f"{' '.join(error.format_message().split()).rstrip('.')}; see --help")
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; close other programs, or record at a lower --rate")
