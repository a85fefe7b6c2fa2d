"""Keep a recording or a store among the tests, with what its views show today.

Usage: python tools/freeze_recording.py RECORDING NAME
Record a store with --label host=example.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from cutaway.fleet import schema
from cutaway.loading import open_profile
from cutaway.model.profile import ProfileData
from cutaway.query.query import Query
from cutaway.store import archive
from cutaway.store.database import small_database
from cutaway.store.parts import read_files
from cutaway.store.upgrades import FORMAT_VERSION
from cutaway.views.engine import build_view

_FOLDERS = re.compile(r"(?<![\w.])/?([\w.+@-]+/)+")


def without_folders(profile: ProfileData) -> ProfileData:
    """Drop what tells of the machine that recorded it."""
    for column in (profile.modules.path, profile.sources.path, profile.processes.command):
        column[:] = [text and _FOLDERS.sub("", text) for text in column]
    profile.processes.host[:] = "example"
    command = [_FOLDERS.sub("", word) for word in profile.run.command]
    return replace(profile, run=replace(profile.run, command=command, host="example"))


def copy_without_folders(store: Path, copy: Path) -> None:
    texts = [
        f"regexp_replace({name}, '/?([\\w.+@-]+/)+', '', 'g') AS {name}"
        for name in ("name", "path", "details")
    ]
    for file in store.glob("*/*/*.parquet"):
        (target := copy / file.relative_to(store)).parent.mkdir(parents=True, exist_ok=True)
        with small_database() as database:
            select = f"SELECT * REPLACE ({', '.join(texts)}) FROM {read_files([file])}"
            schema.write_rows(database, select, target)


def views_of(profile: ProfileData) -> list[dict[str, object]]:
    views: list[dict[str, object]] = []
    for method in profile.methods:
        measure = f"inclusive_{profile.measures(method)[0].name}"
        for view, name in (("threads", "thread_name"), ("functions", "function_name")):
            query = Query(view, method.name, columns=f"{name},{measure}", sort=measure, limit=3)
            table = build_view(profile, query)
            asked = {
                key: getattr(query, key) for key in ("view", "method", "columns", "sort", "limit")
            }
            views.append({"query": asked, "totals": table.totals, "rows": table.rows})
    return views


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent.parent / "tests/recordings"
    if (given := Path(sys.argv[1])).is_dir():
        copy_without_folders(given, path := folder / f"v{schema.VERSION}-{sys.argv[2]}.store")
    else:
        path = folder / f"v{FORMAT_VERSION}-{sys.argv[2]}.cutaway"
        with patch.object(archive, "FEW_ROWS", 0):  # So that the example keeps its parts.
            archive.save(without_folders(open_profile(given)), path)
    lines = ",\n".join(map(json.dumps, views_of(open_profile(path))))
    path.with_suffix(".json").write_text(f"[\n{lines}\n]\n")
