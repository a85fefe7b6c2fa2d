"""Source text, kept under its hash so that a view shows the text that ran."""

import hashlib
import io
import math
import os
import re
import stat
import tokenize
from contextlib import suppress
from pathlib import Path

from cutaway.symbols.archives import Archives
from cutaway.symbols.cache import cache_folder, keep

LARGEST_SOURCE = 32 << 20
_SOURCE_SUFFIXES = {
    f".{suffix}"
    for suffixes in (
        "py pyw pyx pxd pxi wsgi",
        "c h cc cpp cxx c++ hh hpp hxx inc inl ipp tcc cu cuh s asm",
        "rs go zig d f f90 f95 nim swift",
    )
    for suffix in suffixes.split()
}


def read_unchanged(
    path: str | Path, unchanged_since: float = math.inf, largest: int = LARGEST_SOURCE
) -> bytes | None:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):  # Opening a device could have effects.
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                is_fit = stat.S_ISREG(status.st_mode) and status.st_size <= largest
                if is_fit and status.st_mtime <= unchanged_since:
                    return file.read(status.st_size)
    return None


def _may_be_source(path: str, content: bytes) -> bool:
    """A recorded process can name any file, and may have fewer rights than a root recorder."""
    real = Path(os.path.realpath(path))
    if os.geteuid() or real.suffix.lower() in _SOURCE_SUFFIXES or content.startswith(b"#!"):
        return True
    with suppress(OSError):
        return bool(real.stat().st_mode & stat.S_IROTH) and all(
            folder.stat().st_mode & stat.S_IXOTH for folder in real.parents
        )
    return False


def snapshot(path: str, unchanged_since: float, archives: Archives | None = None) -> str | None:
    """Cache a file and return its digest; None if it is gone, or was edited after that time."""
    content = read_unchanged(path, unchanged_since)
    if content is None and path.endswith(".py"):
        content = (archives or Archives()).read(path, unchanged_since, LARGEST_SOURCE)
    return None if content is None or not _may_be_source(path, content) else remember(content)


def remember(content: bytes) -> str:
    """Cache a text, and return its digest."""
    digest = hashlib.sha256(content).hexdigest()
    keep("sources", digest, content)
    return digest


def find_content(path: str, digest: str | None) -> bytes | None:
    """The text with this digest, from the cache or from the file itself."""
    if not digest or not re.fullmatch("[0-9a-f]{64}", digest):
        return None
    for candidate in (cache_folder("sources") / digest, Path(path)):
        content = read_unchanged(candidate)
        if content is None:
            content = Archives().read(str(candidate), math.inf, LARGEST_SOURCE)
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
