"""Opening profiles, whatever their format."""

import codecs
import gzip
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from cutaway.fleet.listing import is_store
from cutaway.fleet.place_names import place_named
from cutaway.fleet.stretch import Stretch
from cutaway.formats import JSON_READERS, READERS, json_reader, reader
from cutaway.formats.importer import Importer, MalformedError
from cutaway.formats.text import is_json, json_of
from cutaway.formats.unsupported import refusal_by_start, refusal_of_json
from cutaway.model.errors import CutawayError
from cutaway.model.files import SESSION_MARK, most_unpacked
from cutaway.model.profile import ProfileData
from cutaway.query.filters import Filters
from cutaway.store import archive
from cutaway.store.merge import merge
from cutaway.symbols.ownership import with_mine
from cutaway.unfinished import open_unfinished

if TYPE_CHECKING:
    from cutaway.fleet.reading import OpenStore

_SNIFFED_BYTES = 1 << 16


def open_profiles(paths: Sequence[Path], mine: Sequence[str] = ()) -> ProfileData:
    """Several files are merged; none means the newest recording in this folder."""
    files = [file for path in paths or [newest_recording()] for file in files_in(path)]
    return with_mine(merge(list(map(open_profile, _each_once(files)))), mine)


def _each_once(paths: Sequence[Path]) -> list[Path]:
    """A file or store may be named twice, or by a link, or both by itself and by its folder."""
    by_identity: dict[object, Path] = {}
    for path in paths:
        by_identity.setdefault(_identity(path), path)
    return list(by_identity.values())


def _identity(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return place_named(spelled(path)).identity


def open_filtered(
    paths: Sequence[Path], filters: Filters, mine: Sequence[str] = (), engine: str | None = None
) -> tuple[ProfileData, Filters]:
    """Of a store, it reads only what the filters need. It gives those that are still to apply."""
    if store := store_named(paths, engine):
        profile = store.profile(store.stretch(filters), filters.label)
        return with_mine(profile, mine), filters.without_time
    if filters != filters.without_time and any(map(_is_store, paths)):
        raise CutawayError(
            "--from, --to and --last take one store at a time, and no file beside it"
        )
    return open_profiles(paths, mine), filters


def store_named(paths: Sequence[Path], engine: str | None = None) -> "OpenStore | None":
    """If the paths are just one store."""
    if len(_each_once(paths)) != 1 or not _is_store(paths[0]):
        if engine:
            raise CutawayError("--engine goes with one store, such as `record --store` writes")
        return None
    from cutaway.fleet.engines import engine_named
    from cutaway.fleet.reading import OpenStore

    return OpenStore(place_named(spelled(paths[0])), engine_named(engine))


def spelled(path: Path) -> str:
    """With the second slash of an address, which a Path drops."""
    return str(path) if os.path.lexists(path) else re.sub(r"^(\w+):/", r"\1://", str(path))


def _is_store(path: Path) -> bool:
    return spelled(path) != str(path) or (path.is_dir() and is_store(place_named(path)))


def files_in(path: Path) -> list[Path]:
    """A folder stands for its recordings, or else for all its files."""
    if not path.is_dir() or _is_store(path):
        return [Path("/dev/stdin") if str(path) == "-" else path]
    files = sorted(each for each in path.iterdir() if each.is_file() and each.name[0] != ".")
    if not files and any(path.glob("[0-9][0-9]/*.parquet")):
        raise CutawayError(
            f"{path} is one day of a store; name {path.parent}, and choose with --from and --to"
        )
    if not files and any(each.name[0] != "." for each in path.iterdir()):
        raise CutawayError(f"the folder {path} has only folders; name one of those")
    if not files:
        raise CutawayError(
            f"the folder {path} is empty; `record --repeat N -o {path}` fills it, as does "
            f"`record --store {path}` after its first slice"
        )
    return _each_once([each for each in files if each.suffix == ".cutaway"] or files)


def newest_recording() -> Path:
    recordings = [path for path in Path().glob("*.cutaway") if path.is_file()]
    if not recordings:
        raise CutawayError(
            "there is no recording in this folder; name one, or run `cutaway record`"
        )
    return max(recordings, key=lambda path: path.stat().st_mtime_ns)


def open_profile(path: Path) -> ProfileData:
    if store := store_named([path]):
        return store.profile(Stretch())
    if path.is_fifo():
        with tempfile.NamedTemporaryFile() as copy, path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            return _open(Path(copy.name), path)
    if path.exists() and not path.is_file():
        raise CutawayError(f"{path} is not a regular file; name a recording or a saved profile")
    return open_unfinished(path) if is_unfinished(path) else _open(path, path)


def is_unfinished(path: Path) -> bool:
    return path.is_file() and _start_of(path).startswith(SESSION_MARK)


def _open(content: Path, path: Path) -> ProfileData:
    """`path` is what the user calls it."""
    if not _start_of(content).startswith(b"\x1f\x8b"):
        return _read(content, path)
    with tempfile.NamedTemporaryFile() as plain:
        _unpack(content, path, plain)
        return _read(Path(plain.name), path)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SNIFFED_BYTES)


def _unpack(content: Path, path: Path, plain: IO[bytes]) -> None:
    try:
        with content.open("rb") as packed, gzip.open(packed) as file:
            while plain.write(file.read(1 << 20)):
                if plain.tell() > most_unpacked(packed.tell()):
                    raise CutawayError(
                        f"{path} unpacks to over 200 times its size; if it is a profile, gunzip it"
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CutawayError(f"{path} is cut short or damaged; copy it again") from error
    plain.flush()


def _read(content: Path, path: Path) -> ProfileData:
    start = _start_of(content)
    if refusal := refusal_by_start(start):  # Some would pass for folded stacks.
        raise CutawayError(f"{path} {refusal}")
    if start.startswith(b"PK\x03\x04"):
        return archive.load(content, path)
    if is_json(start):
        return _read_json(content, path)
    for name, title in READERS.items():
        if reader(name).recognises(start):
            with _reading(path, title):
                return reader(name).read(content, Importer(path.name))
    if not start.removeprefix(codecs.BOM_UTF8).strip():
        raise CutawayError(f"{path} is empty; record it again")
    raise _unknown(path)


def _read_json(content: Path, path: Path) -> ProfileData:
    with _reading(path, "JSON"):
        parsed = json_of(content)
    if refusal := refusal_of_json(parsed):
        raise CutawayError(f"{path} {refusal}")
    for name, title in JSON_READERS.items():
        if json_reader(name).recognises(parsed):
            with _reading(path, title):
                return json_reader(name).read(parsed, Importer(path.name))
    raise _unknown(path)


@contextmanager
def _reading(path: Path, title: str) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        raise CutawayError(f"{path} cannot be read as {title}: {error}") from error
    # Readers take a file's structure on trust.
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise CutawayError(
            f"{path} cannot be read as {title}: a part is missing or of the wrong kind "
            f"({str(error)[:60]})"
        ) from error


def _unknown(path: Path) -> CutawayError:
    known = ", ".join((READERS | JSON_READERS).values())
    return CutawayError(f"{path} is not a profile that Cutaway reads (recordings, {known})")
