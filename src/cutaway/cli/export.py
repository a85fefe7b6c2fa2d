"""`cutaway export`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from cutaway.cli.options import Files, FramesOption, MethodOption, with_filters
from cutaway.cli.progress import progress
from cutaway.exports import WRITERS
from cutaway.model.errors import CutawayError
from cutaway.model.files import replacing, writable
from cutaway.model.text import printable
from cutaway.views.query import Filters, Query

_FORMATS = ["html", *WRITERS]


@with_filters
def export(
    filters: Filters,
    to: Annotated[
        list[str],
        typer.Option(
            metavar="FORMAT",
            help=f"One of {', '.join(_FORMATS)}. A second --to is the filter on time.",
            autocompletion=lambda: _FORMATS,
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Where to write.")],
    files: Files = None,
    method: MethodOption = None,
    frames: FramesOption = "mixed",
    embed_sources: Annotated[
        bool, typer.Option("--embed-sources", help="html: show the text of source lines.")
    ] = False,
) -> None:
    """Write a page to attach to a ticket, or another tool's format."""

    from cutaway.loading import newest_recording, open_profiles
    from cutaway.views.engine import Views

    name = next((word for word in to if word in _FORMATS), None)
    if not name:
        raise CutawayError(f"there is no format {to[0]!r}; there are: {', '.join(_FORMATS)}")
    to.remove(name)
    filters = filters.narrowed(end=to[-1] if to else None)
    files = files or [newest_recording()]
    target = writable(output, files)
    with progress("Exporting"):
        profile = open_profiles(files)
        if not embed_sources:  # Without its digest, no text is found in the cache.
            profile.sources.digest[:] = profile.sources.content[:] = None
        query = Query(method=method, filters=filters, frames=frames)
        selection = Views(profile).selection(query)
        if not selection.totals.any():
            selection.warnings.append("Nothing matches, so the export is empty.")
        with replacing(target) as file:
            if name == "html":
                from cutaway.web.standalone import page_of

                file.write(page_of(profile, query))
            else:
                import_module(f"cutaway.exports.{name}").write(selection, file)
    for warning in selection.warnings:
        print(f"cutaway: {printable(warning)}", file=sys.stderr)
