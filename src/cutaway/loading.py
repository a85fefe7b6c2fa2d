"""Opening profiles, whatever their format."""

import os
from collections.abc import Sequence
from pathlib import Path

from cutaway.formats import READERS, reader
from cutaway.formats.importer import Importer, MalformedError
from cutaway.model.errors import CutawayError
from cutaway.model.merge import merge
from cutaway.model.profile import Profile
from cutaway.model.spool import SESSION_MARK, Session
from cutaway.store import archive

_SNIFFED_BYTES = 1 << 16


def open_profiles(paths: Sequence[Path]) -> Profile:
    """Several files are merged; none means the newest recording in this folder."""
    return merge([open_profile(path) for path in paths or [newest_recording()]])


def newest_recording() -> Path:
    recordings = [path for path in Path().glob("*.cutaway") if path.is_file()]
    if not recordings:
        raise CutawayError(
            "there is no recording in this folder; name one, or run `cutaway record`"
        )
    return max(recordings, key=lambda path: path.stat().st_mtime_ns)


def open_profile(path: Path) -> Profile:
    if path.exists() and not path.is_file():
        raise CutawayError(f"{path} is not a regular file; name a recording or a saved profile")
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if start.startswith(b"PK\x03\x04"):
        return archive.load(path)
    if start.startswith(SESSION_MARK):
        return _recover(path)
    for name, title in READERS.items():
        if reader(name).recognises(start):
            try:
                return reader(name).read(path, Importer(path.name))
            except (MalformedError, OverflowError) as error:
                raise CutawayError(f"{path} cannot be read as {title}: {error}") from error
    if not start.strip():
        raise CutawayError(f"{path} is empty; record it again")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise CutawayError(f"{path} is saved as UTF-16; save it as UTF-8")
    known = ", ".join(READERS.values())
    raise CutawayError(f"{path} is not a profile that Cutaway reads (recordings, {known})")


def _recover(path: Path) -> Profile:
    """A recording that is still running, or whose recorder was stopped before it could finish."""
    from cutaway.ingest.session import ingest

    try:
        session = Session.from_bytes(path.read_bytes())
        if not os.path.isfile(session.spool_path):
            raise CutawayError(f"{path} was never finished, and its spool is gone; record it again")
        session.run.warnings.append(
            f"This recording is unfinished; it was read from {os.path.dirname(session.spool_path)}."
        )
        return ingest(session)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise CutawayError(f"{path} is unfinished and damaged; record it again") from error
