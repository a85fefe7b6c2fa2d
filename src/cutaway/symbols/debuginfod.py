"""The servers of `DEBUGINFOD_URLS`, and the cache that their other clients use too."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

_USUAL_MISS_SECONDS = 600
_BUILD_ID = re.compile(r"([0-9a-f]{2}){2,64}")


def servers() -> list[str]:
    """They may hold credentials. Those whose signatures are to be enforced are left out."""
    found, is_enforcing = [], False
    for word in os.environ.get("DEBUGINFOD_URLS", "").split():
        if word.startswith("ima:"):
            is_enforcing = word == "ima:enforcing"
        elif not is_enforcing:
            found.append(word)
    return found


def _cache() -> Path:
    if chosen := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return Path(chosen)
    if os.path.isdir(older := os.path.expanduser("~/.debuginfod_client_cache")):
        return Path(older)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "debuginfod_client")


def cached_file(build_id: str) -> Path | None:
    """Where it is or would be. An empty file there says that no server had it."""
    return (
        _cache() / build_id / "debuginfo" if servers() and _BUILD_ID.fullmatch(build_id) else None
    )


def is_recent_miss(note: Path) -> bool:
    lifetime = _USUAL_MISS_SECONDS
    with suppress(OSError, ValueError):
        lifetime = int((_cache() / "cache_miss_s").read_text())
    with suppress(OSError):
        status = note.stat()
        return not status.st_size and time.time() - status.st_mtime < lifetime
    return False
