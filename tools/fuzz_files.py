"""Fuzzes the readers of profiles and spools with atheris: any input is read or refused.

    python tools/fuzz_files.py CORPUS_FOLDER [SEED_FOLDER...] -max_total_time=600

With FUZZ_SESSION naming an unfinished recording, the inputs are its spool instead.
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cutaway"]):
    import cutaway.ingest.session  # noqa: F401
    from cutaway.formats import READERS, reader
    from cutaway.loading import open_profile
    from cutaway.model.errors import CutawayError
    from cutaway.model.spool import Session
    from cutaway.views.engine import build_view
    from cutaway.views.query import Query

    list(map(reader, READERS))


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

        atheris.Setup([*sys.argv, "-timeout=20", "-rss_limit_mb=2000"], read)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
