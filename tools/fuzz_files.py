"""Fuzzes the readers of profiles and spools with atheris: any input is read or refused.

    python tools/fuzz_files.py CORPUS_FOLDER [SEED_FOLDER...] -max_total_time=600

With FUZZ_SESSION naming an unfinished recording, the inputs are its spool instead.
"""

import gc
import os
import re
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import FunctionType

import atheris

from cutaway.formats import JSON_READERS, READERS, reader
from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError
from cutaway.query.query import Query
from cutaway.spool.session import Session
from cutaway.views.engine import build_view


def _instrument() -> None:
    """Import hooks miss an editable install, so this goes through the loaded functions."""
    list(map(reader, READERS | JSON_READERS))
    import_module("cutaway.ingest.slicer")
    for each in gc.get_objects():
        if isinstance(each, FunctionType) and re.match(
            r"cutaway\.(formats|ingest|loading)", each.__module__ or ""
        ):
            atheris.instrument_func(each)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        written = opened = Path(folder, "input")
        if unfinished := os.environ.get("FUZZ_SESSION"):
            opened = Path(unfinished)
            written = Path(Session.from_bytes(opened.read_bytes()).spool_path)

        def read(content: bytes) -> None:
            written.write_bytes(content)
            with suppress(CutawayError):
                profile = open_profile(opened)
                for method in profile.run.methods:
                    build_view(profile, Query(method=method))

        _instrument()
        atheris.Setup([*sys.argv, "-timeout=20", "-rss_limit_mb=2000"], read)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
