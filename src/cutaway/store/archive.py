"""Reads and writes a recording: a zip of Parquet tables and a manifest."""

import json
import shutil
import tempfile
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cutaway.model.columnar import Table
from cutaway.model.errors import CutawayError
from cutaway.model.files import most_unpacked, replacing
from cutaway.model.privacy import mask_secrets
from cutaway.model.profile import EVENT_TABLES, TABLE_TYPES, ProfileData
from cutaway.model.run import FIRST_ARCHITECTURE, Run
from cutaway.store.database import (
    FEW_ROWS,
    attacher,
    fetch_table,
    select_table,
    small_database,
    write_parquet,
)
from cutaway.store.driver import duckdb
from cutaway.store.memory import MemoryStore
from cutaway.store.parts import PartsStore, read_files, shape_of
from cutaway.store.sql import UnreadableError
from cutaway.store.tables import with_identities
from cutaway.store.unpacking import UnpackingFolder
from cutaway.store.upgrades import FORMAT_VERSION, upgraded
from cutaway.store.validate import validate

MANIFEST = "manifest.json"
MOST_ROWS = 500_000_000
_FREE_ROWS, _ROWS_IN_A_BYTE = 10_000_000, 100


def _name_of_part(table: str, number: int, count: int) -> str:
    return f"{table}.parquet" if count == 1 else f"{table}/{number:06}.parquet"


def save(profile: ProfileData, path: Path) -> None:
    # Not in $TMPDIR, which the program may have removed.
    with tempfile.TemporaryDirectory(prefix=".cutaway-", dir=path.parent) as folder:
        parts = _write_small_tables(profile, Path(folder))
        parts |= {name: profile.store.parts(name, Path(folder)) for name in EVENT_TABLES}
        manifest = {
            "format": "cutaway",
            "version": FORMAT_VERSION,
            "written_by": version("cutaway"),
            "run": _renamed(asdict(profile.run), "fixed_work_time", "pace"),
            "tables": [name for name, files in parts.items() if files],
            "parts": {name: len(files) for name, files in parts.items() if len(files) > 1},
        }
        # A board without a clock of its own starts in 1970, and zip's dates in 1980.
        with (
            replacing(path) as file,
            zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
        ):
            archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1))
            for name, files in parts.items():
                for number, part in enumerate(files):
                    archive.write(part, _name_of_part(name, number, len(files)))


def _write_small_tables(profile: ProfileData, folder: Path) -> dict[str, list[Path]]:
    parts = {}
    for name, table, identities in with_identities(profile):
        if len(table):
            parts[name] = [path := folder / f"{name}.parquet"]
            with small_database() as database:
                write_parquet(database, select_table(table, attacher(database), **identities), path)
    return parts


def load(content: Path, path: Path) -> ProfileData:
    """`path` is what the user calls it."""
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(part.file_size for part in archive.infolist()) > most_unpacked(
                content.stat().st_size
            ):
                raise CutawayError(f"{path} unpacks to too many times its size to be a recording")
            manifest = _read_manifest(archive, path)
            profile = _read(archive, manifest, UnpackingFolder(None, content.parent))
        validate(profile)
        mask_secrets(profile)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, duckdb.Error) as error:
        raise CutawayError(f"{path} is cut short or damaged; copy or record it again") from error
    except (KeyError, TypeError, ValueError, UnreadableError) as error:
        raise CutawayError(f"{path} is damaged ({error}); record it again") from error
    return profile


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != "cutaway":
        raise CutawayError(f"{path} is a zip file but not a recording; make one with `record`")
    if manifest["version"] > FORMAT_VERSION:
        raise CutawayError(
            f"{path} has format version {manifest['version']} and this Cutaway reads up to "
            f"{FORMAT_VERSION}; upgrade Cutaway"
        )
    return manifest


def _read(
    archive: zipfile.ZipFile, manifest: dict[str, Any], folder: UnpackingFolder
) -> ProfileData:
    counts = dict(manifest.get("parts", {}))
    parts = {
        name: _unpack(archive, name, counts.get(name, 1), folder.path)
        for name in TABLE_TYPES | EVENT_TABLES
        if name in manifest["tables"]
    }
    tables: dict[str, Any] = {
        name: _read_table(name, parts.pop(name, []), table) for name, table in TABLE_TYPES.items()
    }
    store = PartsStore(parts, keep_alive=folder)
    profile = ProfileData(_read_run(manifest["run"]), store=store, **tables)
    for name, files in parts.items():
        _check_size(name, store.size(name), files)
    if sum(map(store.size, parts)) <= FEW_ROWS:  # Then it needs no folder, and answers sooner.
        events = {
            name: _read_table(name, files, EVENT_TABLES[name]) for name, files in parts.items()
        }
        profile = replace(profile, store=MemoryStore(events))
    return upgraded(profile, manifest["version"])


def _read_run(fields: dict[str, Any]) -> Run:
    run = Run(**_renamed(fields, "pace", "fixed_work_time"))
    if "architectures" not in fields and not run.is_imported:
        run.architectures = [FIRST_ARCHITECTURE]
    return run


def _unpack(archive: zipfile.ZipFile, table: str, count: int, folder: Path) -> list[Path]:
    def unpack(number: int) -> Path:
        path = folder / f"{table}-{number}.parquet"
        with archive.open(_name_of_part(table, number, count)) as packed, path.open("wb") as file:
            shutil.copyfileobj(packed, file, 1 << 20)
        return path

    if not 0 < count <= len(archive.infolist()):
        raise ValueError(f"{table} claims {count} parts")
    if count == 1:
        return [unpack(0)]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(unpack, range(count)))


def _check_size(table: str, rows: int, files: list[Path]) -> None:
    """Parquet packs a repeated value into next to nothing."""
    size = sum(file.stat().st_size for file in files)
    if rows > min(MOST_ROWS, _FREE_ROWS + _ROWS_IN_A_BYTE * size):
        raise ValueError(f"{table} claims more rows than a file of its size may have")


def _read_table(name: str, files: list[Path], table_type: type[Table]) -> Table:
    rows, present = shape_of(files)
    _check_size(name, rows, files)
    names = [column.name for column in table_type.schema() if column.name in present]
    # A large table comes a column at a time, because DuckDB holds a copy of what it hands over.
    columns: dict[str, Any] = {}
    with small_database() as database:
        for some in filter(None, [[name] for name in names] if rows > FEW_ROWS else [names]):
            columns |= fetch_table(database, table_type, f"FROM {read_files(files)}", some)
    return table_type.of(**columns)


def _renamed(run: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """For a field that the file format calls by another name."""
    return {new if name == old else name: value for name, value in dict(run).items()}
