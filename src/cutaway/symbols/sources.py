"""Source text, kept under its hash so that a view shows the text that ran."""

import hashlib
import io
import linecache
import re
import tokenize
from pathlib import Path

from cutaway.symbols.cache import cache_folder, keep
from cutaway.symbols.origins import is_cell

LARGEST_SOURCE = 32 << 20


def _read(path: Path, unchanged_since: float = float("inf")) -> bytes | None:
    try:
        status = path.stat()
        if path.is_file() and status.st_size <= LARGEST_SOURCE:
            return path.read_bytes() if status.st_mtime <= unchanged_since else None
    except (OSError, ValueError):
        pass
    return None


def snapshot(path: str, unchanged_since: float) -> str | None:
    """Cache a file and return its digest; None if it is gone, or was edited after that time."""
    content = _read(Path(path), unchanged_since)
    entry = linecache.cache.get(path, ())
    if content is None and len(entry) == 4 and entry[1] is None and is_cell(path):
        content = "".join(entry[2]).encode(errors="backslashreplace")
    if content is None:
        return None
    digest = hashlib.sha256(content).hexdigest()
    keep("sources", digest, content)
    return digest


def find_content(path: str, digest: str | None) -> bytes | None:
    """The text with this digest, from the cache or from the file itself."""
    if not digest or not re.fullmatch("[0-9a-f]{64}", digest):
        return None
    for candidate in (cache_folder("sources") / digest, Path(path)):
        content = _read(candidate)
        if content is not None and hashlib.sha256(content).hexdigest() == digest:
            return content
    return None


def split_lines(content: bytes) -> list[str]:
    """Lines as a compiler counts them: a form feed ends none."""
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        return [line.decode(encoding, "replace") for line in content.splitlines()]
    except (SyntaxError, LookupError, UnicodeError):
        return [line.decode(errors="replace") for line in content.splitlines()]
