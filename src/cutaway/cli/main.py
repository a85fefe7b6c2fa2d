"""The `cutaway` command. Heavy imports wait inside the commands, so `record` starts at once."""

import atexit
import gc
import os
import sys
from typing import NoReturn

import click

from cutaway.cli import diff, doctor, dump, export, record, report, sql
from cutaway.cli.open import open_viewer
from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError


def _print_completion(context: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell:
        from click.shell_completion import shell_complete

        context.exit(shell_complete(app, {}, "cutaway", "_CUTAWAY_COMPLETE", f"{shell}_source"))


@click.group(
    commands=[
        record.record,
        dump.dump,
        report.report,
        open_viewer,
        diff.diff,
        export.export,
        sql.sql,
        doctor.doctor,
    ],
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


def _fail(message: str, status: int | None = None) -> NoReturn:
    remark(message)
    sys.exit(status or (record.FAILED if sys.argv[1:2] == ["record"] else 2))


def main() -> None:
    # A command makes few cycles, and collecting would take a sixth of its time.
    gc.disable()
    atexit.register(gc.freeze)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin at its import.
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
