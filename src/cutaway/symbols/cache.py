"""The user's private cache of source text and prepared debug information."""

import os
from contextlib import suppress
from pathlib import Path

from cutaway.model.files import replacing


def cache_folder(kind: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "cutaway", kind)


def keep(kind: str, name: str, content: bytes, may_replace: bool = False) -> None:
    """Store content, if that is possible: a read-only home must not fail a recording."""
    folder = cache_folder(kind)
    with suppress(OSError):
        if may_replace or not (folder / name).exists():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            with replacing(folder / name) as file:
                file.write(content)


def prune(kind: str, most_bytes: int) -> None:
    """Remove the least recently used entries beyond a size."""
    with suppress(OSError):
        entries = [(path.stat(), path) for path in cache_folder(kind).iterdir()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink()
