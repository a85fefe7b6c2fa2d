"""Recordings that are still spools: those that are running, and those whose recorder was killed."""

import fcntl
import os
import platform
import shutil
import stat
import struct
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cutaway.model.errors import CutawayError
from cutaway.model.files import SESSION_MARK, replacing
from cutaway.spool.header import Header
from cutaway.spool.journal_files import JournalFiles
from cutaway.spool.session import SPOOL_FOLDER_PREFIX, SPOOL_PREFIX, Session

if TYPE_CHECKING:
    from cutaway.ingest.debug_files import Fetch
    from cutaway.ingest.frame_names import KeptNames
    from cutaway.model.profile import ProfileData

SPARE_POINTER = "unfinished.cutaway"
STILL_RUNNING = "This recording is unfinished: it shows the program up to now."
_LINK_TO_OUTPUT = "output"
_KEPT_SECONDS = 24 * 3600
_LARGEST_POINTER = 1 << 24
_DAMAGE = (LookupError, TypeError, ValueError, ArithmeticError, struct.error)


def read_spool(
    session: Session,
    descriptor: int,
    journal_files: JournalFiles | None = None,
    scratch_places: Sequence[Path | None] = (),
    embed_sources: bool = False,
    kept_names: "KeptNames | None" = None,
    fetch: "Fetch | None" = None,
) -> "ProfileData":
    """Every recorded process could write to it, whether by a wild pointer or as another user."""
    from cutaway.ingest.slicer import Slicer
    from cutaway.store.validate import validate

    try:
        slicer = Slicer(
            session, descriptor, journal_files, scratch_places, embed_sources, kept_names=kept_names
        )
        profile = slicer.finish(session, fetch)
        del slicer  # and with it much memory
        validate(profile)
    except _DAMAGE as error:
        raise CutawayError(f"the spool is damaged ({str(error)[:60]}); record again") from error
    return profile


def leave_pointers(session: Session, output: Path | None) -> None:
    """If the recorder dies, `report` finds the spool through either."""
    folder = Path(session.spool_path).parent
    for path in filter(None, (output, folder / SPARE_POINTER)):
        with suppress(OSError), replacing(path) as file:
            file.write(session.to_bytes())
    if output:
        with suppress(OSError):
            (folder / _LINK_TO_OUTPUT).symlink_to(output)


def open_unfinished(pointer: Path, kept_names: "KeptNames | None" = None) -> "ProfileData":
    """Once nothing writes to its spool any more, this also finishes it and frees the spool."""
    from cutaway.store.archive import save

    try:
        session = Session.from_bytes(pointer.read_bytes())
        spool_path = Path(session.spool_path)
    except _DAMAGE as error:
        raise CutawayError(f"{pointer} is unfinished and damaged; record it again") from error
    if session.run.architectures not in ([], [platform.machine()]):
        # Its processes, its kernel's symbols and its libraries are all another machine's.
        raise CutawayError(
            f"{pointer} was never finished, and is from another kind of processor; run `cutaway "
            "report` on it where it was recorded, and then copy it"
        )
    if not spool_path.is_file():
        raise CutawayError(f"{pointer} was never finished, and its spool is gone; record it again")
    with spool_path.open("rb") as spool:
        owner = os.fstat(spool.fileno()).st_uid
        if pointer.stat().st_uid not in (owner, os.geteuid()):
            raise CutawayError(f"{pointer} points at another user's spool")
        is_abandoned = _is_abandoned(spool.fileno())
        session.is_in_use = not is_abandoned
        session.run.warnings.append(
            "The recorder left this recording unfinished, so the program's ending is not known."
            if is_abandoned
            else STILL_RUNNING
        )
        # Until the file is closed, this keeps the recorder from reusing what has yet to be read.
        fcntl.lockf(spool, fcntl.LOCK_SH, 1)
        journal_files = JournalFiles.open(spool_path.parent)
        try:
            profile = read_spool(session, spool.fileno(), journal_files, kept_names=kept_names)
        finally:
            if journal_files:
                journal_files.close()
    is_ours = owner == os.geteuid() and spool_path.name.startswith(SPOOL_PREFIX)
    if is_abandoned and is_ours and _output_of(spool_path) == pointer.resolve():
        with suppress(OSError):
            save(profile, pointer.resolve())
            shutil.rmtree(spool_path.parent)
    return profile


def _is_abandoned(descriptor: int) -> bool:
    """The recorder and every agent hold a shared lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return True


def _output_of(spool: Path) -> Path | None:
    """The file that the recording was meant for, if that still points at the spool."""
    with suppress(OSError, *_DAMAGE):
        output = (spool.parent / _LINK_TO_OUTPUT).readlink()
        if output.is_file() and output.stat().st_size < _LARGEST_POINTER:
            content = output.read_bytes()
            if content.startswith(SESSION_MARK):
                return output if Session.from_bytes(content).spool_path == str(spool) else None
    return None


@dataclass(frozen=True)
class Leftover:
    folder: Path
    disk_bytes: int
    output: Path | None


def sweep_leftovers() -> Iterator[Leftover]:
    """This user's abandoned spools. One that no output points at is deleted after a day, and one
    of `--store`, which nobody can finish, at once."""
    for folder in Path(tempfile.gettempdir()).glob(f"{SPOOL_FOLDER_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
                continue
            for spool in folder.glob(f"{SPOOL_PREFIX}*"):
                with spool.open("rb") as file:
                    # A spool that is being made has no lock yet, but no header either.
                    is_endless = Header.read(file.fileno()).settings.is_endless
                    if not _is_abandoned(file.fileno()):
                        continue
                output, written = _output_of(spool), spool.stat()
                if is_endless or (not output and time.time() - written.st_mtime > _KEPT_SECONDS):
                    shutil.rmtree(folder)
                elif (folder / SPARE_POINTER).exists():
                    yield Leftover(folder, written.st_blocks * 512, output)
