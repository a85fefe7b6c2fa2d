"""The `cutaway` command. Heavy imports wait inside the commands, so `record` starts at once."""

import os
import sys
from typing import Annotated, NoReturn

import typer

from cutaway.cli import diff, doctor, export, record, report, sql
from cutaway.cli.open import open_viewer
from cutaway.model.errors import CutawayError
from cutaway.model.text import printable

app = typer.Typer(
    name="cutaway",
    help="One profiler for Python and native programs. Start with: cutaway record python app.py",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings={"allow_interspersed_args": False})(record.record)
app.command()(report.report)
app.command("open")(open_viewer)
app.command()(diff.diff)
app.command()(export.export)
app.command()(sql.sql)
app.command()(doctor.doctor)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"cutaway {version('cutaway')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _fail(message: str, status: int | None = None) -> NoReturn:
    if message:
        print(f"cutaway: {printable(message)}", file=sys.stderr)
    sys.exit(status or (record.FAILED if sys.argv[1:2] == ["record"] else 2))


def main() -> None:
    try:
        status = app(prog_name="cutaway", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except CutawayError as error:
        _fail(str(error), error.status)
    except typer.TyperException as error:
        message = " ".join(error.format_message().replace("Value error, ", "").split())
        _fail(message and f"{message.rstrip('.')}; see --help")
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; close other programs, or record at a lower --rate")
