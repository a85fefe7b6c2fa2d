"""From a recorder's spool to the file and the summary."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from cutaway.cli.progress import progress
from cutaway.cli.remarks import remark
from cutaway.model.errors import CutawayError
from cutaway.model.files import replacing
from cutaway.recorder.base import Recorder


def leave_pointer(recorder: Recorder, output: Path) -> None:
    """If the recorder dies, `report` finds the spool through the output file."""
    with suppress(OSError), replacing(output) as file:
        file.write(recorder.session.to_bytes())


def finish(recorder: Recorder, output: Path, quiet: bool, embed_sources: bool) -> None:
    recorder.stop_recording()
    leave_pointer(recorder, output)
    with progress("Naming functions and writing the recording", not quiet):
        from cutaway.ingest.session import ingest
        from cutaway.store.archive import save

        profile = ingest(recorder.session, embed_sources)
        try:
            save(profile, output)
        except OSError as error:
            raise CutawayError(_not_saved(recorder, output, error)) from error
    recorder.spool.remove()
    # The program's status matters more than a summary that nobody is reading.
    with suppress(OSError):
        if quiet:
            if profile.run.unfollowed_processes or profile.run.lost_records:
                remark(*profile.run.warnings)
            return
        from cutaway.terminal.screen import Screen
        from cutaway.terminal.summary import print_summaries
        from cutaway.views.engine import build_view
        from cutaway.views.query import Query

        screen = Screen(sys.stderr)
        tables = [build_view(profile, Query(method=name), True) for name in profile.run.methods]
        screen.line()
        print_summaries(screen, tables, _short(output))


def _not_saved(recorder: Recorder, output: Path, error: OSError) -> str:
    pointer = (
        output
        if output.exists() and output.stat().st_size < 1 << 20
        else recorder.spool.folder / "unfinished.cutaway"
    )
    leave_pointer(recorder, pointer)
    return (
        f"cannot write {output}: {error.strerror or error}; free some space, and read what was "
        f"recorded with `cutaway report {pointer}`"
    )


def _short(path: Path) -> str:
    with suppress(OSError):
        return min(str(path), os.path.relpath(path), key=len)
    return str(path)
