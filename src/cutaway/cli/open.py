"""`cutaway open`."""

import gc
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cutaway.cli import options
from cutaway.cli.progress import progress
from cutaway.model.errors import CutawayError
from cutaway.query.filters import FILTERS, Filters

if TYPE_CHECKING:
    from cutaway.web.answers import Answers
    from cutaway.web.server import Answerer

_OF_A_STORE = ("start", "end", "last", "label")
_SECTION = "Where a store opens (by default, at its last hour)"


@click.command("open", cls=options.Command)
@options.files
@options.mine
@options.engine
@options.port
@options.no_browser
@options.filters(*(name for name in FILTERS if name not in _OF_A_STORE), section=_SECTION)
def open_viewer(
    files: tuple[Path, ...],
    mine: tuple[str, ...],
    engine: str | None,
    port: int,
    no_browser: bool,
    filters: Filters,
) -> None:
    """Show the views in a browser, until Ctrl-C.

    Prints the address on stdout. Only this machine can reach it. The page follows a recording
    that is still running, and shows a store with a chart over time.
    """
    with progress("Reading the recording"):
        answers = _answers_for(files, mine, engine, filters)
    serve(answers, port, no_browser)


def _answers_for(
    files: tuple[Path, ...], mine: tuple[str, ...], engine: str | None, filters: Filters
) -> "Answers | Answerer":
    from cutaway.following import Following
    from cutaway.loading import is_unfinished, newest_recording, open_profiles, store_named
    from cutaway.web.answers import Answers
    from cutaway.web.editions import Editions

    files = files or (newest_recording(),)
    if store := store_named(files, engine):
        from cutaway.web.store_answers import StoreAnswers

        return StoreAnswers(store, filters, mine)
    if filters != Filters():
        raise CutawayError(
            "--from, --to, --last and --label go with one store; filter a recording on the page"
        )
    if len(files) == 1 and is_unfinished(files[0]):
        return Editions(Following(files[0], mine))
    return Answers(open_profiles(files, mine))


def serve(answers: "Answers | Answerer", port: int, no_browser: bool) -> None:
    from cutaway.web.server import Viewer

    gc.enable()
    viewer = Viewer(answers, port)
    print(viewer.url, flush=True)
    print("Press Ctrl-C to stop.", file=sys.stderr)
    # Without a screen, a text browser would take over the terminal.
    if not no_browser and os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        import webbrowser

        threading.Thread(
            target=webbrowser.open, args=[viewer.single_use_url()], daemon=True
        ).start()
    with suppress(KeyboardInterrupt):
        viewer.serve_forever()
