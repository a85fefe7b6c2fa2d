"""`cutaway export`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from cutaway.cli import options
from cutaway.cli.options import PATH, Command, option
from cutaway.cli.progress import progress
from cutaway.cli.remarks import remark
from cutaway.exports import WRITERS, writer
from cutaway.model.errors import CutawayError
from cutaway.model.files import check_replaceable, replacing, writable
from cutaway.query.filters import Filters
from cutaway.query.query import Query

_FORMATS = ["html", *WRITERS]


@click.command(cls=Command)
@options.files
@option(
    "--to",
    "FORMAT",
    f"One of {', '.join(_FORMATS)}. A second --to is the filter on time.",
    offers=_FORMATS.copy,
    multiple=True,
    required=True,
)
@option("-o --output", "OUT", "Where to write.", type=PATH, required=True)
@options.method
@options.frames
@options.mine
@options.engine
@option("--embed-sources", None, "html: show the text of source lines.")
@options.filters("end")
def export(
    files: tuple[Path, ...],
    to: tuple[str, ...],
    output: Path,
    embed_sources: bool,
    mine: tuple[str, ...],
    engine: str | None,
    filters: Filters,
    **asked: Any,
) -> None:
    """Write a page to attach to a ticket, or another tool's format."""
    from cutaway.exports.kinds import is_export
    from cutaway.loading import newest_recording, open_filtered
    from cutaway.views.engine import Views

    name = next((word for word in to if word in _FORMATS), None)
    if not name:
        raise CutawayError(f"there is no format {to[0]!r}; there are: {', '.join(_FORMATS)}")
    ends = [word for word in to if word != name]
    if len(ends) > 1:
        raise CutawayError("--to takes one format, and at most one time or mark")
    if embed_sources and name != "html":
        raise CutawayError("--embed-sources goes with --to html")
    filters = filters.narrowed(end=ends[0] if ends else None)
    files = files or (newest_recording(),)
    target = writable(output, files)
    check_replaceable(target, f"an export to {name}", partial(is_export, name))
    with progress("Exporting"):
        profile, filters = open_filtered(files, filters, mine, engine)
        if not embed_sources:  # Without its digest, no text is found in the cache.
            profile.sources.digest[:] = profile.sources.content[:] = None
        query = Query(filters=filters, **asked)
        views = Views(profile)
        selection = views.selection(query)
        if not selection.totals.any():
            selection.warnings.append("Nothing matches, so the export is empty.")
        with replacing(target) as file:
            if name == "html":
                from cutaway.web.standalone import page_of

                file.write(page_of(views, query))
            else:
                writer(name).write(selection, file)
    remark(*selection.warnings)
