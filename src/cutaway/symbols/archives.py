"""Files inside zip archives, which zipimport names as if the archive were a folder."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zipfile import ZipFile


def archive_holding(path: str) -> str | None:
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
        if os.path.isfile(path):
            return path
    return None


class Archives:
    """Keeps each one open, since its table of contents takes long to read."""

    def __init__(self) -> None:
        self._opened: dict[str, ZipFile] = {}

    def read(self, path: str, unchanged_since: float, most_bytes: int) -> bytes | None:
        if not (archive := archive_holding(path)):
            return None
        # Late, since `record` loads this module before it starts the program.
        import zipfile
        import zlib

        damage = (OSError, ValueError, KeyError, EOFError, RuntimeError)
        with suppress(*damage, zipfile.BadZipFile, zlib.error):
            if os.stat(archive).st_mtime > unchanged_since:
                return None
            if archive not in self._opened:
                self._opened[archive] = zipfile.ZipFile(archive)
            with self._opened[archive].open(path[len(archive) + 1 :]) as member:
                content = member.read(most_bytes + 1)
            return content if len(content) <= most_bytes else None
        return None
