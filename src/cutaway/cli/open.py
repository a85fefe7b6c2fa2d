"""`cutaway open`."""

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from cutaway.cli.options import Files
from cutaway.cli.progress import progress

if TYPE_CHECKING:
    from cutaway.web.answers import Answers

PortOption = Annotated[
    int,
    typer.Option(
        metavar="N", min=0, max=65535, help="By default, any free one.", show_default=False
    ),
]
NoBrowserOption = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]


def open_viewer(
    files: Files = None, port: PortOption = 0, no_browser: NoBrowserOption = False
) -> None:
    """Show the views in a browser, until Ctrl-C.

    Prints the address on stdout. Only this machine can reach it.
    """
    with progress("Reading the recording"):
        from cutaway.loading import open_profiles
        from cutaway.web.answers import Answers

        answers = Answers(open_profiles(files or []))
    serve(answers, port, no_browser)


def serve(answers: "Answers", port: int, no_browser: bool) -> None:
    import webbrowser

    from cutaway.web.server import Viewer

    viewer = Viewer(answers, port)
    print(viewer.url, flush=True)
    print("Press Ctrl-C to stop.", file=sys.stderr)
    # Without a screen, a text browser would take over the terminal.
    if not no_browser and os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(
            target=webbrowser.open, args=[viewer.single_use_url()], daemon=True
        ).start()
    with suppress(KeyboardInterrupt):
        viewer.serve()
