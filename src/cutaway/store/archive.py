"""Reads and writes a recording: a zip of Parquet tables and a manifest."""

import json
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from cutaway.model.columnar import NONE, Array, Table
from cutaway.model.database import connect, expose, write_parquet
from cutaway.model.errors import CutawayError
from cutaway.model.files import most_unpacked, replacing
from cutaway.model.privacy import mask_secrets
from cutaway.model.profile import TABLE_TYPES, Profile
from cutaway.model.run import Run
from cutaway.store.validate import validate

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MOST_ROWS = 500_000_000
_FREE_ROWS, _ROWS_IN_A_BYTE = 10_000_000, 100


def save(profile: Profile, path: Path) -> None:
    tables = {name: table for name, table in profile.tables().items() if len(table)}
    manifest = {
        "format": "cutaway",
        "version": FORMAT_VERSION,
        "written_by": version("cutaway"),
        "run": asdict(profile.run),
        "tables": list(tables),
    }
    with (
        # Not in $TMPDIR, which the program may have removed.
        tempfile.TemporaryDirectory(prefix=".cutaway-", dir=path.parent) as folder,
        connect() as database,
        replacing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
        for name, table in tables.items():
            part = Path(folder, f"{name}.parquet")
            expose(database, name, table)
            write_parquet(database, name, part)
            archive.write(part, part.name)
            part.unlink()


def load(content: Path, path: Path) -> Profile:
    """`path` is what the user calls it."""
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(part.file_size for part in archive.infolist()) > most_unpacked(
                content.stat().st_size
            ):
                raise CutawayError(f"{path} unpacks to too many times its size to be a recording")
            profile = _read(archive, path)
        validate(profile)
        mask_secrets(profile)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, duckdb.Error) as error:
        raise CutawayError(f"{path} is cut short or damaged; copy or record it again") from error
    except (KeyError, TypeError, ValueError) as error:
        raise CutawayError(f"{path} is damaged ({error}); record it again") from error
    return profile


def _read(archive: zipfile.ZipFile, path: Path) -> Profile:
    manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != "cutaway":
        raise CutawayError(f"{path} is a zip file but not a recording; make one with `record`")
    if manifest["version"] > FORMAT_VERSION:
        raise CutawayError(
            f"{path} has format version {manifest['version']} and this Cutaway reads up to "
            f"{FORMAT_VERSION}; upgrade Cutaway"
        )
    tables: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, connect() as database:
        for name, table_type in TABLE_TYPES.items():
            part = Path(folder, f"{name}.parquet")
            if name not in manifest["tables"]:
                tables[name] = table_type.of()
                continue
            with archive.open(part.name) as packed, part.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            tables[name] = _read_table(database, part, table_type)
            part.unlink()
    return Profile(Run(**manifest["run"]), **tables)


def _read_table(database: duckdb.DuckDBPyConnection, part: Path, table_type: type[Table]) -> Table:
    source = database.read_parquet(str(part))
    # Parquet packs a repeated value into next to nothing.
    if len(source) > min(MOST_ROWS, _FREE_ROWS + _ROWS_IN_A_BYTE * part.stat().st_size):
        raise ValueError(f"{part.stem} claims more rows than a file of its size may have")
    columns = {}
    # A column at a time, because DuckDB holds a copy of what it hands over.
    for column in (each for each in table_type.schema() if each.name in source.columns):
        sql_type, blank = column.metadata["sql_type"], column.metadata["blank"]
        value = f'"{column.name}"::{sql_type}'
        if blank is not None:
            value = f"coalesce({value}, {NONE if blank == NONE else repr(blank)})"
        columns[column.name] = _plain(source.project(f"{value} AS v").fetchnumpy()["v"], sql_type)
    return table_type.of(**columns)


def _plain(values: Any, sql_type: str) -> Array:
    if sql_type == "BLOB":
        return np.array([None if v is None else bytes(v) for v in values.tolist()], object)
    return np.array(values.tolist(), object) if sql_type == "VARCHAR" else np.asarray(values)
